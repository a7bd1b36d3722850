// A metric as the caller names it, and what the loops may assume of it.
#pragma once

#include <cstdint>

namespace calipers {

// There is one for each struct in math/metrics.h.
enum class Formula : uint8_t {
  // Callers name these, in the order of calipers_metric_kind.
  kAnyPower,
  kSquaredEuclidean,
  kCosine,
  kInnerProduct,
  kCanberra,
  // These stand in for kAnyPower at some p.
  kCount,
  kManhattan,
  kEuclidean,
  kChebyshev,
  kPowerHalf,
  kPowerThreeHalves,
  kPowerFiveHalves,
  kPowerThree,
  kPowerFour,
};

inline constexpr int kMetricKindCount = static_cast<int>(Formula::kCount);

struct Metric {
  Formula kind;
  double p;
};

// How a pair is measured if its sum cannot be trusted. See math/ranges.h.
enum class Repair : uint8_t {
  kNever,  // No sum leaves the range before its distance does.
  kRescaledNorm,
  kAngle,
  kRescaledProduct,
};

// Code outside math/metrics.h asks for these, and never which metric it has. Each default is right
// for any metric: a trait only opens a faster way.
struct Traits {
  // The work of a step, as a multiple of Euclidean's.
  int cost = 8;

  // ---- What the sums are ----

  // Partial sums combine by addition. Otherwise the larger one wins.
  bool additive = true;
  // Searches put the largest values first.
  bool largest_first = false;
  // The steps see rows that packing has brought to length 1.
  bool normalises = false;
  // Every distance of a row with an infinite coordinate is NaN, as that of a row with a NaN is.
  bool nan_at_infinity = false;
  Repair repair = Repair::kNever;
  // Rows of up to this many columns are summed from left to right on every route.
  int ordered_depth = 0;

  // ---- What opens the faster ways ----

  // A term is 0 for equal coordinates and else positive, and the distance grows with the sum. So no
  // sum cancels, a search may screen by sums, and a point passes no gradient to itself.
  bool positive_terms = false;
  // A term depends on x - y alone, so the slope for y is minus that for x.
  bool of_differences = false;
  // If not 0, the distance is the p-norm of the difference to this power. It then bounds the
  // difference in each column, which lets a search keep to a box.
  int norm_degree = 0;
  // The sum is |x - y|^2, or it is x . y. The product and integer forms need one of the two.
  bool sums_squares = false;
  bool sums_products = false;
  // It is that of |x - y| over the columns, which the integer form can bound too.
  bool sums_gaps = false;

  // Where coordinates are multiples of a power of two g, a term is an exact multiple of g^p, and a
  // larger sum never finishes nearer. A search can then tell a tie from a near miss by its key.
  bool exact_on_grids = false;

  // ---- What the gradient needs ----

  bool needs_distance = true;
  bool slope_has_reference = true;
  // It is that of a p-norm, and divides by the distance. AnyPower takes over where that overflows.
  bool divides_by_distance = false;
  // The slopes are constant between kinks, so second derivatives are 0.
  bool piecewise_linear = false;
};

}  // namespace calipers

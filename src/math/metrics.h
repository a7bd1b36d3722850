// The metrics. Each is a struct with
//
//   kTraits                   what the loops may assume of it: see core/metric.h
//   Step(sum, x, y)           adds one column's term to a sum that starts at 0
//   Finish(sum)               gives the distance
//   Weigh(grad, dist)         gives a pair's weight, and a reference for its slopes
//   Slopes(x, y, reference)   times the weight, these are one column's gradients for x and for y
//
// Step must be symmetric in x and y, and add nothing for two zeros, which pad the rows. Weigh must
// give a weight of 0 for a gradient and a distance of 0. A NaN coordinate must give NaN.
#pragma once

#include "core/metric.h"
#include "math/lanes.h"
#include "math/power.h"

namespace calipers::math {

template <class V>
struct PairWeight {
  V weight;
  V reference;  // What the slopes need to know of the pair's distance.
};

template <class V>
struct PairSlopes {
  V of_x, of_y;
};

// -1 or 1. Zero and NaN come back unchanged.
template <class V>
CALIPERS_INLINE V Sign(V v) {
  return IfThenElse(Lanes<V>::HasSign(v), CopySignToAbs(Splat<V>(1), v), v);
}

// Coincident points pass on no gradient, not even an infinite one.
template <class V>
CALIPERS_INLINE V UnlessCoincident(V dist, V value) {
  return IfThenZeroElse(dist == Splat<V>(0), value);
}

// The base of every metric, with the Finish and Weigh of a plain sum of terms.
template <class Metric>
struct SumOfTerms {  // NOLINT(bugprone-crtp-constructor-accessibility): metrics are aggregates
  // The struct that has the steps and slopes. Metrics that inherit those share their loops too.
  using Terms = Metric;

  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return sum;
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {UnlessCoincident(dist, grad), dist};
  }
};

// The base of metrics that see only x - y. They have AddTerm(sum, diff) and Slope(diff, reference).
template <class Metric>
struct OfDifferences : SumOfTerms<Metric> {  // NOLINT(bugprone-crtp-constructor-accessibility)
  template <class V>
  CALIPERS_INLINE V Step(V sum, V x, V y) const {
    return static_cast<const Metric&>(*this).AddTerm(sum, x - y);
  }
  template <class V>
  CALIPERS_INLINE PairSlopes<V> Slopes(V x, V y, V reference) const {
    const V slope = static_cast<const Metric&>(*this).Slope(x - y, reference);
    return {slope, Neg(slope)};
  }
};

// p = 0 counts the coordinates that differ.
struct CountOfUnequal : OfDifferences<CountOfUnequal> {
  static constexpr Traits kTraits = {.cost = 1,
                                     .positive_terms = true,
                                     .of_differences = true,
                                     .exact_on_grids = true,
                                     .needs_distance = false,
                                     .slope_has_reference = false,
                                     .piecewise_linear = true};

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    const V size = Abs(diff);
    return sum + IfThenElse(size > Splat<V>(0), Splat<V>(1), size);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V /*grad*/, V dist) const {
    return {Splat<V>(0), dist};
  }
  template <class V>
  CALIPERS_INLINE V Slope(V /*diff*/, V /*reference*/) const {
    return Splat<V>(0);
  }
};

struct Manhattan : OfDifferences<Manhattan> {
  // Box matchers depend on the ties that a sum from left to right gives on their 4 columns.
  static constexpr Traits kTraits = {.cost = 1,
                                     .ordered_depth = 4,
                                     .positive_terms = true,
                                     .of_differences = true,
                                     .norm_degree = 1,
                                     .sums_gaps = true,
                                     .exact_on_grids = true,
                                     .slope_has_reference = false,
                                     .piecewise_linear = true};

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    return MulAdd(Abs(diff), Splat<V>(one), sum);
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V /*reference*/) const {
    return Sign(diff);
  }

  // The compiler cannot see that this is 1. Where adders and multipliers are separate units, the
  // sum then runs beside the subtraction, and rounds just the same.
  float one = 1;
};

struct Chebyshev : OfDifferences<Chebyshev> {
  static constexpr Traits kTraits = {.cost = 1,
                                     .additive = false,
                                     .positive_terms = true,
                                     .of_differences = true,
                                     .norm_degree = 1,
                                     .piecewise_linear = true};

  template <class V>
  CALIPERS_INLINE V AddTerm(V largest, V diff) const {
    return Lanes<V>::Larger(largest, Abs(diff));
  }
  // Every tied coordinate gets the whole gradient.
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V dist) const {
    return IfThenElseZero(Abs(diff) == dist, CopySignToAbs(Splat<V>(1), diff));
  }
};

// The traits of a p-norm whose terms are powers, and so can overflow or underflow.
constexpr Traits PowerTraits(int cost) {
  return {.cost = cost,
          .repair = Repair::kRescaledNorm,
          .positive_terms = true,
          .of_differences = true,
          .norm_degree = 1,
          .exact_on_grids = cost <= 2,  // These are the whole powers, which only multiply.
          .divides_by_distance = true};
}

struct Euclidean : OfDifferences<Euclidean> {
  static constexpr Traits kTraits = [] {
    Traits traits = PowerTraits(1);
    traits.sums_squares = true;
    traits.slope_has_reference = false;
    return traits;
  }();

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    return MulAdd(diff, diff, sum);
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return Sqrt(sum);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {UnlessCoincident(dist, grad / dist), dist};
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V /*reference*/) const {
    return diff;
  }
};

struct SquaredEuclidean : Euclidean {
  static constexpr Traits kTraits = {.cost = 1,
                                     .repair = Repair::kRescaledNorm,
                                     .positive_terms = true,
                                     .of_differences = true,
                                     .norm_degree = 2,
                                     .sums_squares = true,
                                     .exact_on_grids = true,
                                     .needs_distance = false,
                                     .slope_has_reference = false};

  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return sum;
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {grad + grad, dist};
  }
};

// 1 - cos = |x / |x| - y / |y||^2 / 2, which does not cancel as 1 - x.y / (|x| |y|) does. So this
// is a squared distance of rows that packing has normalised: see math/cosine.h.
struct Cosine : Euclidean {
  static constexpr Traits kTraits = {.cost = 1,
                                     .normalises = true,
                                     .nan_at_infinity = true,
                                     .repair = Repair::kAngle,
                                     .positive_terms = true,
                                     .of_differences = true,
                                     .sums_squares = true,
                                     .needs_distance = false,
                                     .slope_has_reference = false};

  // Rounded unit rows can lie a little over 2 apart.
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return IfThenElse(sum > Splat<V>(4), Splat<V>(2), sum * Splat<V>(0.5));
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {grad, dist};
  }
};

// p = kHalves / 2 needs only multiplies and square roots.
template <class T, int kHalves>
struct SmallPower : OfDifferences<SmallPower<T, kHalves>> {
  static constexpr Traits kTraits = PowerTraits(kHalves % 2 == 0 ? 2 : 8);

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    const V size = Abs(diff);
    if constexpr (kHalves == 1) {
      return sum + Sqrt(size);
    } else if constexpr (kHalves == 8) {
      return MulAdd(diff * diff, diff * diff, sum);
    } else {
      return MulAdd(size, PowerLessOne(size), sum);
    }
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    if constexpr (kHalves == 1) {
      return sum * sum;
    } else if constexpr (kHalves == 8) {
      return Sqrt(Sqrt(sum));
    } else {
      return root(sum);
    }
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    if constexpr (kHalves == 1) {
      return {UnlessCoincident(dist, grad), Sqrt(dist)};
    } else {
      return {UnlessCoincident(dist, grad), UnlessCoincident(dist, Splat<V>(1) / dist)};
    }
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V reference) const {
    if constexpr (kHalves == 1) {
      return UnlessCoincident(diff, CopySignToAbs(reference / Sqrt(Abs(diff)), diff));
    } else {
      return CopySignToAbs(PowerLessOne(Abs(diff) * reference), diff);
    }
  }

  template <class V>
  CALIPERS_INLINE static V PowerLessOne(V v) {
    if constexpr (kHalves == 3) return Sqrt(v);
    if constexpr (kHalves == 5) return v * Sqrt(v);
    if constexpr (kHalves == 6) return v * v;
    if constexpr (kHalves == 8) return v * v * v;
  }

  Power<T> root{2.0 / kHalves};
};

// This takes any finite p > 0. Its gradient is right wherever diff / dist is, so it stands in for
// the faster ones when their weights leave the range.
template <class T>
struct AnyPower : OfDifferences<AnyPower<T>> {
  static constexpr Traits kTraits = PowerTraits(16);

  CALIPERS_ANY_DEVICE explicit AnyPower(double p) : power(p), root(1 / p), power_less_one(p - 1) {}

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    return sum + power(Abs(diff));
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return root(sum);
  }
  // A rounded distance may fall short of a difference, which a large p must not blow up.
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V dist) const {
    const V ratio = UnlessCoincident(dist, Abs(diff) / dist);
    const V one = Splat<V>(1);
    return CopySignToAbs(power_less_one(IfThenElse(ratio > one, one, ratio)), diff);
  }

  Power<T> power, root, power_less_one;
};

// x . y is a similarity: it has either sign, and the largest is the nearest.
struct InnerProduct : SumOfTerms<InnerProduct> {
  static constexpr Traits kTraits = {.cost = 1,
                                     .largest_first = true,
                                     .repair = Repair::kRescaledProduct,
                                     .sums_products = true,
                                     .exact_on_grids = true,
                                     .needs_distance = false,
                                     .slope_has_reference = false};

  template <class V>
  CALIPERS_INLINE V Step(V sum, V x, V y) const {
    return MulAdd(x, y, sum);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {grad, dist};
  }
  template <class V>
  CALIPERS_INLINE PairSlopes<V> Slopes(V x, V y, V /*reference*/) const {
    return {y, x};
  }
};

// The sum of |x - y| / (|x| + |y|), where 0 / 0 counts 0.
struct Canberra : SumOfTerms<Canberra> {
  static constexpr Traits kTraits = {.nan_at_infinity = true, .positive_terms = true};

  // A column's coordinates, halved if |x| + |y| would overflow. That changes no term.
  template <class V>
  struct Column {
    CALIPERS_INLINE Column(V given_x, V given_y)
        : factor(IfThenElse(IsInf(Abs(given_x) + Abs(given_y)), Splat<V>(0.5), Splat<V>(1))),
          x(given_x * factor),
          y(given_y * factor),
          divisor(IfThenElse(x == y, Splat<V>(1), Abs(x) + Abs(y))) {}

    V factor, x, y, divisor;
  };

  template <class V>
  CALIPERS_INLINE V Step(V sum, V x, V y) const {
    const Column<V> column(x, y);
    return sum + Abs(column.x - column.y) / column.divisor;
  }
  // With s = |x| + |y|, the slope for x is sign(x - y) (|y| + sign(x) y) / s^2. Unlike the quotient
  // rule that does not cancel, and dividing by s twice keeps it in range.
  template <class V>
  CALIPERS_INLINE PairSlopes<V> Slopes(V x, V y, V /*reference*/) const {
    const Column<V> column(x, y);
    const V sign = Sign(column.x - column.y) * column.factor;
    const auto slope = [&](V own, V other) CALIPERS_INLINE_LAMBDA {
      const V share = other / column.divisor;
      return MulAdd(Sign(own) * sign, share, sign * Abs(share)) / column.divisor;
    };
    return {slope(x, column.y), Neg(slope(y, column.x))};
  }
};

// Calls visit with the struct of `formula`. `p` is a number, or the AnyPower made of it earlier.
template <class T, class P, class Visit>
CALIPERS_INLINE auto VisitMetric(Formula formula, const P& p, const Visit& visit) {
  switch (formula) {
    case Formula::kSquaredEuclidean:
      return visit(SquaredEuclidean{});
    case Formula::kCosine:
      return visit(Cosine{});
    case Formula::kInnerProduct:
      return visit(InnerProduct{});
    case Formula::kCanberra:
      return visit(Canberra{});
    case Formula::kCount:
      return visit(CountOfUnequal{});
    case Formula::kManhattan:
      return visit(Manhattan{});
    case Formula::kEuclidean:
      return visit(Euclidean{});
    case Formula::kChebyshev:
      return visit(Chebyshev{});
    case Formula::kPowerHalf:
      return visit(SmallPower<T, 1>{});
    case Formula::kPowerThreeHalves:
      return visit(SmallPower<T, 3>{});
    case Formula::kPowerFiveHalves:
      return visit(SmallPower<T, 5>{});
    case Formula::kPowerThree:
      return visit(SmallPower<T, 6>{});
    case Formula::kPowerFour:
      return visit(SmallPower<T, 8>{});
    case Formula::kAnyPower:
      break;
  }
  return visit(AnyPower<T>(p));
}

inline Traits TraitsOf(Formula formula, double p) {
  return VisitMetric<float>(formula, p,
                            []<class Metric>(const Metric&) { return Metric::kTraits; });
}

}  // namespace calipers::math

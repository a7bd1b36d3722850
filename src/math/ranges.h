// When a sum or a weight has left the range that keeps the error bound, and what is done then.
//
// A back end's `Pair` is two rows `x` and `y` of `depth` columns. It names the `Walk` that
// math/cosine.h asks for, and SumPair(metric, pair) is found by argument-dependent lookup.
#pragma once

#include <algorithm>

#include "core/distance_job.h"
#include "math/cosine.h"
#include "math/terms.h"

namespace calipers::math {

// Below this p every power rounds to 1, and only the rescaled sum still sees the largest term.
inline constexpr double kVanishingP = 0x1p-12;

// Up to this distance, what a subnormal weight loses stays far below any normal gradient.
inline constexpr double kDistanceOfHarmlessUnderflow = 1024;

// A smaller sum is in doubt. The absolute error of any sum that is not repaired is far smaller.
template <class T>
T LeastSum(const Pairs& pairs) {
  using Limits = std::numeric_limits<T>;
  if (pairs.traits.repair == Repair::kNever) return 0;
  if (pairs.traits.repair == Repair::kAngle) return kLeastSumOfUnitRows<T>;
  if (pairs.p < kVanishingP) return Limits::infinity();
  // Even if every term was flushed to zero, such a sum lost under one rounding.
  return static_cast<T>(Limits::min() / Limits::epsilon() * 2 *
                        static_cast<double>(std::max<int64_t>(pairs.depth, 1)));
}

// For a metric that repairs: whether Finish keeps the error bound on this sum.
template <class Metric, class V>
CALIPERS_INLINE auto IsTrustedSum(V sum, V least_sum) {
  if constexpr (!Metric::kTraits.positive_terms) sum = Abs(sum);
  return And(sum >= least_sum, sum <= Splat<V>(LimitsOf<V>::max()));
}

// How much larger than it is a distance and then its sum could be, as factors.
template <class T>
struct Margins {
  explicit Margins(const Pairs& pairs) : least_sum(LeastSum<T>(pairs)) {
    constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
    constexpr T kTwiceTheTolerance = sizeof(T) == 4 ? 2e-5 : 2e-13;
    // A few plain terms and a correctly rounded Finish stay far below the promised error. That
    // matters where all points lie at much the same distance.
    const bool plain = pairs.traits.cost == 1 && pairs.traits.norm_degree > 0 && pairs.depth <= 16;
    distance =
        1 + (plain ? kEpsilon
                   : kTwiceTheTolerance / static_cast<T>(pairs.p > 0 && pairs.p < 1 ? pairs.p : 1));
    sum = 1 + (plain ? static_cast<T>(pairs.depth + 2) * kEpsilon : kTwiceTheTolerance);
  }

  T distance, sum, least_sum;
};

// For a metric with positive terms: no pair whose sum is above this, in whatever order it was
// added, measures as near as `distance`.
template <class Metric, class V>
CALIPERS_INLINE V SumBeyond(const Metric& metric, V distance, const Margins<ScalarOf<V>>& margins) {
  const V beyond = MulAdd(distance, Splat<V>(margins.distance), Splat<V>(LimitsOf<V>::min()));
  V sum = beyond;
  if constexpr (Metric::kTraits.norm_degree == 1) {
    // With a huge p, a power that overflows may be an infinity of either sign.
    sum = Abs(metric.AddTerm(Splat<V>(0), beyond));
  } else {
    // The distance grows with the sum, so any sum that finishes beyond it will do.
    sum = IfThenElse(metric.Finish(sum) > distance, sum, sum + sum);
    sum = IfThenElse(metric.Finish(sum) > distance, sum, Splat<V>(LimitsOf<V>::infinity()));
  }
  // Rounding the unit rows moves a small sum by far less than this, though by more than its share.
  if constexpr (Metric::kTraits.normalises)
    return MulAdd(sum, Splat<V>(margins.sum), Splat<V>(16 * LimitsOf<V>::epsilon()));
  return Max(sum * Splat<V>(margins.sum), Splat<V>(margins.least_sum));
}

// A distance rounded to 16 bits equals no coordinate's difference, and a large p magnifies its
// error, so the gradient then measures the pairs again.
constexpr bool Remeasures(const Pairs& pairs) {
  return pairs.dtype != AccumulatorOf(pairs.dtype) && pairs.p > 2;
}

// Below this, a saved distance has lost digits.
template <class T>
constexpr T LeastSavedDistance(const Pairs& pairs) {
  constexpr T kLeastNormalFloat16 = 0x1p-14;
  return pairs.dtype == DType::kFloat16 && !Remeasures(pairs) ? kLeastNormalFloat16
                                                              : std::numeric_limits<T>::min();
}

// Whether a pair's gradient needs more than its metric's own slopes. If the metric divides by the
// distance, AnyPower must then compute it. If it normalises, the rows are so nearly parallel that
// what rounding took from them must go through the slopes too. `distance` is from DistanceToWeigh.
template <class Metric, class V>
CALIPERS_INLINE auto NeedsCare(V grad, V distance, V weight, V least_distance) {
  const V zero = Splat<V>(0);
  if constexpr (Metric::kTraits.normalises) {
    return And(grad != zero, distance < Splat<V>(kLeastSumOfUnitRows<ScalarOf<V>> / 2));
  } else if constexpr (Metric::kTraits.divides_by_distance) {
    const V largest = Splat<V>(1 / LimitsOf<V>::min());  // Its reciprocal is still normal.
    const auto unsafe = Or(And(distance > zero, distance < least_distance), distance > largest);
    if constexpr (Metric::kTraits.slope_has_reference) {
      return unsafe;
    } else {
      // The weight itself is the quotient, and may have left the range.
      const auto lost = And(Abs(weight) < Splat<V>(LimitsOf<V>::min()),
                            distance > Splat<V>(kDistanceOfHarmlessUnderflow));
      return Or(unsafe, Or(lost, Abs(weight) > Splat<V>(LimitsOf<V>::max())));
    }
  } else {
    return zero > Splat<V>(1);
  }
}

// Whether even AnyPower cannot use a distance, and needs a RescaledNorm.
template <class T>
CALIPERS_INLINE bool IsOutOfRange(T distance, T least_distance) {
  return IsInf(distance) || (distance > 0 && distance < least_distance);
}

// The terms of a pair over the largest of them. Their sum lies in [1, depth].
template <class T>
struct RescaledPower : OfDifferences<RescaledPower<T>> {
  static constexpr Traits kTraits = PowerTraits(1);

  CALIPERS_INLINE RescaledPower(double p, T largest_difference)
      : power(p), largest(largest_difference) {}

  template <class V>
  CALIPERS_INLINE V AddTerm(V sum, V diff) const {
    return sum + power(Abs(diff) / Splat<V>(largest));
  }

  Power<T> power;
  T largest;
};

// A p-norm as the largest difference times a factor in [1, depth^(1/p)], neither of which leaves
// the range early.
template <class T>
struct RescaledNorm {
  template <class Pair>
  [[gnu::noinline]] CALIPERS_ANY_DEVICE RescaledNorm(const Pair& pair, double p)
      : largest(SumPair(Chebyshev{}, pair)) {
    if (!(largest > 0 && largest <= std::numeric_limits<T>::max())) return;
    factor = std::pow(double{SumPair(RescaledPower<T>(p, largest), pair)}, 1 / p);
  }

  CALIPERS_INLINE T Distance(int degree) const {
    const double length = largest * factor;
    return static_cast<T>(degree == 2 ? length * length : length);
  }

  // The gradient g (diff / D)^(p - 1) is g factor^(1 - p) (diff / largest)^(p - 1), which does not
  // need D. This is the weight and reference that make AnyPower compute it.
  CALIPERS_INLINE PairWeight<T> Weigh(T grad, double p) const {
    return {largest == 0 ? 0 : static_cast<T>(grad * std::pow(factor, 1 - p)), largest};
  }

  T largest;
  double factor = 1;
};

// x . y, summed in double after powers of two have brought both rows near 1.
template <class T, class Walk, class Row>
CALIPERS_ANY_DEVICE double RescaledProduct(const Row& a, const Row& b, int64_t depth) {
  using Wide = Walk::Wide;
  if (depth == 0) return 0;
  // No product of two floats leaves the range of double.
  const auto power_of = [&](const Row& row) -> double {
    return std::is_same_v<T, float> ? 1 : PowerToOne(Walk::ValueAt(row, Walk::PivotOf(row, depth)));
  };
  const double x_power = power_of(a), y_power = power_of(b);
  const auto [product] = Walk::template Sum<1>(a, b, depth, [&](Wide x, Wide y, auto& sums) {
    sums[0] = MulAdd(x * Splat<Wide>(x_power), y * Splat<Wide>(y_power), sums[0]);
  });
  if (std::is_same_v<T, float>) return product;
  return std::ldexp(product, -std::ilogb(x_power) - std::ilogb(y_power));
}

// The distance of a pair whose sum is not trusted. It is right at any magnitude and angle, and
// slow.
template <class T, class Pair>
CALIPERS_ANY_DEVICE T MeasureCarefully(const Pair& pair, const Traits& traits, double p) {
  using Walk = Pair::Walk;
  if (traits.repair == Repair::kAngle) {
    return static_cast<T>(MeasureCosineDistance<T, Walk>(pair.x, pair.y, pair.depth));
  }
  if (traits.repair == Repair::kRescaledProduct) {
    return static_cast<T>(RescaledProduct<T, Walk>(pair.x, pair.y, pair.depth));
  }
  return RescaledNorm<T>(pair, p).Distance(traits.norm_degree);
}

}  // namespace calipers::math

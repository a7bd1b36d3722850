// When a sum or a weight has left the range that keeps the error bound, and what is done then.
#pragma once

#include <algorithm>

#include "core/distance_job.h"
#include "math/metrics.h"

namespace calipers::math {

// Below this p every power rounds to 1, and only the rescaled sum still sees the largest term.
inline constexpr double kVanishingP = 0x1p-12;

// Up to this distance, what a subnormal weight loses stays far below any normal gradient.
inline constexpr double kDistanceOfHarmlessUnderflow = 1024;

template <class T, class Metric>
double LeastSum(double p, int64_t depth) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Metric::kNormalises) return Metric::template kLeastSum<T>;
  if (!Metric::kSumLeavesRange) return 0;
  if (p < kVanishingP) return Limits::infinity();
  // Even if every term was flushed to zero, such a sum lost under one rounding.
  return Limits::min() / Limits::epsilon() * 2 * static_cast<double>(std::max<int64_t>(depth, 1));
}

template <class V>
CALIPERS_INLINE auto IsTrustedSum(V sum, V least_sum) {
  return And(sum >= least_sum, sum <= Splat<V>(LimitsOf<V>::max()));
}

// A distance rounded to 16 bits equals no coordinate's difference, and a large p magnifies its
// error, so for most metrics the gradient measures the pairs again.
constexpr bool Remeasures(const Pairs& pairs) {
  return pairs.dtype != AccumulatorOf(pairs.dtype) && pairs.p > 2;
}

// Below it, a saved distance has lost digits.
template <class T>
constexpr T LeastSavedDistance(const Pairs& pairs) {
  constexpr T kLeastNormalFloat16 = 0x1p-14;
  return pairs.dtype == DType::kFloat16 && !Remeasures(pairs) ? kLeastNormalFloat16
                                                              : std::numeric_limits<T>::min();
}

// For a metric that divides by the distance: whether AnyPower must compute the pair's gradient.
template <class Metric, class V>
CALIPERS_INLINE auto IsUnsafeWeight(V grad, V distance, V weight, V least_distance) {
  const V zero = Splat<V>(0);
  const V least = Splat<V>(LimitsOf<V>::min());
  const V largest = Splat<V>(1 / LimitsOf<V>::min());  // Its reciprocal is still normal.
  const auto unsafe = Or(And(distance > zero, distance < least_distance), distance > largest);
  if constexpr (std::is_same_v<Metric, Euclidean>) {
    const auto lost = And(And(Abs(weight) < least, grad != zero),
                          distance > Splat<V>(kDistanceOfHarmlessUnderflow));
    return Or(unsafe, Or(lost, Abs(weight) > Splat<V>(LimitsOf<V>::max())));
  } else {
    return unsafe;
  }
}

// Whether even AnyPower cannot use a distance, and needs a RescaledNorm.
template <class T>
CALIPERS_INLINE bool IsOutOfRange(T distance, T least_distance) {
  return IsInf(distance) || (distance > 0 && distance < least_distance);
}

// A p-norm as the largest difference times a factor in [1, d^(1/p)], neither of which leaves the
// range early.
template <class T>
struct RescaledNorm {
  // SumPair(metric, pair) is found by argument-dependent lookup.
  template <class Pair>
  [[gnu::noinline]] CALIPERS_ANY_DEVICE RescaledNorm(const Pair& pair, double p)
      : largest(SumPair(Chebyshev{}, pair)) {
    if (!(largest > 0 && largest <= std::numeric_limits<T>::max())) return;
    const RescaledPower<T> terms{{}, Power<T>(p), largest};
    factor = std::pow(double{SumPair(terms, pair)}, 1 / p);
  }

  // The norm to the power of a metric's kDegree.
  CALIPERS_INLINE T Distance(int degree) const {
    const double length = largest * factor;
    return static_cast<T>(degree == 2 ? length * length : length);
  }

  // The gradient g (diff / D)^(p - 1) is g factor^(1 - p) (diff / largest)^(p - 1), which does not
  // need D. This is the weight and scale that make AnyPower compute it.
  CALIPERS_INLINE PairWeight<T> Weigh(T grad, double p) const {
    return {largest == 0 ? 0 : static_cast<T>(grad * std::pow(factor, 1 - p)), largest};
  }

  T largest;
  double factor = 1;
};

// Being non-negative, distances keep their order as unsigned integers. All NaNs tie, and come last.
template <class T>
CALIPERS_INLINE UnsignedOf<T> OrderOf(T distance) {
  return Min(Bitwise(distance), Bitwise(std::numeric_limits<T>::infinity()) + 1);
}

}  // namespace calipers::math

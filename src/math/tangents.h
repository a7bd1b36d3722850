// How fast a distance and its gradient change as the points move, from a metric's own weights and
// slopes. The metric must be one of differences that does not normalise.
#pragma once

#include "math/dual.h"
#include "math/metrics.h"

namespace calipers::math {

constexpr bool HasTangentKernel(Traits traits) {
  return traits.of_differences && !traits.normalises;
}

// A second derivative divides by the square of the distance. Where that could leave the range, this
// gives NaN in place of the distance, and so in all that follows from it.
template <class Metric, class V>
CALIPERS_INLINE V ModerateDistance(V distance) {
  if constexpr (!Metric::kTraits.divides_by_distance) return distance;
  constexpr double kMost = sizeof(ScalarOf<V>) == 4 ? 0x1p30 : 0x1p250;
  const auto extreme =
      Or(distance > Splat<V>(kMost), And(distance<Splat<V>(1 / kMost), distance> Splat<V>(0)));
  return IfThenElse(extreme, Splat<V>(LimitsOf<V>::quiet_NaN()), distance);
}

// A pair's tangent is this weight times the sum of AddTangent over its columns.
template <class Metric, class V>
CALIPERS_INLINE PairWeight<V> WeighTangent(const Metric& metric, V distance) {
  return metric.Weigh(Splat<V>(1), ModerateDistance<Metric>(distance));
}

template <class Metric, class V>
CALIPERS_INLINE V AddTangent(const Metric& metric, V sum, Dual<V> diff, V reference) {
  return MulAdd(metric.Slope(diff.value, reference), diff.rate, sum);
}

template <class Metric, class V>
CALIPERS_INLINE PairWeight<Dual<V>> WeighRates(const Metric& metric, V grad, V distance,
                                               V tangent) {
  return metric.Weigh(Dual<V>{grad, Splat<V>(0)},
                      Dual<V>{ModerateDistance<Metric>(distance), tangent});
}

// How fast one column of a pair's gradient for x changes. That for y is its negative.
template <class Metric, class V>
CALIPERS_INLINE V RateOfGradient(const Metric& metric, Dual<V> diff,
                                 const PairWeight<Dual<V>>& pair) {
  return (pair.weight * metric.Slope(diff, pair.reference)).rate;
}

}  // namespace calipers::math

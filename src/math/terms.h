// What the loops of both devices do with any metric's steps and slopes.
#pragma once

#include "math/metrics.h"

namespace calipers::math {

// Joins two partial sums of one pair.
template <bool kAdditive, class V>
CALIPERS_INLINE V Combine(V a, V b) {
  if constexpr (kAdditive) {
    return a + b;
  } else {
    return Lanes<V>::Larger(a, b);
  }
}

// A step whose column has a scale. That multiplies the difference of a norm, and else the term.
template <class Metric, class V>
CALIPERS_INLINE V ScaledStep(const Metric& metric, V sum, V x, V y, V scale) {
  if constexpr (Metric::kTraits.norm_degree > 0) {
    return metric.AddTerm(sum, (x - y) * scale);
  } else {
    return MulAdd(metric.Step(Splat<V>(0), x, y), scale, sum);
  }
}

// A pair whose incoming gradient is exactly 0 is weighed as if its points coincided. So its weight
// is 0 even if its distance is NaN or infinite, and it never needs care.
template <class V>
CALIPERS_INLINE V DistanceToWeigh(V grad, V dist) {
  return IfThenZeroElse(grad == Splat<V>(0), dist);
}

// Adds one column of one pair to the gradients of both of its points. With kMasks, a pair without
// weight adds nothing even if its slopes are NaN or infinite.
template <bool kMasks = false, class Metric, class V>
CALIPERS_INLINE void AddGradients(const Metric& metric, V x, V y, PairWeight<V> pair, V& grad_x,
                                  V& grad_y) {
  PairSlopes<V> slopes = metric.Slopes(x, y, pair.reference);
  if constexpr (kMasks) {
    const auto idle = pair.weight == Splat<V>(0);
    slopes = {IfThenZeroElse(idle, slopes.of_x), IfThenZeroElse(idle, slopes.of_y)};
  }
  grad_x = MulAdd(pair.weight, slopes.of_x, grad_x);
  if constexpr (Metric::kTraits.of_differences) {
    grad_y = NegMulAdd(pair.weight, slopes.of_x, grad_y);  // This spares the negation.
  } else {
    grad_y = MulAdd(pair.weight, slopes.of_y, grad_y);
  }
}

}  // namespace calipers::math

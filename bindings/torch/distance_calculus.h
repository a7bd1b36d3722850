// Forward mode and second derivatives for every operator that measures pairs. What depends on the
// metric is in metric_calculus.h, and what depends on the operator is in pairing.h.
#pragma once

#include "autograd.h"
#include "distance.h"
#include "pairing.h"

namespace calipers::adapter {

// How fast the distances change. An undefined tangent is zero.
Tensor DistanceTangent(const MeasuredPairs& pairs, const Tensor& dx, const Tensor& dy);

// A backward operator, as a function of its incoming gradient and the points.
using BackwardCall =
    std::function<TensorPair(const Tensor& grad, const Tensor& x, const Tensor& y)>;

// Makes `gradients`, which `backward` gave below autograd, differentiable functions of `grad` and
// the points. A pair whose `grad` is 0 adds nothing to them, even if its rows are not finite.
void RecordGradients(const Tensor& grad, const MeasuredPairs& pairs, const TensorPair& gradients,
                     const BackwardCall& backward);

}  // namespace calipers::adapter

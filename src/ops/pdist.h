// Distances between the rows i < j of x, in condensed order, and their gradient.
#pragma once

#include "core/context.h"
#include "core/metric.h"
#include "core/plan.h"

namespace calipers {

Tensor InferPdist(const Tensor& x);

Plan PlanPdist(const Context& context, const Tensor& x, const Tensor* scales, const Metric& metric,
               const Tensor& out);

Plan PlanPdistBackward(const Context& context, const Tensor& grad, const Tensor& x,
                       const Metric& metric, const Tensor& dist, const Tensor& grad_x);

}  // namespace calipers

// Distances between all rows of x and y, and their gradient. A null y means x against itself.
#pragma once

#include "core/context.h"
#include "core/metric.h"
#include "core/plan.h"

namespace calipers {

Tensor InferCdist(const Tensor& x, const Tensor* y);

Plan PlanCdist(const Context& context, const Tensor& x, const Tensor* y, const Tensor* scales,
               const Metric& metric, const Tensor& out);

Plan PlanCdistBackward(const Context& context, const Tensor& grad, const Tensor& x, const Tensor* y,
                       const Metric& metric, const Tensor& dist, const Tensor* grad_x,
                       const Tensor* grad_y);

}  // namespace calipers

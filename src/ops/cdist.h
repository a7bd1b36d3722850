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

struct Motion {
  const Tensor& x;
  const Tensor& y;
  const Tensor& dx;
  const Tensor& dy;
};

// Either all three of `grad`, `rate_x` and `rate_y` are null, or none is.
Plan PlanCdistTangent(const Context& context, const Tensor* grad, const Motion& motion,
                      const Metric& metric, const Tensor& dist, const Tensor& tangent,
                      const Tensor* rate_x, const Tensor* rate_y);

}  // namespace calipers

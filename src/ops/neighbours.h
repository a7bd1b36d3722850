// Nearest neighbours one way and both ways, and their gradient.
#pragma once

#include "core/context.h"
#include "core/metric.h"
#include "core/plan.h"

namespace calipers {

struct PaddedSets {
  const Tensor& x;
  const Tensor& y;
  const Tensor* x_lengths;
  const Tensor* y_lengths;
};

struct Neighbours {
  const Tensor& values;  // Distances, or their gradients.
  const Tensor& indices;
};

Tensor InferKnn(const Tensor& x, const Tensor& y, int64_t k);

Plan PlanKnn(const Context& context, const PaddedSets& sets, const Metric& metric,
             bool exclude_self, const Neighbours& out);

Plan PlanChamfer(const Context& context, const PaddedSets& sets, const Metric& metric,
                 const Neighbours& of_x, const Neighbours& of_y);

Plan PlanKnnBackward(const Context& context, const Tensor& x, const Tensor& y, const Metric& metric,
                     const Neighbours& grad, const Tensor* grad_x, const Tensor* grad_y);

}  // namespace calipers

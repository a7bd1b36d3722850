// Kernel sums and logsumexp, and their gradients.
#pragma once

#include "core/context.h"
#include "core/plan.h"
#include "core/reduction_job.h"

namespace calipers {

// The optional tensors may be null.
struct Reduced {
  const Tensor& x;
  const Tensor& y;
  const Tensor* values;
  const Tensor& scale;
  const Tensor* x_lengths;
  const Tensor* y_lengths;
  Reduction reduction;
  Metric metric;
};

// Any of them may be null.
struct ReducedGradients {
  const Tensor* x;
  const Tensor* y;
  const Tensor* values;
  const Tensor* scale;
};

Tensor InferReduction(const Reduced& given);
Plan PlanReduction(const Context& context, const Reduced& given, const Tensor& out);
Plan PlanReductionBackward(const Context& context, const Reduced& given, const Tensor& grad,
                           const Tensor* out, const ReducedGradients& wanted);

}  // namespace calipers

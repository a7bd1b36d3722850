// The arc cosine and its gradient.
#pragma once

#include "ops/elementwise.h"

namespace calipers {

Tensor InferAcos(const Tensor& x, DType default_float);
Plan PlanAcos(const Context& context, const Tensor& x, DType default_float, const Tensor& out);

Tensor InferAcosBackward(const Tensor& grad, const Tensor& x);
Plan PlanAcosBackward(const Context& context, const Tensor& grad, const Tensor& x,
                      const Tensor& out);

}  // namespace calipers

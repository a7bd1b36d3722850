#include "ops/acos.h"

namespace calipers {

Tensor InferAcos(const Tensor& x, DType default_float) {
  const DType result = AtLeastFloat(x.dtype, default_float);
  if (result == x.dtype) RequireArithmeticFloat(x);
  return Contiguous(x.shape, result, x.device);
}

Plan PlanAcos(const Context& context, const Tensor& x, DType default_float, const Tensor& out) {
  return PlanElementwise(context, Operation::kAcos, {{x}}, InferAcos(x, default_float), out);
}

Tensor InferAcosBackward(const Tensor& grad, const Tensor& x) {
  RequireSameDType(grad, x);
  RequireArithmeticFloat(x);
  RequireShape(grad, x.shape);
  return Contiguous(x.shape, x.dtype, x.device);
}

Plan PlanAcosBackward(const Context& context, const Tensor& grad, const Tensor& x,
                      const Tensor& out) {
  const Tensor expected = InferAcosBackward(grad, x);
  RequireSameDType(out, x);
  return PlanElementwise(context, Operation::kAcosBackward, {{grad}, {x}}, expected, out);
}

}  // namespace calipers

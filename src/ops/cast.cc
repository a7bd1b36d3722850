#include "ops/cast.h"

namespace calipers {

Plan PlanCast(const Context& context, const Tensor& x, bool saturate, const Tensor& out) {
  return PlanElementwise(context, saturate ? Operation::kSaturatingCast : Operation::kCast, {{x}},
                         Contiguous(x.shape, out.dtype, x.device), out);
}

}  // namespace calipers

#include "ops/div.h"

#include "core/error.h"

namespace calipers {

Tensor InferDiv(const Operand& a, const Operand& b, Rounding rounding, DType default_float) {
  const DType common = Promote(a, b, default_float);
  const DType fractional = AtLeastFloat(common, default_float);
  Require(!IsFloat8(common), Status::kBadDType, common, " has no arithmetic; cast it first");
  Require(rounding == Rounding::kNone || IsInteger(common) || IsArithmeticFloat(common),
          Status::kBadDType, "a rounding mode needs integers or real floats, not ", common);
  return Contiguous(BroadcastShapes(a.tensor, b.tensor),
                    rounding == Rounding::kNone ? fractional : common,
                    (a.by_value() ? b : a).tensor.device);
}

Plan PlanDiv(const Context& context, const Operand& a, const Operand& b, Rounding rounding,
             DType default_float, const Tensor& out) {
  constexpr Operation kOperations[] = {Operation::kDivide, Operation::kDivideTrunc,
                                       Operation::kDivideFloor};
  return PlanElementwise(context, kOperations[static_cast<int>(rounding)], {a, b},
                         InferDiv(a, b, rounding, default_float), out);
}

}  // namespace calipers

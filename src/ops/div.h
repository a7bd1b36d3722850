// a / b, as it is or rounded to a whole number.
#pragma once

#include "ops/elementwise.h"

namespace calipers {

// In the order of calipers_rounding.
enum class Rounding : uint8_t { kNone, kTrunc, kFloor };
inline constexpr int kRoundingCount = 3;

Tensor InferDiv(const Operand& a, const Operand& b, Rounding rounding, DType default_float);

Plan PlanDiv(const Context& context, const Operand& a, const Operand& b, Rounding rounding,
             DType default_float, const Tensor& out);

}  // namespace calipers

// Conversion to another dtype.
#pragma once

#include "ops/elementwise.h"

namespace calipers {

Plan PlanCast(const Context& context, const Tensor& x, bool saturate, const Tensor& out);

}  // namespace calipers

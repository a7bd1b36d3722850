// What the elementwise operators share.
#pragma once

#include <initializer_list>

#include "core/context.h"
#include "core/elementwise_job.h"
#include "core/plan.h"
#include "core/promotion.h"

namespace calipers {

// `expected` is the inferred result of one or two inputs, which `out` is checked against.
Plan PlanElementwise(const Context& context, Operation operation,
                     std::initializer_list<Operand> inputs, const Tensor& expected,
                     const Tensor& out);

}  // namespace calipers

// The one loop of all elementwise operators.
#pragma once

#include <memory>

#include "core/context.h"
#include "core/elementwise_job.h"
#include "core/kernel.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

std::unique_ptr<Kernel> MakeKernel(const Context& context, const ElementwiseJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

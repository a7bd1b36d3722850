// The loops of the formulas that compute.
#pragma once

#include "core/elementwise_job.h"
#include "cpu/elementwise/step.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// Gives the loop on elements of `dtype`. With `one_divisor`, b is a single number of the type that
// they are computed in.
Loop ArithmeticLoop(Operation operation, DType dtype, bool one_divisor);

// Sets the bool at `out` if an integer at `a` is 0.
Loop ZeroSearchLoop(DType dtype);

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

// Casts as chains of steps.
#pragma once

#include <array>

#include "core/dtype.h"
#include "cpu/elementwise/step.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// A saturating chain's steps take these as `b`.
using Bounds = std::array<uint64_t, 2>;

// Appends nothing if the dtypes are the same.
void AppendCast(DType from, DType to, Chain& chain);

void AppendSaturatingCast(DType from, DType to, Chain& chain, Bounds& bounds);

void AppendCopy(DType dtype, Chain& chain);

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

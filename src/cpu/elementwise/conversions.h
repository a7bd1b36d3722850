// Casts as chains of steps.
#pragma once

#include <array>
#include <cstddef>

#include "core/dtype.h"
#include "cpu/elementwise/step.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// What a saturating chain's steps take as `b`.
struct alignas(8) Bounds {
  std::array<std::byte, 16> bytes;
};

// Appends nothing if the dtypes are the same.
void AppendCast(DType from, DType to, Chain& chain);

void AppendSaturatingCast(DType from, DType to, Chain& chain, Bounds& bounds);

void AppendCopy(DType dtype, Chain& chain);

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

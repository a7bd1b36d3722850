// Distances and gradients of batches so tiny that turning from one to the next would cost more than
// their pairs do. A group of batches is transposed, so that each has a lane.
#pragma once

#include <memory>

#include "core/backend.h"
#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

// Each gives null if the job is not of that kind.
std::unique_ptr<Kernel> MakeInBatchLanes(const Context& context, const DistanceJob& job);
std::unique_ptr<Kernel> MakeInBatchLanes(const Context& context, const DistanceBackwardJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

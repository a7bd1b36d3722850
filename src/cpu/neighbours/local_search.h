// The search for point clouds. With very few coordinates a point's neighbours lie in a small box
// around it, so a group of close queries needs to meet only the points in a box around them.
#pragma once

#include <memory>

#include "core/backend.h"
#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

// Null if the job is not of that kind. The results are those of the full search, bit for bit.
std::unique_ptr<Kernel> MakeLocalSearch(const Context& context, const NeighbourJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

// knn and Chamfer: the tile loop with an epilogue that keeps only the nearest.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

std::unique_ptr<Kernel> MakeNeighbours(const Context& context, const NeighbourJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

// The operators on pairs, as the back end lists them.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

std::unique_ptr<Kernel> MakeDistance(const Context&, const DistanceJob&);
std::unique_ptr<Kernel> MakeDistanceBackward(const Context&, const DistanceBackwardJob&);
std::unique_ptr<Kernel> MakeNeighbours(const Context&, const NeighbourJob&);
std::unique_ptr<Kernel> MakeNeighboursBackward(const Context&, const NeighbourBackwardJob&);

}  // namespace calipers::cpu::CALIPERS_ISA

// The gradient of knn, through the chosen pairs.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

std::unique_ptr<Kernel> MakeNeighboursBackward(const Context& context,
                                               const NeighbourBackwardJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

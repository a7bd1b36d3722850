// The gradients of cdist and pdist: both from one pass over the pairs, always in the direct form.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

std::unique_ptr<Kernel> MakeDistanceBackward(const Context& context,
                                             const DistanceBackwardJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

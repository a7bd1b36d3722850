// cdist and pdist: the tile loop with an epilogue that stores every distance.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

std::unique_ptr<Kernel> MakeDistance(const Context& context, const DistanceJob& job);

}  // namespace calipers::cpu::CALIPERS_ISA

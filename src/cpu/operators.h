// The operators, as the back end lists them.
#pragma once

#include "core/backend.h"

namespace calipers::cpu::CALIPERS_ISA {

namespace elementwise {
std::unique_ptr<Kernel> MakeKernel(const Context&, const ElementwiseJob&);
}
std::unique_ptr<Kernel> MakeDistance(const Context&, const DistanceJob&);
std::unique_ptr<Kernel> MakeDistanceBackward(const Context&, const DistanceBackwardJob&);
std::unique_ptr<Kernel> MakeTangent(const Context&, const TangentJob&);
std::unique_ptr<Kernel> MakeNeighbours(const Context&, const NeighbourJob&);
std::unique_ptr<Kernel> MakeNeighboursBackward(const Context&, const NeighbourBackwardJob&);
std::unique_ptr<Kernel> MakeRadius(const Context&, const RadiusJob&);
std::unique_ptr<Kernel> MakeFarthestPoints(const Context&, const FarthestJob&);
std::unique_ptr<Kernel> MakeReduction(const Context&, const ReductionJob&);
std::unique_ptr<Kernel> MakeIndex(const Context&, const IndexJob&);
int64_t IndexBytes(const Pairs&);

}  // namespace calipers::cpu::CALIPERS_ISA

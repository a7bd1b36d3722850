// The operators. Planning one chooses its route, and gives the launches that follow that route.
#pragma once

#include <functional>

#include "core/backend.h"
#include "cuda/queue.h"

namespace calipers::cuda {

// This holds its job and its route, so every call takes the same workspace.
using Launches = std::function<void(Queue queue, const Pointers& data)>;

Launches PlanElementwise(const ElementwiseJob& job);
Launches PlanDistance(const DistanceJob& job);
Launches PlanDistanceBackward(const DistanceBackwardJob& job);
Launches PlanTangent(const TangentJob& job);
Launches PlanNeighbours(const NeighbourJob& job);
Launches PlanNeighboursBackward(const NeighbourBackwardJob& job);
Launches PlanRadius(const RadiusJob& job);
Launches PlanFarthestPoints(const FarthestJob& job);
Launches PlanReduction(const ReductionJob& job);

// Chooses how many parts a sum or a search is split into, given how many would pay and how many
// there can be.
inline int64_t ChooseParts(int64_t paying, int64_t most) {
  return most > 1 && Takes(Way::kMerged, paying > 1) ? std::max<int64_t>(paying, 2) : 1;
}

}  // namespace calipers::cuda

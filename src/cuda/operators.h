// The operators, each as the launches that compute it.
#pragma once

#include "core/backend.h"
#include "cuda/queue.h"

namespace calipers::cuda {

void EnqueueElementwise(Queue queue, const ElementwiseJob& job, const Pointers& data);
void EnqueueDistance(Queue queue, const DistanceJob& job, const Pointers& data);
void EnqueueDistanceBackward(Queue queue, const DistanceBackwardJob& job, const Pointers& data);
void EnqueueNeighbours(Queue queue, const NeighbourJob& job, const Pointers& data);
void EnqueueNeighboursBackward(Queue queue, const NeighbourBackwardJob& job, const Pointers& data);

}  // namespace calipers::cuda

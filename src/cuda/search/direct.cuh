// The direct route to the nearest neighbours, for every metric.
#pragma once

#include "core/neighbour_job.h"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

// This says how y is split among blocks.
struct DirectRoute {
  int64_t rows_per_part = 0;
  int64_t parts = 0;
};

DirectRoute ChooseDirectRoute(const NeighbourJob& job);

// Finds the neighbours of x. `refused` is null, or has a flag for each query that is still to do.
template <class T>
void EnqueueDirectSearch(const Queue& queue, const NeighbourJob& job, const DirectRoute& route,
                         const PackedPairs<T>& sets, const Pointers& data, const uint8_t* refused);

}  // namespace calipers::cuda

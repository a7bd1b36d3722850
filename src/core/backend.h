// The kernels of one device and instruction set.
#pragma once

#include <memory>

#include "core/context.h"
#include "core/distance_job.h"
#include "core/elementwise_job.h"
#include "core/kernel.h"
#include "core/neighbour_job.h"
#include "core/reduction_job.h"

namespace calipers {

template <class Job>
using KernelMaker = std::unique_ptr<Kernel> (*)(const Context& context, const Job& job);

struct Backend {
  const char* name;
  KernelMaker<ElementwiseJob> elementwise;
  KernelMaker<DistanceJob> distance;
  KernelMaker<DistanceBackwardJob> distance_backward;
  KernelMaker<NeighbourJob> neighbours;
  KernelMaker<NeighbourBackwardJob> neighbours_backward;

  // A back end may lack these. Without the last two, its indexes are empty and searches scan.
  KernelMaker<RadiusJob> radius = nullptr;
  KernelMaker<FarthestJob> farthest_points = nullptr;
  KernelMaker<ReductionJob> reduction = nullptr;
  KernelMaker<IndexJob> index = nullptr;
  int64_t (*index_bytes)(const Pairs& pairs) = nullptr;
};

}  // namespace calipers

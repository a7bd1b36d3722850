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
  KernelMaker<TangentJob> tangent;
  KernelMaker<NeighbourJob> neighbours;
  KernelMaker<NeighbourBackwardJob> neighbours_backward;
  KernelMaker<RadiusJob> radius;
  KernelMaker<FarthestJob> farthest_points;
  KernelMaker<ReductionJob> reduction;

  // A back end may lack these. Its indexes are then empty, and its searches scan.
  KernelMaker<IndexJob> index = nullptr;
  int64_t (*index_bytes)(const Pairs& pairs) = nullptr;
};

}  // namespace calipers

// The kernels of one device and instruction set.
#pragma once

#include <memory>

#include "core/context.h"
#include "core/distance_job.h"
#include "core/elementwise_job.h"
#include "core/kernel.h"
#include "core/neighbour_job.h"

namespace calipers {

template <class Job>
using KernelMaker = std::unique_ptr<Kernel> (*)(const Context& context, const Job& job);

// Makes a KernelIn<T> for the type T that the job's distances are summed in.
template <template <class> class KernelIn, class Job>
std::unique_ptr<Kernel> MakeInAccumulator(const Context& context, const Job& job) {
  if (job.pairs.dtype == DType::kFloat64) return std::make_unique<KernelIn<double>>(context, job);
  return std::make_unique<KernelIn<float>>(context, job);
}

struct Backend {
  const char* name;
  KernelMaker<ElementwiseJob> elementwise;
  KernelMaker<DistanceJob> distance;
  KernelMaker<DistanceBackwardJob> distance_backward;
  KernelMaker<NeighbourJob> neighbours;
  KernelMaker<NeighbourBackwardJob> neighbours_backward;
};

}  // namespace calipers

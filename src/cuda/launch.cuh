// Runs kernels. A kernel is a struct of its arguments, with
//
//   kThreads, kResidentBlocks   a block's usual size, and how many must fit a multiprocessor's
//   registers Shared                      a block's shared memory operator()(block, shared)   what
//   each thread does; `block` has 64 bits
#pragma once

#include "cuda/queue.h"
#include "cuda/team.cuh"
#include "cuda/tuning.h"

namespace calipers::cuda {

struct KernelDefaults {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 2;
  struct Shared {};
};

extern __shared__ uint4 shared_memory[];

template <class Body>
__global__ void __launch_bounds__(Body::kThreads, Body::kResidentBlocks)
    RunBlock(const __grid_constant__ Body body, int64_t first_block) {
  body(first_block + blockIdx.x, *reinterpret_cast<Body::Shared*>(shared_memory));
}

template <class Body>
void Launch(const Queue& queue, int64_t blocks, const Body& body, int threads = Body::kThreads) {
  if (queue.only_sizes()) return;
  constexpr int kBytes = std::is_empty_v<typename Body::Shared> ? 0 : sizeof(typename Body::Shared);
  static_assert(kBytes <= kMostSharedBytes && sizeof(Body) + sizeof blocks <= kMostArgumentBytes);
  if constexpr (kBytes > kDefaultSharedBytes) {
    Check(cudaFuncSetAttribute(RunBlock<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
          "reserve shared memory");
  }
  cudaLaunchConfig_t config = {};
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = kBytes;
  config.stream = queue.stream();
  for (int64_t first = 0; first < blocks; first += kMostBlocksPerGrid) {
    config.gridDim = dim3(static_cast<unsigned>(std::min(blocks - first, kMostBlocksPerGrid)));
    Check(cudaLaunchKernelEx(&config, RunBlock<Body>, body, first), "launch a kernel");
  }
}

// Calls a task with each number below a count, on one Team for each.
template <class Task>
struct EachOf : KernelDefaults {
  struct Shared {
    uint64_t scratch[kThreads / kWarpSize];
  };

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Team team = {team_bits, shared.scratch};
    const int64_t number = team.Number(block, kThreads);
    if (number < count) task(number, team);
  }

  Task task;
  int64_t count;
  int team_bits;
};

template <class Task>
void LaunchEach(const Queue& queue, int64_t count, const Task& task, int team_bits = 0) {
  Launch(queue, CeilDiv(count, KernelDefaults::kThreads >> team_bits),
         EachOf<Task>{{}, task, count, team_bits});
}

// Gives the logarithm of the size of the teams for `count` tasks that each walk rows of `depth`
// columns.
inline int TeamBitsFor(int64_t count, int64_t depth) {
  const bool whole_block = count * kWarpSize < kResidentThreads && depth >= kLongRow;
  return whole_block ? BitsFor(depth, KernelDefaults::kThreads)
                     : BitsFor(depth / kColumnsPerMember, kWarpSize);
}

}  // namespace calipers::cuda

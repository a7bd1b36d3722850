// The caller's stream and workspace, as an operator sees them.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "core/error.h"
#include "core/monitor.h"
#include "core/workspace.h"

namespace calipers::cuda {

inline void Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return;
  Fail(Status::kDeviceError, "CUDA could not ", action, ": ", cudaGetErrorString(error));
}

// An operator is a function that takes memory from a queue and launches kernels on it. Planning
// calls it with a queue that only sizes, so the size of a workspace cannot disagree with its use.
//
// What is taken from a copy is free again for the original: the stream orders the two uses.
class Queue {
 public:
  explicit Queue(int64_t& peak) : peak_(&peak) {}
  Queue(std::byte* workspace, cudaStream_t stream) : arena_(workspace), stream_(stream) {}

  bool only_sizes() const { return peak_ != nullptr; }
  cudaStream_t stream() const { return stream_; }

  template <class T>
  T* Take(int64_t count) {
    T* const taken = arena_.Take<T>(count);
    if (only_sizes()) *peak_ = std::max(*peak_, arena_.used());
    return taken;
  }

  // Reports that the launches sent some pairs one way.
  void Count(Way way, int64_t pairs) const {
    if (!only_sizes()) calipers::Count(way, pairs);
  }

 private:
  Arena arena_;
  cudaStream_t stream_ = nullptr;
  int64_t* peak_ = nullptr;
};

}  // namespace calipers::cuda

// CUB's running sums.
#pragma once

#include <cuda_runtime.h>

#include <numeric>

namespace cub {

struct DeviceScan {
  template <class T>
  static cudaError_t InclusiveSum(void* /*scratch*/, size_t& /*bytes*/, T* from, T* to,
                                  int64_t count, cudaStream_t stream) {
    return calipers::shim::Enqueue(stream, [=] { std::partial_sum(from, from + count, to); });
  }
};

}  // namespace cub

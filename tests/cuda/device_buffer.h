// GPU memory for tests.
#pragma once

#include <cuda_runtime.h>

#include <memory>

#include "cuda/queue.h"

namespace calipers::test {

// Of just the size asked for, so that a sanitizer sees an overrun. It starts as all ones, which is
// NaN in every float type.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(size_t bytes) {
    if (bytes == 0) return;
    void* memory = nullptr;
    cuda::Check(cudaMalloc(&memory, bytes), "allocate");
    memory_ = {memory, cudaFree};
    cuda::Check(cudaMemset(memory, 0xFF, bytes), "fill memory");
  }

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }

 private:
  std::shared_ptr<void> memory_;
};

// In either direction, after the kernels that were launched so far.
inline void Copy(void* to, const void* from, size_t bytes) {
  cuda::Check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy");
}

}  // namespace calipers::test

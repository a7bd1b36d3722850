// Tensors and plans on the current device, for the tests.
#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "calipers/calipers.hpp"
#include "device_buffer.h"

namespace calipers::test {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

inline void Cuda(cudaError_t error) { cuda::Check(error, "serve a test"); }

inline calipers_tensor Describe(void* data, calipers_dtype dtype,
                                const std::vector<int64_t>& shape) {
  calipers_tensor tensor = {data, dtype, {CALIPERS_CUDA, 0}, static_cast<int>(shape.size()),
                            {},   {}};
  Cuda(cudaGetDevice(&tensor.device.index));
  for (int64_t i = tensor.rank - 1, stride = 1; i >= 0; stride *= shape[i--]) {
    tensor.shape[i] = shape[i];
    tensor.strides[i] = stride;
  }
  return tensor;
}

// A contiguous tensor on the current device.
template <class T>
class OnDevice {
 public:
  explicit OnDevice(const std::vector<int64_t>& shape, const std::vector<T>& values = {})
      : size_(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies())),
        buffer_(size_ * sizeof(T)),
        tensor_(Describe(buffer_.data(), kDType, shape)) {
    if (!values.empty()) Write(values);
  }

  const calipers_tensor* get() const { return &tensor_; }
  calipers_operand operand() const { return {&tensor_, CALIPERS_TENSOR}; }

  void Write(const std::vector<T>& values) const {
    ASSERT_EQ(values.size(), size_);
    Copy(buffer_.data(), values.data(), size_ * sizeof(T));
  }
  std::vector<T> Read() const {
    std::vector<T> values(size_);
    Copy(values.data(), buffer_.data(), size_ * sizeof(T));
    return values;
  }

 private:
  static constexpr calipers_dtype kDType = std::is_same_v<T, float> ? CALIPERS_FLOAT32
                                           : sizeof(T) == 1         ? CALIPERS_INT8
                                                                    : CALIPERS_INT64;
  size_t size_;
  DeviceBuffer buffer_;
  calipers_tensor tensor_;
};

// A plan with its workspace.
class Step {
 public:
  template <class Planner, class... Arguments>
  explicit Step(Planner planner, Arguments... arguments)
      : plan_(planner, nullptr, arguments...), workspace_(plan_.WorkspaceSize()) {}

  void Run(cudaStream_t stream = nullptr) const {
    plan_.Run(workspace_.data(), plan_.WorkspaceSize(), stream);
  }

 private:
  Plan plan_;
  DeviceBuffer workspace_;
};

}  // namespace calipers::test

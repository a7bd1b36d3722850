// What the C++ tests share. They see the library through its C API only.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "calipers/calipers.hpp"

namespace calipers::test {

using Shape = std::vector<int64_t>;

// Memory that ends at an unmapped page, so that reading or writing past it crashes. It starts as
// all ones, which is NaN in every float type.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(size_t bytes) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t usable = (bytes + page - 1) / page * page;
    void* const start =
        mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(static_cast<char*>(start) + usable, page, PROT_NONE) != 0) {
      throw std::bad_alloc();
    }
    mapping_ = {start, [size = usable + page](void* memory) { munmap(memory, size); }};
    data_ = static_cast<std::byte*>(start) + usable - bytes;
    std::memset(data_, 0xFF, bytes);
  }

  void* data() const { return data_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_;
};

inline int64_t ElementsOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

inline calipers_tensor ContiguousTensor(void* data, const Shape& shape, calipers_dtype dtype) {
  calipers_tensor tensor = {data, dtype, {}, static_cast<int32_t>(shape.size()), {}, {}};
  int64_t stride = 1;
  for (int i = tensor.rank - 1; i >= 0; --i) {
    tensor.shape[i] = shape[i];
    tensor.strides[i] = stride;
    stride *= shape[i];
  }
  return tensor;
}

// A contiguous tensor in guarded memory. Copies share it.
template <class T>
class Array {
 public:
  explicit Array(const Shape& shape,
                 calipers_dtype dtype = sizeof(T) == 4 ? CALIPERS_FLOAT32 : CALIPERS_FLOAT64)
      : size_(ElementsOf(shape)),
        buffer_(size_ * sizeof(T)),
        tensor_(ContiguousTensor(buffer_.data(), shape, dtype)) {}

  const calipers_tensor* get() const { return &tensor_; }
  int64_t size(int dimension) const { return tensor_.shape[dimension]; }
  std::span<T> values() const { return {static_cast<T*>(buffer_.data()), size_}; }
  std::span<T> operator[](int64_t row) const {
    return values().subspan(row * tensor_.strides[0], tensor_.strides[0]);
  }

  bool SameBits(const Array& other) const {
    return std::memcmp(buffer_.data(), other.buffer_.data(), size_ * sizeof(T)) == 0;
  }

 private:
  size_t size_;
  GuardedBuffer buffer_;
  calipers_tensor tensor_;
};

// Plans and runs an operator, with a guarded workspace of just the size that it asks for.
template <class Planner, class... Arguments>
void Compute(Planner planner, Arguments... arguments) {
  const Plan plan(planner, nullptr, arguments...);
  const GuardedBuffer workspace(plan.WorkspaceSize());
  plan.Run(workspace.data(), plan.WorkspaceSize());
}

// How many workers a host is asked for, when it runs them one by one and backwards.
template <class Planner, class... Arguments>
int64_t WorkersAskedFor(Planner planner, Arguments... arguments) {
  int64_t most = 1;
  const auto parallel_for = [](void* host, int64_t count, calipers_task task, void* argument) {
    *static_cast<int64_t*>(host) = std::max(*static_cast<int64_t*>(host), count);
    while (count > 0) task(argument, --count);
  };
  const calipers_context context = {parallel_for, &most, 4};
  Plan(planner, &context, arguments...).Run();
  return most;
}

// A matrix without memory, far from those of other places. Planning touches no data.
inline calipers_tensor Unbacked(uintptr_t place, int64_t rows, int64_t columns,
                                calipers_dtype dtype = CALIPERS_FLOAT32) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return {reinterpret_cast<void*>(place << 40), dtype, {}, 2, {rows, columns}, {columns, 1}};
}

// A fixture that repeats its tests for each instruction set of this machine.
class OnEachInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { Check(calipers_set_instruction_set(GetParam().c_str())); }
  void TearDown() override {
    Check(calipers_set_instruction_set(calipers_supported_instruction_set(0)));
    Check(calipers_set_num_threads(0));
  }
};

inline std::vector<std::string> InstructionSets() {
  std::vector<std::string> names;
  while (const char* name = calipers_supported_instruction_set(static_cast<int>(names.size()))) {
    names.emplace_back(name);
  }
  return names;
}

#define ON_EACH_INSTRUCTION_SET(Fixture)                                    \
  INSTANTIATE_TEST_SUITE_P(, Fixture, testing::ValuesIn(InstructionSets()), \
                           [](const auto& test) { return test.param; })

}  // namespace calipers::test

// Turns a fuzzer's bytes into tensors that are nearly right, so that checks and kernels both run.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "calipers/calipers.h"

namespace calipers::fuzz {

using Shape = std::vector<int64_t>;

inline constexpr int64_t kMemorySize = 1 << 18;

inline int64_t SizeOf(calipers_dtype dtype) {
  constexpr int64_t kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 1, 1, 1, 1};
  return dtype >= 0 && dtype < std::ssize(kSizes) ? kSizes[dtype] : 1;
}

// In double, because a fuzzed one need not fit an integer.
inline double CountOf(const calipers_tensor& tensor) {
  double count = 1;
  for (int i = 0; i < tensor.rank; ++i) count *= static_cast<double>(tensor.shape[i]);
  return count;
}

struct Operand {
  calipers_tensor tensor;
  bool is_output;
};

class Operands {
 public:
  explicit Operands(FuzzedDataProvider& bytes) : bytes_(bytes) {}

  static std::byte* Memory() {
    alignas(64) static std::byte memory[kMemorySize];
    return memory;
  }

  // An input that has run out of bytes gives 0 and false: a valid call.
  int Below(int count) { return bytes_.ConsumeIntegralInRange(0, count - 1); }
  bool Rarely() { return Below(16) == 15; }

  int64_t Extreme() {
    const uint64_t power = uint64_t{1} << Below(64);
    const uint64_t value = power * (1 + Below(3)) + Below(3) - 1;
    return static_cast<int64_t>(Below(4) == 3 ? -value : value);
  }

  int64_t Size(int most) { return Rarely() ? Extreme() : (1 + Below(most + 1)) % (most + 1); }
  int64_t Row() { return Rarely() ? Extreme() : Below(4); }

  template <class Enum>
  Enum Choice(int count, int first = 0) {
    return static_cast<Enum>(Rarely() ? static_cast<int>(Extreme()) : first + Below(count));
  }

  Shape Batch() {
    Shape shape(Rarely() ? Below(CALIPERS_MAX_RANK + 1) : Below(3));
    for (int64_t& size : shape) size = Size(3);
    return shape;
  }

  const calipers_tensor* Input(const Shape& shape, calipers_dtype dtype) {
    return Add(shape, dtype, false);
  }
  const calipers_tensor* Output(const Shape& shape, calipers_dtype dtype) {
    return Add(shape, dtype, true);
  }

  const std::deque<Operand>& all() const { return all_; }

  // The byte offsets of a planned tensor's elements. False if they are many or outside the memory.
  static bool Locate(const calipers_tensor& tensor, std::vector<int64_t>& offsets) {
    if (CountOf(tensor) == 0) return true;
    const auto start =
        reinterpret_cast<uintptr_t>(tensor.data) - reinterpret_cast<uintptr_t>(Memory());
    if (CountOf(tensor) > 6000 || start >= kMemorySize) return false;
    const int64_t size = SizeOf(tensor.dtype);
    offsets = {static_cast<int64_t>(start)};
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const size_t count = offsets.size();
      for (int64_t i = 1; i < tensor.shape[axis]; ++i) {
        for (size_t j = 0; j < count; ++j) {
          offsets.push_back(offsets[j] + i * tensor.strides[axis] * size);
        }
      }
    }
    const auto [low, high] = std::ranges::minmax(offsets);
    return low >= 0 && high + size <= kMemorySize;
  }

  // Random bits, or small whole numbers: those tie, and are valid as indices and lengths.
  void Fill(const calipers_tensor& tensor, const std::vector<int64_t>& offsets) {
    std::minstd_rand random(1 + Below(256));
    const int range = Below(8);
    for (const int64_t offset : offsets) {
      const auto whole = static_cast<int64_t>(random() % (range + 1));
      const auto store = [&](auto value) {
        std::memcpy(Memory() + offset, &value,
                    std::min<size_t>(sizeof value, SizeOf(tensor.dtype)));
      };
      if (range == 7) {
        store(random() * 0x9E3779B97F4A7C15);
      } else if (tensor.dtype == CALIPERS_FLOAT32) {
        store(static_cast<float>(whole));
      } else if (tensor.dtype == CALIPERS_FLOAT64) {
        store(static_cast<double>(whole));
      } else {
        store(whole);
      }
    }
  }

 private:
  const calipers_tensor* Add(const Shape& shape, calipers_dtype dtype, bool is_output) {
    calipers_tensor tensor{nullptr, dtype, {}, static_cast<int32_t>(shape.size()), {}, {}};
    const int rank = std::min(tensor.rank, CALIPERS_MAX_RANK);
    const int layout = Below(8);  // Bits: column-major, with gaps, reversed.
    uint64_t stride = 1;
    uint64_t first = 0;
    for (int step = 0; step < rank; ++step) {
      const int i = layout & 1 ? step : rank - 1 - step;
      if (layout & 2) stride *= 1 + Below(2);
      const bool reversed = layout & 4 && Below(2);
      tensor.shape[i] = shape[i];
      tensor.strides[i] = static_cast<int64_t>(reversed ? -stride : stride);
      if (reversed) first += stride * shape[i] - stride;
      stride *= shape[i];
    }
    // Huge tensors get addresses without memory, as planning touches none.
    const uint64_t bytes = stride * SizeOf(dtype);
    const bool fits = bytes < kMemorySize / 2 && used_ + bytes < kMemorySize;
    const uintptr_t start =
        fits ? reinterpret_cast<uintptr_t>(Memory()) + used_ : (all_.size() + 1) << 60;
    if (fits) used_ += (bytes + 47) / 16 * 16;
    auto address = start + first * SizeOf(dtype);
    while (Rarely()) {
      if (!Spoil(tensor, address)) return nullptr;
    }
    tensor.data = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
    return &all_.emplace_back(Operand{tensor, is_output}).tensor;
  }

  // False leaves the tensor out.
  bool Spoil(calipers_tensor& tensor, uintptr_t& address) {
    const int axis = Below(std::clamp(tensor.rank, 1, CALIPERS_MAX_RANK));
    switch (Below(10)) {
        // clang-format off
      case 0: tensor.strides[axis] = Below(17) - 8; break;
      case 1: tensor.strides[axis] = Extreme(); break;
      case 2: tensor.shape[axis] = Size(3); break;
      case 3: tensor.rank = Below(20) - 1; break;
      case 4: tensor.dtype = Choice<calipers_dtype>(20); break;
      case 5: tensor.device = {Choice<calipers_device_type>(3), Below(3) - 1}; break;
      case 6: address = 0; break;
      case 7: address += Extreme(); break;
      case 8:
        if (all_.empty()) break;
        address = reinterpret_cast<uintptr_t>(all_[Below(static_cast<int>(all_.size()))].tensor.data);
        break;
      default: return false;
        // clang-format on
    }
    return true;
  }

  FuzzedDataProvider& bytes_;
  std::deque<Operand> all_;
  uint64_t used_ = 32;
};

}  // namespace calipers::fuzz

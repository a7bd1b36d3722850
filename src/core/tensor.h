// Strided views, their shapes, and the checks that all operators share.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ostream>

#include "core/dtype.h"

namespace calipers {

inline constexpr int kMaxRank = 16;

// A shape, or strides.
class Dims {
 public:
  Dims() = default;
  Dims(const int64_t* values, int rank) : rank_(rank) {
    for (int i = 0; i < rank; ++i) values_[i] = values[i];
  }

  constexpr int rank() const { return rank_; }
  constexpr int64_t operator[](int i) const { return values_[i]; }
  int64_t& operator[](int i) { return values_[i]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  // Counts from the last dimension, which is 0.
  int64_t FromBack(int i) const { return values_[rank_ - 1 - i]; }
  Dims DropBack(int count) const { return {values_.data(), rank_ - count}; }
  void Append(int64_t value) { values_[rank_++] = value; }

  bool operator==(const Dims& other) const {
    bool same = rank_ == other.rank_;
    for (int i = 0; same && i < rank_; ++i) same = values_[i] == other.values_[i];
    return same;
  }

 private:
  int rank_ = 0;
  std::array<int64_t, kMaxRank> values_;  // Unset past the rank: tiny calls would feel the zeroing.
};

struct Device {
  enum class Type : uint8_t { kCpu, kCuda };

  Type type = Type::kCpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

struct Tensor {
  const char* name = "";  // The parameter's name, for messages.
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  Device device;
  Dims shape;
  Dims strides;  // In elements; 0 along a dimension of one element.

  int rank() const { return shape.rank(); }
  bool empty() const { return std::find(shape.begin(), shape.end(), 0) != shape.end(); }

  // The stride along dimension `i` from the back of a shape that this tensor is broadcast to.
  int64_t BroadcastStride(int i) const { return i < rank() ? strides.FromBack(i) : 0; }
  int64_t BroadcastSize(int i) const { return i < rank() ? shape.FromBack(i) : 1; }
};

std::ostream& operator<<(std::ostream& stream, const Dims& dims);
std::ostream& operator<<(std::ostream& stream, const Device& device);

// Fails if the count is too large for 64-bit indices.
int64_t ElementCount(const Dims& shape);

// A row-major tensor without data.
Tensor Contiguous(const Dims& shape, DType dtype, Device device);

// Broadcasts the shapes of two tensors, less their last `kept` dimensions.
Dims BroadcastShapes(const Tensor& a, const Tensor& b, int kept = 0);

void RequireArithmeticFloat(const Tensor& tensor);
void RequireSameDType(const Tensor& a, const Tensor& b);
void RequireShape(const Tensor& tensor, const Dims& shape);

}  // namespace calipers

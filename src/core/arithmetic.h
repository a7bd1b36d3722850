// Integer helpers for sizes.
#pragma once

#include <cstdint>

#include "core/error.h"

namespace calipers {

constexpr int64_t CeilDiv(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t count, int64_t unit) { return CeilDiv(count, unit) * unit; }

// Divides `number` by `radix` in place, and returns the remainder. That takes a task's number
// apart.
constexpr int64_t DivideOff(int64_t& number, int64_t radix) {
  const int64_t remainder = number % radix;
  number /= radix;
  return remainder;
}

// Sizes stay below this, so that adding a few of them or rounding them up cannot overflow.
inline constexpr int64_t kMaxSize = int64_t{1} << 60;

inline int64_t CheckedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  Require(!__builtin_mul_overflow(a, b, &product) && product < kMaxSize && product > -kMaxSize,
          Status::kBadShape, "a size of ", a, " x ", b, " is too large");
  return product;
}

}  // namespace calipers

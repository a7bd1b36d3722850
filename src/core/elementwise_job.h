// A checked elementwise operator, as any back end sees it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/tensor.h"

namespace calipers {

enum class Operation : uint8_t {
  kCast,
  kSaturatingCast,
  kDivide,
  kDivideTrunc,
  kDivideFloor,
  kAcos,
  kAcosBackward,
};

struct ElementwiseOperand {
  static constexpr int kByValue = -1;

  DType dtype;
  int place;     // Among the kernel's pointers, or kByValue.
  Dims strides;  // In elements; 0 where it is broadcast.
  alignas(8) std::array<std::byte, 16> value;

  // Whether all indices reach one element.
  bool IsScalar() const {
    return std::ranges::all_of(strides, [](int64_t stride) { return stride == 0; });
  }
};

// Inputs are cast to `result`, or to float32 if that is a 16-bit float. The formula's value is
// rounded to `result`, and then cast to the output's dtype. A cast's `result` is its output's.
struct ElementwiseJob {
  Operation operation;
  DType result;
  Device device;
  Dims shape;  // Not empty, and of rank 2 or more. The output moves least along the first.
  int input_count;
  std::array<ElementwiseOperand, 3> operands;  // The inputs, then the output.

  const ElementwiseOperand& output() const { return operands[input_count]; }
};

// Gives a job its shape and strides: in the output's memory order, with dimensions merged wherever
// every operand allows. `tensors` has one entry for each operand.
void ArrangeDimensions(const Tensor* const* tensors, ElementwiseJob& job);

}  // namespace calipers

// PyTorch's rules for the dtype of a result.
#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace calipers {

struct Operand {
  // In the order of calipers_operand_kind.
  enum class Kind : uint8_t { kTensor, kValue, kNumber };

  const Tensor& tensor;
  Kind kind = Kind::kTensor;

  bool by_value() const { return kind != Kind::kTensor; }
};

// A number yields to a tensor of rank 0, and that to one of higher rank, unless it is of a higher
// kind: bool, integer, float, complex.
DType Promote(const Operand& a, const Operand& b, DType default_float);

// `default_float` in place of bool or an integer.
DType AtLeastFloat(DType dtype, DType default_float);

// An output may be narrower than the result, but not of a lower kind.
void RequireCastable(DType result, const Tensor& out);

// Fails unless the integer or bool at `value` is in the range of the integer dtype `to`.
void RequireInRange(const void* value, DType dtype, DType to);

}  // namespace calipers

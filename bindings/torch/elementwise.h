// The elementwise kernels, shared by our own operators and the aten overrides.
#pragma once

#include "call.h"
#include "plugin.h"

namespace calipers::adapter {

extern Counter div_calls;
extern Counter cast_calls;
extern Counter acos_calls;

// A tensor, or a Python number that one of rank 0 holds.
struct DivOperand {
  const Tensor& tensor;
  bool is_number;
};

// These fill `out`, resized by PyTorch's rules, or make it if it is undefined. If the library
// refuses the arguments they return its status, with nothing written; a failed run throws.
calipers_status TryDiv(DivOperand a, DivOperand b, calipers_rounding rounding, Tensor& out);
calipers_status TryAcos(const Tensor& x, Tensor& out);

// Returns `out`, or a new tensor if that is undefined.
Tensor CastKernel(const Tensor& x, at::ScalarType type, bool saturate, Tensor out);

using DivSignature = Tensor(const Tensor& a, const Tensor& b, int64_t rounding,
                            std::array<bool, 2> numbers);
using CastSignature = Tensor(const Tensor& x, at::ScalarType dtype, bool saturate);
using AcosSignature = Tensor(const Tensor& x);
using AcosBackwardSignature = Tensor(const Tensor& grad, const Tensor& x);

struct ElementwiseOperators {
  c10::TypedOperatorHandle<DivSignature> div;
  c10::TypedOperatorHandle<CastSignature> cast;
  c10::TypedOperatorHandle<AcosSignature> acos;
  c10::TypedOperatorHandle<AcosBackwardSignature> acos_backward;
};

const ElementwiseOperators& Elementwise();

// Makes `out`, fresh from below autograd, the differentiable arc cosine of `x`.
void RecordAcos(const Tensor& x, const Tensor& out);

}  // namespace calipers::adapter

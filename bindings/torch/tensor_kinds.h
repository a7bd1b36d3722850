// Which tensors may be handed to the calipers:: operators.
#pragma once

#include <ATen/core/Tensor.h>

namespace calipers::adapter {

// Whether our operators take this kind of tensor. A subclass with its own dispatch would not know
// them, except the ones that tracing uses, and neither would the ONNX exporter.
bool SuitsOurOperators(const at::Tensor& tensor);

// Whether an operator of our own may stand in for an aten one on this tensor.
inline bool IsReroutable(const at::Tensor& tensor) {
  return (tensor.is_cpu() || tensor.is_cuda()) && SuitsOurOperators(tensor);
}

}  // namespace calipers::adapter

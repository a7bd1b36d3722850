// The strides that stock PyTorch gives the result of an elementwise operator.
#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>

namespace calipers::adapter {

using Inputs = std::initializer_list<const at::Tensor*>;

// Empty if the result is contiguous. `computed` is the dtype that stock would convert inputs to.
at::DimVector ResultStrides(at::IntArrayRef shape, Inputs inputs, at::ScalarType computed);

// A result with the strides of `x` if that is dense, and else in its memory order.
at::Tensor EmptyLike(const at::Tensor& x, at::ScalarType type);

}  // namespace calipers::adapter

// Records an operator for reverse and forward mode. torch::autograd::Function would be shorter, but
// torch.func refuses it, and it has no forward mode.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <array>
#include <functional>
#include <vector>

namespace calipers::adapter {

using Tensors = std::vector<at::Tensor>;
using Wanted = std::vector<bool>;

inline at::Tensor SumOfDefined(const at::Tensor& a, const at::Tensor& b) {
  return a.defined() && b.defined() ? a.add(b) : a.defined() ? a : b;
}

inline at::Tensor OrZeros(const at::Tensor& tangent, const at::Tensor& primal) {
  return tangent.defined() ? tangent : at::zeros_like(primal);
}

// `saved` holds the inputs, then the outputs, as far as Derivatives keeps them. Any gradient or
// tangent may be undefined, which means zero, but not all of them. Rules made of differentiable
// operators give higher orders.
struct Derivatives {
  const char* name;
  // One gradient for each input; only the `wanted` ones need be defined.
  std::function<Tensors(const Tensors& saved, const Tensors& grads, const Wanted& wanted)> backward;
  // One tangent for each output. It runs within Record and is not kept.
  std::function<Tensors(const Tensors& saved, const Tensors& tangents)> forward;
  // All that `backward` captures. Compiled autograd reuses a rule with the same name and options.
  std::array<double, 5> options = {};
  bool saves_inputs = true;
  bool saves_outputs = false;
};

// Whether anything asks for a derivative with respect to one of these, which may be undefined.
template <class... Inputs>
bool NeedsDerivatives(const Inputs&... inputs) {
  const bool records = c10::GradMode::is_enabled();
  return (
      (inputs.defined() && ((records && inputs.requires_grad()) || inputs._fw_grad(0).defined())) ||
      ...);
}

// Makes `outputs`, fresh from BelowAutograd, differentiable functions of `inputs`. Undefined and
// integer outputs are passed over.
void Record(const Tensors& inputs, const Tensors& outputs, const Derivatives& derivatives);

template <class Operator, class... Arguments>
auto BelowAutograd(const Operator& op, Arguments&&... arguments) {
  const at::AutoDispatchBelowADInplaceOrView below;
  return op.call(std::forward<Arguments>(arguments)...);
}

}  // namespace calipers::adapter

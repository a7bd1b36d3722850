// Calls the C API on torch tensors, with PyTorch's threads, streams, allocators and exceptions.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

#include "calipers/calipers.h"
#include "threads.h"

namespace calipers::adapter {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

std::optional<calipers_dtype> DTypeOf(at::ScalarType type);

void Check(calipers_status status);

// A tensor as the C API sees it. An absent or undefined one is null.
class View {
 public:
  const calipers_tensor* get() const { return defined_ ? &view_ : nullptr; }

 protected:
  explicit View(const Tensor& tensor);

  bool defined_;
  calipers_tensor view_;
};

// Gives a copy-on-write tensor memory of its own.
class Output : public View {
 public:
  explicit Output(const Tensor& tensor) : View(tensor) {
    if (defined_) view_.data = tensor.mutable_data_ptr();
  }
};

inline bool IsAligned(const Tensor& tensor) {
  return (reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) & (tensor.itemsize() - 1)) == 0;
}

// Copies a tensor that is not aligned, as torch.frombuffer can make.
class Input : public View {
 public:
  explicit Input(const Tensor& tensor);
  explicit Input(const OptionalTensor& tensor) : Input(tensor.value_or(Tensor())) {}

 private:
  Tensor copy_;
};

// A result, contiguous unless strides are given.
Tensor Empty(at::IntArrayRef shape, at::ScalarType type, at::Device device,
             at::IntArrayRef strides = {});

// Contiguous, with the dtype and device of `like`.
inline Tensor Empty(at::IntArrayRef shape, const Tensor& like) {
  return Empty(shape, like.scalar_type(), like.device());
}

inline at::IntArrayRef ShapeOf(const calipers_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

// On a GPU, on PyTorch's current stream.
void RunPlan(const calipers_plan* plan, at::Device device);

// Runs and destroys a plan.
void RunOnce(calipers_plan* plan, at::Device device);

template <class Planner, class... Arguments>
void RunWith(const calipers_context& context, at::Device device, Planner planner,
             Arguments... arguments) {
  calipers_plan* plan = nullptr;
  Check(planner(&context, arguments..., &plan));
  RunOnce(plan, device);
}

template <class Planner, class... Arguments>
void Run(at::Device device, Planner planner, Arguments... arguments) {
  RunWith(TorchThreads(), device, planner, arguments...);
}

// Calls an operator through the dispatcher. `Signature` is a function declared with its C++ types.
template <class Signature>
c10::TypedOperatorHandle<Signature> FindOperator(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload).typed<Signature>();
}

}  // namespace calipers::adapter

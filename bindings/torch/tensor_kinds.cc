#include "tensor_kinds.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/functorch/BatchedTensorImpl.h>

#include "calipers/calipers.h"
#include "python_calls.h"

namespace calipers::adapter {
namespace {

// The wrappers of torch.func hide the class of what they hold.
bool HasSuitableClass(const at::Tensor& tensor) {
  using c10::DispatchKey;
  // It has no class of its own, and would reach Python as a number.
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return true;
  const c10::DispatchKeySet keys = tensor.key_set();
  if (keys.has(DispatchKey::Python)) return IsTracedForPyTorch(tensor);
  if (keys.has(DispatchKey::FuncTorchGradWrapper))
    return HasSuitableClass(InsideGradWrapper(tensor));
  if (keys.has(DispatchKey::FuncTorchBatched)) {
    return HasSuitableClass(at::functorch::maybeGetBatchedImpl(tensor)->value());
  }
  if (keys.has(DispatchKey::Functionalize)) {
    return HasSuitableClass(
        at::functionalization::impl::unsafeGetFunctionalWrapper(tensor)->value());
  }
  return true;
}

}  // namespace

bool SuitsOurOperators(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() &&
         tensor.dim() <= CALIPERS_MAX_RANK && HasSuitableClass(tensor);
}

}  // namespace calipers::adapter

#include "tensor_kinds.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <torch/csrc/utils/pybind.h>

#include "calipers/calipers.h"

namespace calipers::adapter {
namespace {

// This goes through Python because the wrapper's C++ header needs one that PyTorch does not ship.
at::Tensor InsideGradWrapper(const at::Tensor& tensor) {
  const py::gil_scoped_acquire acquired;
  return py::module_::import("torch._C._functorch")
      .attr("get_unwrapped")(tensor)
      .cast<at::Tensor>();
}

// Whether this instance of a subclass stands in for a plain tensor in a trace, which is not one
// for ONNX.
bool IsTracedForPyTorch(const at::Tensor& tensor) {
  const py::gil_scoped_acquire acquired;
  const py::object instance = py::cast(tensor);
  const py::module_ subclasses = py::module_::import("torch._subclasses.functional_tensor");
  if (!py::isinstance(instance, subclasses.attr("FunctionalTensor")) &&
      !py::isinstance(instance, py::module_::import("torch._subclasses").attr("FakeTensor"))) {
    return false;
  }
  return !py::module_::import("torch.onnx").attr("is_in_onnx_export")().cast<bool>();
}

// The wrappers of torch.func hide the class of what they hold.
bool HasSuitableClass(const at::Tensor& tensor) {
  using c10::DispatchKey;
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

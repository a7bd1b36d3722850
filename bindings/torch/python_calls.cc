#include "python_calls.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace calipers::adapter {
namespace {

// This goes straight to the kernel, so no mode, subclass or transform sees the call.
c10::Stack CallPython(const char* name, c10::Stack stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxedForDispatchKey(
      c10::DispatchKey::CPU, stack);
  return stack;
}

}  // namespace

void RaisePendingException() { CallPython("calipers::_raise_pending_exception", {}); }

at::Tensor InsideGradWrapper(const at::Tensor& tensor) {
  return CallPython("calipers::_inside_grad_wrapper", {tensor}).front().toTensor();
}

bool IsTracedForPyTorch(const at::Tensor& tensor) {
  return CallPython("calipers::_is_traced_for_pytorch", {tensor}).front().toBool();
}

}  // namespace calipers::adapter

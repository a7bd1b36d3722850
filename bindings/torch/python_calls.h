// What the adapter asks of Python. These are operators, which adapter_calls.py implements. So the
// adapter uses nothing of CPython, and one build of it serves every version.
#pragma once

#include <ATen/core/Tensor.h>

namespace calipers::adapter {

// Throws what a signal handler or a progress listener raised during a run on this thread.
void RaisePendingException();

// The wrapper's C++ header needs one that PyTorch does not ship.
at::Tensor InsideGradWrapper(const at::Tensor& tensor);

// Whether this instance of a subclass stands in for a plain tensor in a trace, which is not one
// for ONNX.
bool IsTracedForPyTorch(const at::Tensor& tensor);

}  // namespace calipers::adapter

// The schema and kernel that build an index tensor. search.h says why the operator is private.

#include "distance.h"

namespace calipers::adapter {
namespace {

Counter index_calls("index");

Tensor IndexKernel(const Tensor& y, int64_t metric, double p) {
  const Input points(y);
  calipers_tensor result;
  Check(calipers_infer_index(points.get(), MetricOf(metric, p), &result));
  // PyTorch's allocator aligns to 64 bytes, as the library prefers.
  Tensor index = Empty(ShapeOf(result), at::kLong, y.device());
  Run(y.device(), calipers_plan_index, points.get(), MetricOf(metric, p), Output(index).get());
  index_calls.Served();
  return index;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def("_index(Tensor y, int metric, float p) -> Tensor");
  library.impl("_index", c10::DispatchKey::CPU, IndexKernel);
  library.impl("_index", c10::DispatchKey::CUDA, IndexKernel);
  library.impl("_index", c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

}  // namespace calipers::adapter

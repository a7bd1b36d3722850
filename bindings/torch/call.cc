#include "call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>

#include "core/system.h"
#include "python_calls.h"

namespace calipers::adapter {
namespace {

constexpr uintptr_t kHugePage = uintptr_t{2} << 20;

// Faulting in a fresh output page by page takes longer than computing short rows. NumPy asks for
// huge pages from the same size on.
void AdviseHugePages(void* data, size_t bytes) {
  if (bytes < 2 * kHugePage) return;
  if (std::align(kHugePage, kHugePage, data, bytes)) {
    system::AdviseHugePages(data, bytes / kHugePage * kHugePage);
  }
}

}  // namespace

std::optional<calipers_dtype> DTypeOf(at::ScalarType type) {
  switch (type) {
      // clang-format off
    case at::kBool: return CALIPERS_BOOL;
    case at::kChar: return CALIPERS_INT8;
    case at::kShort: return CALIPERS_INT16;
    case at::kInt: return CALIPERS_INT32;
    case at::kLong: return CALIPERS_INT64;
    case at::kByte: return CALIPERS_UINT8;
    case at::kUInt16: return CALIPERS_UINT16;
    case at::kUInt32: return CALIPERS_UINT32;
    case at::kUInt64: return CALIPERS_UINT64;
    case at::kHalf: return CALIPERS_FLOAT16;
    case at::kBFloat16: return CALIPERS_BFLOAT16;
    case at::kFloat: return CALIPERS_FLOAT32;
    case at::kDouble: return CALIPERS_FLOAT64;
    case at::kComplexFloat: return CALIPERS_COMPLEX64;
    case at::kComplexDouble: return CALIPERS_COMPLEX128;
    case at::kFloat8_e4m3fn: return CALIPERS_FLOAT8_E4M3FN;
    case at::kFloat8_e5m2: return CALIPERS_FLOAT8_E5M2;
    case at::kFloat8_e4m3fnuz: return CALIPERS_FLOAT8_E4M3FNUZ;
    case at::kFloat8_e5m2fnuz: return CALIPERS_FLOAT8_E5M2FNUZ;
    default: return std::nullopt;
      // clang-format on
  }
}

void Check(calipers_status status) {
  if (status == CALIPERS_OK) return;
  if (status == CALIPERS_INTERRUPTED) RaisePendingException();
  TORCH_CHECK_NOT_IMPLEMENTED(status != CALIPERS_BAD_DTYPE, calipers_last_error());
  // Programs look for this word in stock's message.
  TORCH_CHECK(status != CALIPERS_DIVISION_BY_ZERO, "ZeroDivisionError: ", calipers_last_error());
  TORCH_CHECK(false, calipers_last_error());
}

View::View(const Tensor& tensor) : defined_(tensor.defined()) {
  if (!defined_) return;
  const std::optional<calipers_dtype> dtype = DTypeOf(tensor.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(dtype, "calipers does not support the dtype ", tensor.scalar_type());
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.is_cpu() || tensor.is_cuda(), "calipers has no back end for ",
                              tensor.device());
  view_.data = const_cast<void*>(tensor.const_data_ptr());
  view_.dtype = *dtype;
  view_.device = {CALIPERS_CPU, 0};
  if (tensor.is_cuda()) view_.device = {CALIPERS_CUDA, tensor.get_device()};
  view_.rank = static_cast<int32_t>(tensor.dim());  // The library refuses one that does not fit.
  const int32_t rank = std::min(view_.rank, CALIPERS_MAX_RANK);
  std::copy_n(tensor.sizes().data(), rank, view_.shape);
  std::copy_n(tensor.strides().data(), rank, view_.strides);
}

Input::Input(const Tensor& tensor) : View(tensor) {
  if (!defined_ || IsAligned(tensor)) return;
  copy_ = tensor.clone();
  view_ = *Output(copy_).get();
}

Tensor Empty(at::IntArrayRef shape, at::ScalarType type, at::Device device,
             at::IntArrayRef strides) {
  if (!device.is_cpu()) {
    const at::TensorOptions options = at::device(device).dtype(type);
    return strides.empty() ? at::empty(shape, options) : at::empty_strided(shape, strides, options);
  }
  Tensor tensor = strides.empty() ? at::detail::empty_cpu(shape, type)
                                  : at::detail::empty_strided_cpu(shape, strides, type);
  AdviseHugePages(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor;
}

void RunPlan(const calipers_plan* plan, at::Device device) {
  const size_t bytes = calipers_plan_workspace_size(plan);
  if (device.is_cpu()) {
    at::DataPtr workspace;
    if (bytes > 0) workspace = c10::GetCPUAllocator()->allocate(bytes);
    AdviseHugePages(workspace.get(), bytes);
    return Check(calipers_run(plan, workspace.get(), bytes, nullptr));
  }
  const c10::DeviceGuard guard(device);
  const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device);
  // The allocator hands this out again only to later work on the same stream.
  const Tensor workspace =
      bytes > 0 ? Empty({static_cast<int64_t>(bytes)}, at::kByte, device) : Tensor();
  Check(calipers_run(plan, bytes > 0 ? workspace.mutable_data_ptr() : nullptr, bytes,
                     stream.native_handle()));
}

void RunOnce(calipers_plan* plan, at::Device device) {
  const std::unique_ptr<calipers_plan, void (*)(calipers_plan*)> owner(plan, calipers_plan_destroy);
  RunPlan(plan, device);
}

}  // namespace calipers::adapter

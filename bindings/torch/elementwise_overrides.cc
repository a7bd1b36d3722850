// Sends unchanged division, Tensor.to and acos to our kernels.
//
// Only the kernels of dense tensors are replaced, so sparse and quantised ones never come here.
// Arguments that the library refuses go to stock too, which raises its own error for them.

#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/acos_cpu_dispatch.h>
#include <ATen/ops/acos_ops.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/div_ops.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/floor_divide_cpu_dispatch.h>
#include <ATen/ops/floor_divide_ops.h>
#include <ATen/record_function.h>

#include "autograd.h"
#include "elementwise.h"

namespace calipers::adapter {
namespace {

using c10::DispatchKey;
using Mode = std::optional<std::string_view>;

template <DispatchKey kDevice>
void InstallDiv(torch::Library& aten);
template <DispatchKey kDevice>
void InstallCast(torch::Library& aten);
template <DispatchKey kDevice>
void InstallAcos(torch::Library& aten);

Reroutable div_feature("div", InstallDiv<DispatchKey::CPU>, InstallDiv<DispatchKey::CUDA>);
Reroutable cast_feature("cast", InstallCast<DispatchKey::CPU>, InstallCast<DispatchKey::CUDA>);
Reroutable acos_feature("acos", InstallAcos<DispatchKey::CPU>, InstallAcos<DispatchKey::CUDA>);

// Flattened, as an optional that is returned through memory stalls a tiny call.
[[gnu::flatten]] bool IsSupported(at::ScalarType type) { return DTypeOf(type).has_value(); }

// Whether its memory is all there is to it: no lazy sign or conjugate, no names.
bool IsPlain(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kPlain(
      {DispatchKey::CPU, DispatchKey::AutogradCPU, DispatchKey::AutocastCPU, DispatchKey::CUDA,
       DispatchKey::AutogradCUDA, DispatchKey::AutocastCUDA, DispatchKey::ADInplaceOrView});
  return (tensor.key_set() | kPlain) == kPlain && tensor.dim() <= CALIPERS_MAX_RANK &&
         IsSupported(tensor.scalar_type());
}

constexpr const char* kNotPlain =
    "a tensor is a lazy view, or has over 16 dimensions or a dtype that calipers lacks";

bool IsPlainOutput(const Tensor& out) { return !out.defined() || IsPlain(out); }

// ---- Division ----

DivOperand OperandOf(const Tensor& tensor) {
  return {tensor, tensor.unsafeGetTensorImpl()->is_wrapped_number()};
}

// A 16-bit float over a complex scalar may be of a dtype that only PyTorch has. For bfloat16 that
// depends on its version.
bool MakesComplexHalf(const Tensor& a, const Tensor& b) {
  return b.is_complex() && a.is_floating_point() && a.itemsize() == 2 && b.dim() == 0 &&
         (a.dim() > 0 || OperandOf(b).is_number) &&
         !IsSupported(c10::toComplexType(a.scalar_type()));
}

bool ServeDiv(const Tensor& a, const Tensor& b, Mode mode, Tensor& out) {
  if (!div_feature.enabled(a.is_cuda() || b.is_cuda() || out.is_cuda())) return false;
  const calipers_rounding rounding = !mode             ? CALIPERS_ROUND_NONE
                                     : mode == "floor" ? CALIPERS_ROUND_FLOOR
                                                       : CALIPERS_ROUND_TRUNC;
  if (!div_calls.Admit(rounding != CALIPERS_ROUND_TRUNC || mode == "trunc",
                       "the rounding mode is unknown", a, b) ||
      !div_calls.Admit(IsPlain(a) && IsPlain(b) && IsPlainOutput(out), kNotPlain, a, b) ||
      !div_calls.Admit(!MakesComplexHalf(a, b) && !MakesComplexHalf(b, a),
                       "the result is complex32", a, b)) {
    return false;
  }
  RECORD_FUNCTION("calipers::div", std::vector<c10::IValue>({a, b}));
  const calipers_status status = TryDiv(OperandOf(a), OperandOf(b), rounding, out);
  if (status == CALIPERS_OVERFLOW) Check(status);  // Stock would wrap the scalar.
  return div_calls.AdmitPlanned(status, a, b);
}

// Replaces the three forms of one division. `Modes` is Mode if they take one, and else nothing.
template <bool kFloors, class Fresh, class InPlace, class Into, class... Modes>
void ReplaceDivision(torch::Library& aten) {
  static constexpr auto kServe = [](const Tensor& a, const Tensor& b, Tensor& out, Modes... mode) {
    return ServeDiv(a, b, kFloors ? Mode("floor") : Mode(mode...), out);
  };
  Fresh::Replace(aten, [](const Tensor& a, const Tensor& b, Modes... mode) {
    Tensor out;
    if (kServe(a, b, out, mode...)) return out;
    return Fresh::Stock(a, b, mode...);
  });
  InPlace::Replace(aten, [](Tensor& a, const Tensor& b, Modes... mode) -> Tensor& {
    if (!kServe(a, b, a, mode...)) InPlace::Stock(a, b, mode...);
    return a;
  });
  Into::Replace(aten, [](const Tensor& a, const Tensor& b, Modes... mode, Tensor& out) -> Tensor& {
    if (!kServe(a, b, out, mode...)) Into::Stock(a, b, mode..., out);
    return out;
  });
}

template <DispatchKey kDevice>
void InstallDiv(torch::Library& aten) {
  namespace ops = at::_ops;
  ReplaceDivision<false, DeviceKernel<kDevice, ops::div_Tensor, at::cpu::div>,
                  DeviceKernel<kDevice, ops::div__Tensor, at::cpu::div_>,
                  DeviceKernel<kDevice, ops::div_out, at::cpu::div_outf>>(aten);
  ReplaceDivision<false, DeviceKernel<kDevice, ops::div_Tensor_mode, at::cpu::div>,
                  DeviceKernel<kDevice, ops::div__Tensor_mode, at::cpu::div_>,
                  DeviceKernel<kDevice, ops::div_out_mode, at::cpu::div_outf>, Mode>(aten);
  ReplaceDivision<true, DeviceKernel<kDevice, ops::floor_divide, at::cpu::floor_divide>,
                  DeviceKernel<kDevice, ops::floor_divide__Tensor, at::cpu::floor_divide_>,
                  DeviceKernel<kDevice, ops::floor_divide_out, at::cpu::floor_divide_outf>>(aten);
}

// ---- Casts ----

// Older releases overflow to NaN in e4m3fn, and keep doing so.
bool CastsAsStock(at::ScalarType type) {
  static const bool saturates = !c10::Float8_e4m3fn(1e6F).isnan();
  return saturates || type != at::kFloat8_e4m3fn;
}

// A GPU without an index is the current one, which need not be the tensor's.
bool IsOn(const Tensor& x, at::Device device) {
  return x.is_cpu() ? device.is_cpu() : device == x.device();
}

Tensor ToCopyOverride(const Tensor& x, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> layout, std::optional<at::Device> device,
                      std::optional<bool> pin_memory, bool non_blocking,
                      std::optional<at::MemoryFormat> format) {
  const at::ScalarType type = dtype.value_or(x.scalar_type());
  if (!cast_feature.enabled(x.is_cuda()) ||
      !cast_calls.Admit(type != x.scalar_type(), "the dtype stays the same", x) ||
      !cast_calls.Admit((!device || IsOn(x, *device)) &&
                            layout.value_or(at::kStrided) == at::kStrided &&
                            !pin_memory.value_or(false),
                        "the copy goes to another device or layout, or to pinned memory", x) ||
      !cast_calls.Admit(IsPlain(x) && IsSupported(type), kNotPlain, x) ||
      !cast_calls.Admit(CastsAsStock(type), "this torch overflows e4m3fn to NaN", x)) {
    return at::native::_to_copy(x, dtype, layout, device, pin_memory, non_blocking, format);
  }
  if (x.is_complex() && !c10::isComplexType(type) && type != at::kBool) {
    TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
  }
  RECORD_FUNCTION("calipers::cast", std::vector<c10::IValue>({x}));
  const bool preserves = !format || format == at::MemoryFormat::Preserve;
  return CastKernel(x, type, false,
                    preserves ? Tensor() : at::empty(x.sizes(), x.options().dtype(type), format));
}

template <DispatchKey kDevice>
void InstallCast(torch::Library& aten) {
  aten.impl("_to_copy", kDevice, TORCH_FN(ToCopyOverride));
}

// ---- Arc cosine ----

bool ServeAcos(const Tensor& x, Tensor& out) {
  if (!acos_feature.enabled(x.is_cuda() || out.is_cuda()) ||
      !acos_calls.Admit(IsPlain(x) && IsPlainOutput(out), kNotPlain, x) ||
      !acos_calls.Admit(!x.is_complex(), "it is complex", x)) {
    return false;
  }
  RECORD_FUNCTION("calipers::acos", std::vector<c10::IValue>({x}));
  return acos_calls.AdmitPlanned(TryAcos(x, out), x);
}

// Stock's gradient is a formula of other operators, which cancels near +-1.
template <DispatchKey kAutograd>
Tensor AcosAutogradOverride(c10::DispatchKeySet keys, const Tensor& x) {
  const bool records = NeedsDerivatives(x);
  if (records && !(acos_feature.enabled(x.is_cuda()) && x.is_floating_point() && IsReroutable(x))) {
    return StockKernelOf<at::_ops::acos, kAutograd>()(keys, x);
  }
  Tensor out;
  {
    const at::AutoDispatchBelowADInplaceOrView below;
    out = at::_ops::acos::redispatch(keys & c10::after_autograd_keyset, x);
  }
  if (records) RecordAcos(x, out);
  return out;
}

template <DispatchKey kDevice>
void InstallAcos(torch::Library& aten) {
  using Fresh = DeviceKernel<kDevice, at::_ops::acos, at::cpu::acos>;
  using InPlace = DeviceKernel<kDevice, at::_ops::acos_, at::cpu::acos_>;
  using Into = DeviceKernel<kDevice, at::_ops::acos_out, at::cpu::acos_outf>;
  constexpr DispatchKey kAutograd = AutogradKeyOf(kDevice);
  StockKernelOf<at::_ops::acos, kAutograd>();
  aten.impl("acos", kAutograd, TORCH_FN(AcosAutogradOverride<kAutograd>));
  Fresh::Replace(aten, [](const Tensor& x) {
    Tensor out;
    return ServeAcos(x, out) ? out : Fresh::Stock(x);
  });
  InPlace::Replace(aten, [](Tensor& x) -> Tensor& {
    if (!ServeAcos(x, x)) InPlace::Stock(x);
    return x;
  });
  Into::Replace(aten, [](const Tensor& x, Tensor& out) -> Tensor& {
    if (!ServeAcos(x, out)) Into::Stock(x, out);
    return out;
  });
}

}  // namespace
}  // namespace calipers::adapter

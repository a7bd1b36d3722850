// Sends unchanged division, Tensor.to and acos to our kernels.
//
// Only CPU kernels are replaced, so sparse, quantised and device tensors never come here. Arguments
// that the library refuses go to stock too, which raises its own error for them.

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/acos_cpu_dispatch.h>
#include <ATen/ops/acos_ops.h>
#include <ATen/ops/div_cpu_dispatch.h>
#include <ATen/ops/floor_divide_cpu_dispatch.h>
#include <ATen/record_function.h>

#include "autograd.h"
#include "elementwise.h"

namespace calipers::adapter {
namespace {

using c10::DispatchKey;
using Mode = std::optional<std::string_view>;

void InstallDiv(torch::Library& aten);
void InstallCast(torch::Library& aten);
void InstallAcos(torch::Library& aten);

Feature div_feature("div", InstallDiv);
Feature cast_feature("cast", InstallCast);
Feature acos_feature("acos", InstallAcos);

// Flattened, as an optional that is returned through memory stalls a tiny call.
[[gnu::flatten]] bool IsSupported(at::ScalarType type) { return DTypeOf(type).has_value(); }

// Whether its memory is all there is to it: no lazy sign or conjugate, no names.
bool IsPlain(const Tensor& tensor) {
  constexpr c10::DispatchKeySet kPlain({DispatchKey::CPU, DispatchKey::AutogradCPU,
                                        DispatchKey::AutocastCPU, DispatchKey::ADInplaceOrView});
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
  if (!div_feature.enabled()) return false;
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

template <class Stock>
Tensor Quotient(const Tensor& a, const Tensor& b, Mode mode, const Stock& stock) {
  Tensor out;
  if (ServeDiv(a, b, mode, out)) return out;
  return stock();
}

void InstallDiv(torch::Library& aten) {
  const auto replace = [&](const char* name, auto kernel) {
    aten.impl(name, DispatchKey::CPU, kernel);
  };
  replace("div.Tensor", [](const Tensor& a, const Tensor& b) {
    return Quotient(a, b, {}, [&] { return at::cpu::div(a, b); });
  });
  replace("div.Tensor_mode", [](const Tensor& a, const Tensor& b, Mode mode) {
    return Quotient(a, b, mode, [&] { return at::cpu::div(a, b, mode); });
  });
  replace("floor_divide", [](const Tensor& a, const Tensor& b) {
    return Quotient(a, b, "floor", [&] { return at::cpu::floor_divide(a, b); });
  });
  replace("div_.Tensor", [](Tensor& a, const Tensor& b) -> Tensor& {
    return ServeDiv(a, b, {}, a) ? a : at::cpu::div_(a, b);
  });
  replace("div_.Tensor_mode", [](Tensor& a, const Tensor& b, Mode mode) -> Tensor& {
    return ServeDiv(a, b, mode, a) ? a : at::cpu::div_(a, b, mode);
  });
  replace("floor_divide_.Tensor", [](Tensor& a, const Tensor& b) -> Tensor& {
    return ServeDiv(a, b, "floor", a) ? a : at::cpu::floor_divide_(a, b);
  });
  replace("div.out", [](const Tensor& a, const Tensor& b, Tensor& out) -> Tensor& {
    return ServeDiv(a, b, {}, out) ? out : at::cpu::div_outf(a, b, out);
  });
  replace("div.out_mode", [](const Tensor& a, const Tensor& b, Mode mode, Tensor& out) -> Tensor& {
    return ServeDiv(a, b, mode, out) ? out : at::cpu::div_outf(a, b, mode, out);
  });
  replace("floor_divide.out", [](const Tensor& a, const Tensor& b, Tensor& out) -> Tensor& {
    return ServeDiv(a, b, "floor", out) ? out : at::cpu::floor_divide_outf(a, b, out);
  });
}

// ---- Casts ----

// Older releases overflow to NaN in e4m3fn, and keep doing so.
bool CastsAsStock(at::ScalarType type) {
  static const bool saturates = !c10::Float8_e4m3fn(1e6F).isnan();
  return saturates || type != at::kFloat8_e4m3fn;
}

Tensor ToCopyOverride(const Tensor& x, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> layout, std::optional<at::Device> device,
                      std::optional<bool> pin_memory, bool non_blocking,
                      std::optional<at::MemoryFormat> format) {
  const at::ScalarType type = dtype.value_or(x.scalar_type());
  if (!cast_feature.enabled() ||
      !cast_calls.Admit(type != x.scalar_type(), "the dtype stays the same", x) ||
      !cast_calls.Admit((!device || device->is_cpu()) &&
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
  return CastKernel(
      x, type, false,
      preserves ? Tensor() : Tensor(at::detail::empty_cpu(x.sizes(), type, false, format)));
}

void InstallCast(torch::Library& aten) {
  aten.impl("_to_copy", DispatchKey::CPU, TORCH_FN(ToCopyOverride));
}

// ---- Arc cosine ----

bool ServeAcos(const Tensor& x, Tensor& out) {
  if (!acos_feature.enabled() ||
      !acos_calls.Admit(IsPlain(x) && IsPlainOutput(out), kNotPlain, x) ||
      !acos_calls.Admit(!x.is_complex(), "it is complex", x)) {
    return false;
  }
  RECORD_FUNCTION("calipers::acos", std::vector<c10::IValue>({x}));
  return acos_calls.AdmitPlanned(TryAcos(x, out), x);
}

const StockKernel& StockAcosAutograd() {
  static const StockKernel kernel("aten::acos", "", DispatchKey::AutogradCPU);
  return kernel;
}

// Stock's gradient is a formula of other operators, which cancels near +-1.
Tensor AcosAutogradOverride(c10::DispatchKeySet keys, const Tensor& x) {
  const bool records = NeedsDerivatives(x);
  if (records && !(acos_feature.enabled() && x.is_floating_point() && IsReroutable(x))) {
    return StockAcosAutograd()(keys, x);
  }
  Tensor out;
  {
    const at::AutoDispatchBelowADInplaceOrView below;
    out = at::_ops::acos::redispatch(keys & c10::after_autograd_keyset, x);
  }
  if (records) RecordAcos(x, out);
  return out;
}

void InstallAcos(torch::Library& aten) {
  StockAcosAutograd();
  aten.impl("acos", DispatchKey::AutogradCPU, TORCH_FN(AcosAutogradOverride));
  aten.impl("acos", DispatchKey::CPU, [](const Tensor& x) {
    Tensor out;
    return ServeAcos(x, out) ? out : at::cpu::acos(x);
  });
  aten.impl("acos_", DispatchKey::CPU,
            [](Tensor& x) -> Tensor& { return ServeAcos(x, x) ? x : at::cpu::acos_(x); });
  aten.impl("acos.out", DispatchKey::CPU, [](const Tensor& x, Tensor& out) -> Tensor& {
    return ServeAcos(x, out) ? out : at::cpu::acos_outf(x, out);
  });
}

}  // namespace
}  // namespace calipers::adapter

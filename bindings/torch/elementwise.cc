// The schemas and kernels of the elementwise operators.

#include "elementwise.h"

#include <ATen/native/Resize.h>
#include <c10/core/DefaultDtype.h>

#include "plan_cache.h"

namespace calipers::adapter {

Counter div_calls("div");
Counter cast_calls("cast");
Counter acos_calls("acos");

const ElementwiseOperators& Elementwise() {
  static const ElementwiseOperators operators = {
      FindOperator<DivSignature>("calipers::div"), FindOperator<CastSignature>("calipers::cast"),
      FindOperator<AcosSignature>("calipers::acos"),
      FindOperator<AcosBackwardSignature>("calipers::acos_backward")};
  return operators;
}

namespace {

Counter acos_backward_calls("acos_backward");

calipers_dtype DefaultFloat() {
  return DTypeOf(c10::get_default_dtype_as_scalartype()).value_or(CALIPERS_FLOAT32);
}

at::ScalarType ScalarTypeOf(calipers_dtype dtype) {
  static const auto types = [] {
    std::array<at::ScalarType, CALIPERS_FLOAT8_E5M2FNUZ + 1> inverse{};
    for (int code = 0; code < static_cast<int>(at::ScalarType::NumOptions); ++code) {
      const auto type = static_cast<at::ScalarType>(code);
      if (const auto ours = DTypeOf(type)) inverse[*ours] = type;
    }
    return inverse;
  }();
  return types[dtype];
}

// An output that planning will refuse is left alone, and so is one that shares an input's storage,
// which resizing could move.
void ResizeOutput(at::IntArrayRef shape, at::ScalarType type, Inputs inputs, const Tensor& out) {
  if (out.sizes() == shape || !c10::canCast(type, out.scalar_type())) return;
  if (std::ranges::any_of(inputs, [&](const Tensor* input) { return out.is_alias_of(*input); })) {
    return;
  }
  at::native::resize_output(out, shape);
  const at::DimVector strides = ResultStrides(shape, inputs, type);
  if (!strides.empty()) out.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides);
}

void PrepareOutput(const calipers_tensor& result, Inputs inputs, Tensor& out) {
  const at::IntArrayRef shape = ShapeOf(result);
  const at::ScalarType type = ScalarTypeOf(result.dtype);
  if (out.defined()) return ResizeOutput(shape, type, inputs, out);
  const at::Device device =
      result.device.type == CALIPERS_CPU
          ? at::Device(at::kCPU)
          : at::Device(at::kCUDA, static_cast<at::DeviceIndex>(result.device.index));
  out = Empty(shape, type, device, ResultStrides(shape, inputs, type));
}

// As in stock, a CPU tensor of rank 0 may join tensors on a GPU.
calipers_operand_kind KindOf(DivOperand operand, bool on_gpu) {
  if (operand.is_number) return CALIPERS_NUMBER;
  return on_gpu && operand.tensor.is_cpu() && operand.tensor.dim() == 0 ? CALIPERS_VALUE
                                                                        : CALIPERS_TENSOR;
}

// The kernels behind our own operators, whose `out` may be undefined.

void Written(const Tensor& out) { out.unsafeGetTensorImpl()->bump_version(); }

Tensor DivKernel(const Tensor& a, const Tensor& b, int64_t rounding, std::array<bool, 2> numbers,
                 Tensor out) {
  Check(TryDiv({a, numbers[0]}, {b, numbers[1]}, static_cast<calipers_rounding>(rounding), out));
  return out;
}

Tensor AcosKernel(const Tensor& x, Tensor out) {
  Check(TryAcos(x, out));
  return out;
}

Tensor AcosBackwardKernel(const Tensor& grad, const Tensor& x, Tensor out) {
  Check(RunCached({acos_backward_calls}, {&grad, &x}, out, [&](InputViews views, auto plan) {
    calipers_tensor result;
    Check(calipers_infer_acos_backward(views.first, views.second, &result));
    PrepareOutput(result, {&grad, &x}, out);
    const calipers_context context = ElementwiseThreads(out);
    return calipers_plan_acos_backward(&context, views.first, views.second, Output(out).get(),
                                       plan);
  }));
  return out;
}

}  // namespace

calipers_status TryDiv(DivOperand a, DivOperand b, calipers_rounding rounding, Tensor& out) {
  const calipers_dtype default_float = DefaultFloat();
  const Inputs inputs = {&a.tensor, &b.tensor};
  const bool on_gpu = !a.tensor.is_cpu() || !b.tensor.is_cpu() || (out.defined() && !out.is_cpu());
  const calipers_operand_kind a_kind = KindOf(a, on_gpu);
  const calipers_operand_kind b_kind = KindOf(b, on_gpu);
  const auto make = [&](InputViews views, auto plan) {
    const calipers_operand first = {views.first, a_kind};
    const calipers_operand second = {views.second, b_kind};
    calipers_tensor result;
    const calipers_status status =
        calipers_infer_div(first, second, rounding, default_float, &result);
    if (status != CALIPERS_OK) return status;
    PrepareOutput(result, inputs, out);
    const calipers_context context = ElementwiseThreads(out);
    return calipers_plan_div(&context, first, second, rounding, default_float, Output(out).get(),
                             plan);
  };
  return RunCached({div_calls, rounding, default_float, {a_kind, b_kind}}, inputs, out, make);
}

calipers_status TryAcos(const Tensor& x, Tensor& out) {
  const calipers_dtype default_float = DefaultFloat();
  const auto make = [&](InputViews views, auto plan) {
    calipers_tensor result;
    const calipers_status status = calipers_infer_acos(views.first, default_float, &result);
    if (status != CALIPERS_OK) return status;
    PrepareOutput(result, {&x}, out);
    const calipers_context context = AcosThreads(out);
    return calipers_plan_acos(&context, views.first, default_float, Output(out).get(), plan);
  };
  return RunCached({acos_calls, 0, default_float}, {&x}, out, make);
}

Tensor CastKernel(const Tensor& x, at::ScalarType type, bool saturate, Tensor out) {
  const auto make = [&](InputViews views, auto plan) {
    if (!out.defined()) out = EmptyLike(x, type);
    ResizeOutput(x.sizes(), type, {&x}, out);
    const calipers_context context = ElementwiseThreads(out);
    return calipers_plan_cast(&context, views.first, saturate, Output(out).get(), plan);
  };
  Check(RunCached({cast_calls, saturate, static_cast<int>(type)}, {&x}, out, make));
  return out;
}

static void RegisterElementwiseKernels(torch::Library& library) {
  using Numbers = std::array<bool, 2>;
  library.impl("div", [](const Tensor& a, const Tensor& b, int64_t rounding, Numbers numbers) {
    return DivKernel(a, b, rounding, numbers, {});
  });
  library.impl("div_into",
               [](const Tensor& a, const Tensor& b, int64_t rounding, Numbers numbers,
                  const Tensor& out) { Written(DivKernel(a, b, rounding, numbers, out)); });
  library.impl("cast", [](const Tensor& x, at::ScalarType dtype, bool saturate) {
    return CastKernel(x, dtype, saturate, {});
  });
  library.impl("cast_into", [](const Tensor& x, bool saturate, const Tensor& out) {
    Written(CastKernel(x, out.scalar_type(), saturate, out));
  });
  library.impl("acos", [](const Tensor& x) { return AcosKernel(x, {}); });
  library.impl("acos_into",
               [](const Tensor& x, const Tensor& out) { Written(AcosKernel(x, out)); });
  library.impl("acos_backward",
               [](const Tensor& grad, const Tensor& x) { return AcosBackwardKernel(grad, x, {}); });
  library.impl("acos_backward_into", [](const Tensor& grad, const Tensor& x, const Tensor& out) {
    Written(AcosBackwardKernel(grad, x, out));
  });
}

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::vector tags = {at::Tag::pt2_compliant_tag};
  for (const char* schema : {
           "div(Tensor a, Tensor b, int rounding, bool[2] numbers) -> Tensor",
           "div_into(Tensor a, Tensor b, int rounding, bool[2] numbers, Tensor(a!) out) -> ()",
           "cast(Tensor x, ScalarType dtype, bool saturate) -> Tensor",
           "cast_into(Tensor x, bool saturate, Tensor(a!) out) -> ()",
           "acos(Tensor x) -> Tensor",
           "acos_into(Tensor x, Tensor(a!) out) -> ()",
           "acos_backward(Tensor grad, Tensor x) -> Tensor",
           "acos_backward_into(Tensor grad, Tensor x, Tensor(a!) out) -> ()",
       }) {
    library.def(schema, tags);
  }
}

TORCH_LIBRARY_IMPL(calipers, CPU, library) { RegisterElementwiseKernels(library); }
TORCH_LIBRARY_IMPL(calipers, CUDA, library) { RegisterElementwiseKernels(library); }

}  // namespace calipers::adapter

// The schemas and kernels of kernel sums and logsumexp.

#include "reduction.h"

namespace calipers::adapter {

const ReductionOperators& Reductions() {
  static const ReductionOperators operators = {
      FindOperator<ReduceSignature>("calipers::reduce"),
      FindOperator<ReduceBackwardSignature>("calipers::reduce_backward")};
  return operators;
}

namespace {

Counter reduce_calls("reduce");
Counter reduce_backward_calls("reduce_backward");

struct ReductionInputs {
  calipers_reduction Describe(int64_t kind, int64_t metric, double p) const {
    return {x.get(),
            y.get(),
            values.get(),
            scale.get(),
            x_lengths.get(),
            y_lengths.get(),
            static_cast<calipers_reduction_kind>(kind),
            MetricOf(metric, p)};
  }

  Input x, y, values, scale, x_lengths, y_lengths;
};

std::vector<int64_t> ResultShape(const calipers_reduction& reduction) {
  calipers_tensor result;
  Check(calipers_infer_reduction(&reduction, &result));
  return ShapeOf(result).vec();
}

Tensor ReduceKernel(const Tensor& x, const Tensor& y, const Tensor& values, const Tensor& scale,
                    const OptionalTensor& x_lengths, const OptionalTensor& y_lengths, int64_t kind,
                    int64_t metric, double p) {
  const ReductionInputs inputs = {Input(x),     Input(y),         Input(values),
                                  Input(scale), Input(x_lengths), Input(y_lengths)};
  const calipers_reduction reduction = inputs.Describe(kind, metric, p);
  Tensor out = Empty(ResultShape(reduction), x);
  Run(x.device(), calipers_plan_reduction, &reduction, Output(out).get());
  reduce_calls.Served();
  return out;
}

TensorQuad ReduceBackwardKernel(const Tensor& grad, const Tensor& out, const Tensor& x,
                                const Tensor& y, const Tensor& values, const Tensor& scale,
                                const OptionalTensor& x_lengths, const OptionalTensor& y_lengths,
                                int64_t kind, int64_t metric, double p,
                                std::array<bool, 4> wanted) {
  const ReductionInputs inputs = {Input(x),     Input(y),         Input(values),
                                  Input(scale), Input(x_lengths), Input(y_lengths)};
  const calipers_reduction reduction = inputs.Describe(kind, metric, p);
  const std::vector<int64_t> result = ResultShape(reduction);
  const auto gradient_of = [&](int input, const Tensor& like, int64_t own_rank) {
    if (!wanted[input]) return Tensor();
    std::vector<int64_t> shape(result.begin(), result.end() - 2);
    for (int64_t dim = -own_rank; dim < 0; ++dim)
      shape.push_back(like.dim() == 0 ? 1 : like.size(dim));
    return Empty(shape, like);
  };
  const Tensor of_x = gradient_of(0, x, 2), of_y = gradient_of(1, y, 2);
  const Tensor of_values = gradient_of(2, values, 2), of_scale = gradient_of(3, scale, 1);
  Run(x.device(), calipers_plan_reduction_backward, &reduction, Input(grad).get(), Input(out).get(),
      Output(of_x).get(), Output(of_y).get(), Output(of_values).get(), Output(of_scale).get());
  reduce_backward_calls.Served();
  return {of_x, of_y, of_values, of_scale};
}

void RegisterReductionKernels(torch::Library& library) {
  library.impl("reduce", ReduceKernel);
  library.impl("reduce_backward", ReduceBackwardKernel);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::string operands =
      "Tensor x, Tensor y, Tensor values, Tensor scale, Tensor? x_lengths, Tensor? y_lengths, "
      "int kind, int metric, float p";
  const std::vector tags = {at::Tag::pt2_compliant_tag};
  library.def(("reduce(" + operands + ") -> Tensor").c_str(), tags);
  library.def(("reduce_backward(Tensor grad, Tensor out, " + operands +
               ", bool[4] wanted) -> (Tensor, Tensor, Tensor, Tensor)")
                  .c_str(),
              tags);
}

TORCH_LIBRARY_IMPL(calipers, CPU, library) { RegisterReductionKernels(library); }
TORCH_LIBRARY_IMPL(calipers, CUDA, library) { RegisterReductionKernels(library); }

}  // namespace calipers::adapter

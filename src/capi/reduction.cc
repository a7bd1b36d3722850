// The C API's kernel sums and logsumexp.

#include "ops/reduction.h"

#include "capi/translate.h"

using namespace calipers;
using namespace calipers::capi;

namespace {

bool IsLogSumExp(const calipers_reduction* given) {
  return given != nullptr && given->kind == CALIPERS_LOGSUMEXP;
}

// Holds the tensors that a Reduced refers to.
class ImportedReduction {
 public:
  explicit ImportedReduction(const calipers_reduction* given)
      : given_(Dereference(given, "reduction")),
        x_(Import(given_.x, "x")),
        y_(Import(given_.y, "y")),
        scale_(Import(given_.scale, IsLogSumExp(given) ? "scale" : "lengthscale")),
        values_(given_.values, IsLogSumExp(given) ? "bias" : "v"),
        x_lengths_(given_.x_lengths, "x_lengths"),
        y_lengths_(given_.y_lengths, "y_lengths") {}

  Reduced get() const {
    return {x_,
            y_,
            values_.get(),
            scale_,
            x_lengths_.get(),
            y_lengths_.get(),
            ImportEnum<Reduction>(given_.kind, kReductionCount, "reduction"),
            IsLogSumExp(&given_) ? ImportMetric(given_.metric) : Metric{}};
  }

 private:
  calipers_reduction given_;
  Tensor x_, y_, scale_;
  OptionalTensor values_, x_lengths_, y_lengths_;
};

const char* NameOf(const calipers_reduction* given) {
  return IsLogSumExp(given) ? "logsumexp" : "kernel_matmul";
}

}  // namespace

calipers_status calipers_infer_reduction(const calipers_reduction* reduction,
                                         calipers_tensor* out) {
  return Guard(NameOf(reduction),
               [&] { Export(InferReduction(ImportedReduction(reduction).get()), out); });
}

calipers_status calipers_plan_reduction(const calipers_context* context,
                                        const calipers_reduction* reduction,
                                        const calipers_tensor* out, calipers_plan** plan) {
  return GuardPlan(NameOf(reduction), plan, [&] {
    return PlanReduction(Import(context), ImportedReduction(reduction).get(), Import(out, "out"));
  });
}

calipers_status calipers_plan_reduction_backward(
    const calipers_context* context, const calipers_reduction* reduction,
    const calipers_tensor* grad, const calipers_tensor* out, const calipers_tensor* grad_x,
    const calipers_tensor* grad_y, const calipers_tensor* grad_values,
    const calipers_tensor* grad_scale, calipers_plan** plan) {
  const char* const name = IsLogSumExp(reduction) ? "logsumexp_backward" : "kernel_matmul_backward";
  return GuardPlan(name, plan, [&] {
    return PlanReductionBackward(
        Import(context), ImportedReduction(reduction).get(), Import(grad, "grad"),
        OptionalTensor(out, "out").get(),
        {OptionalTensor(grad_x, "grad_x").get(), OptionalTensor(grad_y, "grad_y").get(),
         OptionalTensor(grad_values, "grad_values").get(),
         OptionalTensor(grad_scale, "grad_scale").get()});
  });
}

// The C API's distance operators.

#include "capi/translate.h"
#include "ops/cdist.h"
#include "ops/pdist.h"

using namespace calipers;
using namespace calipers::capi;

calipers_status calipers_infer_cdist(const calipers_tensor* x, const calipers_tensor* y,
                                     calipers_tensor* out) {
  return Guard("cdist",
               [&] { Export(InferCdist(Import(x, "x"), OptionalTensor(y, "y").get()), out); });
}

calipers_status calipers_plan_cdist(const calipers_context* context, const calipers_tensor* x,
                                    const calipers_tensor* y, calipers_metric metric,
                                    const calipers_tensor* out, calipers_plan** plan) {
  return GuardPlan("cdist", plan, [&] {
    return PlanCdist(Import(context), Import(x, "x"), OptionalTensor(y, "y").get(), nullptr,
                     ImportMetric(metric), Import(out, "out"));
  });
}

calipers_status calipers_infer_pdist(const calipers_tensor* x, calipers_tensor* out) {
  return Guard("pdist", [&] { Export(InferPdist(Import(x, "x")), out); });
}

calipers_status calipers_plan_pdist(const calipers_context* context, const calipers_tensor* x,
                                    calipers_metric metric, const calipers_tensor* out,
                                    calipers_plan** plan) {
  return GuardPlan("pdist", plan, [&] {
    return PlanPdist(Import(context), Import(x, "x"), nullptr, ImportMetric(metric),
                     Import(out, "out"));
  });
}

calipers_status calipers_plan_cdist_backward(const calipers_context* context,
                                             const calipers_tensor* grad, const calipers_tensor* x,
                                             const calipers_tensor* y, calipers_metric metric,
                                             const calipers_tensor* dist,
                                             const calipers_tensor* grad_x,
                                             const calipers_tensor* grad_y, calipers_plan** plan) {
  return GuardPlan("cdist_backward", plan, [&] {
    return PlanCdistBackward(Import(context), Import(grad, "grad"), Import(x, "x"),
                             OptionalTensor(y, "y").get(), ImportMetric(metric),
                             Import(dist, "dist"), OptionalTensor(grad_x, "grad_x").get(),
                             OptionalTensor(grad_y, "grad_y").get());
  });
}

calipers_status calipers_plan_cdist_tangent(
    const calipers_context* context, const calipers_tensor* grad, const calipers_tensor* x,
    const calipers_tensor* y, calipers_metric metric, const calipers_tensor* dist,
    const calipers_tensor* dx, const calipers_tensor* dy, const calipers_tensor* tangent,
    const calipers_tensor* rate_x, const calipers_tensor* rate_y, calipers_plan** plan) {
  return GuardPlan("cdist_tangent", plan, [&] {
    return PlanCdistTangent(Import(context), OptionalTensor(grad, "grad").get(),
                            {Import(x, "x"), Import(y, "y"), Import(dx, "dx"), Import(dy, "dy")},
                            ImportMetric(metric), Import(dist, "dist"), Import(tangent, "tangent"),
                            OptionalTensor(rate_x, "rate_x").get(),
                            OptionalTensor(rate_y, "rate_y").get());
  });
}

calipers_status calipers_plan_pdist_backward(const calipers_context* context,
                                             const calipers_tensor* grad, const calipers_tensor* x,
                                             calipers_metric metric, const calipers_tensor* dist,
                                             const calipers_tensor* grad_x, calipers_plan** plan) {
  return GuardPlan("pdist_backward", plan, [&] {
    return PlanPdistBackward(Import(context), Import(grad, "grad"), Import(x, "x"),
                             ImportMetric(metric), Import(dist, "dist"), Import(grad_x, "grad_x"));
  });
}

calipers_status calipers_plan_scaled_cdist(const calipers_context* context,
                                           const calipers_tensor* x, const calipers_tensor* y,
                                           const calipers_tensor* scales, calipers_metric metric,
                                           const calipers_tensor* out, calipers_plan** plan) {
  return GuardPlan("cdist", plan, [&] {
    const Tensor factors = Import(scales, "scales");
    return PlanCdist(Import(context), Import(x, "x"), OptionalTensor(y, "y").get(), &factors,
                     ImportMetric(metric), Import(out, "out"));
  });
}

calipers_status calipers_plan_scaled_pdist(const calipers_context* context,
                                           const calipers_tensor* x, const calipers_tensor* scales,
                                           calipers_metric metric, const calipers_tensor* out,
                                           calipers_plan** plan) {
  return GuardPlan("pdist", plan, [&] {
    const Tensor factors = Import(scales, "scales");
    return PlanPdist(Import(context), Import(x, "x"), &factors, ImportMetric(metric),
                     Import(out, "out"));
  });
}

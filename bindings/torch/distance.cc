// The schemas and kernels of the distance operators.

#include "distance.h"

namespace calipers::adapter {

Counter cdist_calls("cdist");
Counter pdist_calls("pdist");
Counter cdist_backward_calls("cdist_backward");
Counter pdist_backward_calls("pdist_backward");

const DistanceOperators& Distances() {
  static const DistanceOperators operators = {
      FindOperator<CdistSignature>("calipers::cdist"),
      FindOperator<PdistSignature>("calipers::pdist"),
      FindOperator<CdistBackwardSignature>("calipers::cdist_backward"),
      FindOperator<PdistBackwardSignature>("calipers::pdist_backward")};
  return operators;
}

namespace {

// A new tensor, or the caller's, which is resized only if it is empty.
Tensor OutputFor(const calipers_tensor& result, const Tensor& x, const Tensor& out) {
  if (!out.defined()) return Empty(ShapeOf(result), x);
  if (out.numel() == 0 && out.scalar_type() == x.scalar_type()) out.resize_(ShapeOf(result));
  out.unsafeGetTensorImpl()->bump_version();
  return out;
}

// Resizing would move the points.
void RefuseEmptyAlias(const Tensor& out, const Tensor& points) {
  TORCH_CHECK(!out.defined() || out.numel() > 0 || points.numel() == 0 || !out.is_alias_of(points),
              "out is empty and shares its storage with an input, so it cannot be resized");
}

Tensor CdistInto(const Tensor& x, const OptionalTensor& y, int64_t metric, double p,
                 const Tensor& given) {
  RefuseEmptyAlias(given, x);
  if (y) RefuseEmptyAlias(given, *y);
  const Input first(x);
  const Input second(y);
  calipers_tensor result;
  Check(calipers_infer_cdist(first.get(), second.get(), &result));
  Tensor out = OutputFor(result, x, given);
  RunWith(CdistThreads(x, y ? *y : x, p, out), x.device(), calipers_plan_cdist, first.get(),
          second.get(), MetricOf(metric, p), Output(out).get());
  cdist_calls.Served();
  return out;
}

Tensor PdistInto(const Tensor& x, int64_t metric, double p, const Tensor& given) {
  RefuseEmptyAlias(given, x);
  const Input points(x);
  calipers_tensor result;
  Check(calipers_infer_pdist(points.get(), &result));
  Tensor out = OutputFor(result, x, given);
  RunWith(PdistThreads(x, out), x.device(), calipers_plan_pdist, points.get(), MetricOf(metric, p),
          Output(out).get());
  pdist_calls.Served();
  return out;
}

TensorPair CdistBackwardKernel(const Tensor& grad, const Tensor& x, const OptionalTensor& y,
                               int64_t metric, double p, const Tensor& dist,
                               std::array<bool, 2> wanted) {
  const Tensor grad_x = wanted[0] ? Empty(x.sizes(), x) : Tensor();
  const Tensor grad_y = wanted[1] && y ? Empty(y->sizes(), *y) : Tensor();
  RunWith(DistanceBackwardThreads(x), x.device(), calipers_plan_cdist_backward, Input(grad).get(),
          Input(x).get(), Input(y).get(), MetricOf(metric, p), Input(dist).get(),
          Output(grad_x).get(), Output(grad_y).get());
  cdist_backward_calls.Served();
  return {grad_x, grad_y};
}

Tensor PdistBackwardKernel(const Tensor& grad, const Tensor& x, int64_t metric, double p,
                           const Tensor& dist) {
  Tensor grad_x = Empty(x.sizes(), x);
  RunWith(DistanceBackwardThreads(x), x.device(), calipers_plan_pdist_backward, Input(grad).get(),
          Input(x).get(), MetricOf(metric, p), Input(dist).get(), Output(grad_x).get());
  pdist_backward_calls.Served();
  return grad_x;
}

void RegisterDistanceKernels(torch::Library& library) {
  library.impl("cdist", [](const Tensor& x, const OptionalTensor& y, int64_t metric, double p) {
    return CdistInto(x, y, metric, p, {});
  });
  library.impl("cdist_into", [](const Tensor& x, const OptionalTensor& y, int64_t metric, double p,
                                const Tensor& out) { CdistInto(x, y, metric, p, out); });
  library.impl("pdist", [](const Tensor& x, int64_t metric, double p) {
    return PdistInto(x, metric, p, {});
  });
  library.impl("pdist_into", [](const Tensor& x, int64_t metric, double p, const Tensor& out) {
    PdistInto(x, metric, p, out);
  });
  library.impl("cdist_backward", CdistBackwardKernel);
  library.impl("pdist_backward", PdistBackwardKernel);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::vector tags = {at::Tag::pt2_compliant_tag};
  for (const char* schema : {
           "cdist(Tensor x, Tensor? y, int metric, float p) -> Tensor",
           "cdist_into(Tensor x, Tensor? y, int metric, float p, Tensor(a!) out) -> ()",
           "pdist(Tensor x, int metric, float p) -> Tensor",
           "pdist_into(Tensor x, int metric, float p, Tensor(a!) out) -> ()",
           "cdist_backward(Tensor grad, Tensor x, Tensor? y, int metric, float p, Tensor dist, "
           "bool[2] wanted) -> (Tensor, Tensor)",
           "pdist_backward(Tensor grad, Tensor x, int metric, float p, Tensor dist) -> Tensor",
       }) {
    library.def(schema, tags);
  }
}

TORCH_LIBRARY_IMPL(calipers, CPU, library) { RegisterDistanceKernels(library); }
TORCH_LIBRARY_IMPL(calipers, CUDA, library) { RegisterDistanceKernels(library); }

}  // namespace calipers::adapter

// The schema and kernel of farthest point sampling. Its indices have no derivatives.

#include "distance.h"

namespace calipers::adapter {
namespace {

Counter farthest_points_calls("farthest_points");

Tensor FarthestPointsKernel(const Tensor& x, const OptionalTensor& lengths, int64_t metric,
                            double p, c10::SymInt k, c10::SymInt start) {
  const Input points(x);
  calipers_tensor result;
  Check(calipers_infer_farthest_points(points.get(), k.expect_int(), &result));
  Tensor indices = Empty(ShapeOf(result), at::kLong, x.device());
  Run(x.device(), calipers_plan_farthest_points, points.get(), Input(lengths).get(),
      MetricOf(metric, p), start.expect_int(), Output(indices).get());
  farthest_points_calls.Served();
  return indices;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def(
      "farthest_points(Tensor x, Tensor? lengths, int metric, float p, SymInt k, SymInt start) "
      "-> Tensor",
      {at::Tag::pt2_compliant_tag});
  library.impl("farthest_points", c10::DispatchKey::CPU, FarthestPointsKernel);
  library.impl("farthest_points", c10::DispatchKey::CUDA, FarthestPointsKernel);
  library.impl("farthest_points", c10::DispatchKey::Autograd,
               torch::CppFunction::makeFallthrough());
}

}  // namespace calipers::adapter

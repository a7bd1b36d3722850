#include "ops/cdist.h"

#include "core/error.h"
#include "ops/backends.h"
#include "ops/pairs.h"

namespace calipers {
namespace {

PairsBuilder BuildPairs(const Plan& plan, const Tensor& x, const Tensor* y, const Metric& metric) {
  return {plan, x, y ? *y : x, y ? Pairing::kCross : Pairing::kSelf, metric};
}

}  // namespace

Tensor InferCdist(const Tensor& x, const Tensor* y) {
  const Tensor& other = y ? *y : x;
  Dims shape = CheckPoints(x, other);
  shape.Append(x.shape.FromBack(1));
  shape.Append(other.shape.FromBack(1));
  return Contiguous(shape, x.dtype, x.device);
}

Plan PlanCdist(const Context& context, const Tensor& x, const Tensor* y, const Tensor* scales,
               const Metric& metric, const Tensor& out) {
  CheckLike(out, x, InferCdist(x, y));
  Plan plan = scales ? Plan({&x, y, scales}, {&out}) : Plan({&x, y}, {&out});
  const PairsBuilder builder = BuildPairs(plan, x, y, metric);
  const DistanceJob job = {builder.pairs(), builder.LayoutOf(out), builder.ScalesOf(scales)};
  if (!out.empty()) SetKernel(plan, x.device, &Backend::distance, context, job);
  return plan;
}

Plan PlanCdistBackward(const Context& context, const Tensor& grad, const Tensor& x, const Tensor* y,
                       const Metric& metric, const Tensor& dist, const Tensor* grad_x,
                       const Tensor* grad_y) {
  const Tensor expected = InferCdist(x, y);
  CheckLike(grad, x, expected);
  CheckLike(dist, x, expected);
  Require(y || !grad_y, Status::kBadValue, "grad_y is given, but y is not");
  if (grad_x) CheckLike(*grad_x, x, x);
  if (grad_y) CheckLike(*grad_y, x, *y);
  Plan plan({&grad, &x, y, &dist}, {grad_x, grad_y});
  const PairsBuilder builder = BuildPairs(plan, x, y, metric);
  const DistanceBackwardJob job = {builder.pairs(), builder.LayoutOf(grad), builder.LayoutOf(dist),
                                   builder.LayoutIfWanted(grad_x), builder.LayoutIfWanted(grad_y)};
  if (job.grad_x || job.grad_y)
    SetKernel(plan, x.device, &Backend::distance_backward, context, job);
  return plan;
}

}  // namespace calipers

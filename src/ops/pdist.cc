#include "ops/pdist.h"

#include "core/arithmetic.h"
#include "ops/backends.h"
#include "ops/pairs.h"

namespace calipers {

Tensor InferPdist(const Tensor& x) {
  Dims shape = CheckPoints(x, x);
  const int64_t n = x.shape.FromBack(1);
  shape.Append(CheckedProduct(n, n - 1) / 2);
  return Contiguous(shape, x.dtype, x.device);
}

Plan PlanPdist(const Context& context, const Tensor& x, const Tensor* scales, const Metric& metric,
               const Tensor& out) {
  CheckLike(out, x, InferPdist(x));
  Plan plan = scales ? Plan({&x, scales}, {&out}) : Plan({&x}, {&out});
  const PairsBuilder builder(plan, x, x, Pairing::kCondensed, metric);
  const DistanceJob job = {builder.pairs(), builder.LayoutOf(out, 1), builder.ScalesOf(scales)};
  if (!out.empty()) SetKernel(plan, x.device, &Backend::distance, context, job);
  return plan;
}

Plan PlanPdistBackward(const Context& context, const Tensor& grad, const Tensor& x,
                       const Metric& metric, const Tensor& dist, const Tensor& grad_x) {
  const Tensor expected = InferPdist(x);
  CheckLike(grad, x, expected);
  CheckLike(dist, x, expected);
  CheckLike(grad_x, x, x);
  Plan plan({&grad, &x, &dist}, {&grad_x});
  const PairsBuilder builder(plan, x, x, Pairing::kCondensed, metric);
  const DistanceBackwardJob job = {builder.pairs(), builder.LayoutOf(grad, 1),
                                   builder.LayoutOf(dist, 1), builder.LayoutIfWanted(&grad_x),
                                   std::nullopt};
  if (job.grad_x) SetKernel(plan, x.device, &Backend::distance_backward, context, job);
  return plan;
}

}  // namespace calipers

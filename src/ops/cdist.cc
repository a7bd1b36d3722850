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

Plan PlanCdist(const Context& context, const Tensor& x, const Tensor* y, const Metric& metric,
               const Tensor& out) {
  CheckLike(out, x, InferCdist(x, y));
  Plan plan({&x, y}, {&out});
  const PairsBuilder builder = BuildPairs(plan, x, y, metric);
  if (out.empty()) return plan;
  plan.SetKernel(BackendFor(x.device).distance(context, {builder.pairs(), builder.LayoutOf(out)}));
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
  const bool wants_x = grad_x && !grad_x->empty();
  const bool wants_y = grad_y && !grad_y->empty();
  if (!wants_x && !wants_y) return plan;
  plan.SetKernel(BackendFor(x.device).distance_backward(
      context, {builder.pairs(), builder.LayoutOf(grad), builder.LayoutOf(dist),
                builder.LayoutOf(wants_x ? *grad_x : x), builder.LayoutOf(wants_y ? *grad_y : x),
                wants_x, wants_y}));
  return plan;
}

}  // namespace calipers

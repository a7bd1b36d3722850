#include "ops/cdist.h"

#include "core/error.h"
#include "math/tangents.h"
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

Plan PlanCdistTangent(const Context& context, const Tensor* grad, const Motion& motion,
                      const Metric& metric, const Tensor& dist, const Tensor& tangent,
                      const Tensor* rate_x, const Tensor* rate_y) {
  const auto& [x, y, dx, dy] = motion;
  const Tensor expected = InferCdist(x, &y);
  Require(x.dtype == AccumulatorOf(x.dtype), Status::kBadDType, "x is ", x.dtype,
          ", but must be float32 or float64");
  CheckLike(dx, x, x);
  CheckLike(dy, x, y);
  CheckLike(dist, x, expected);
  CheckLike(tangent, x, expected);
  Require(!grad == !rate_x && !grad == !rate_y, Status::kNullPointer,
          "only some of grad, rate_x and rate_y are given");
  const auto check_rate = [&](const Tensor& rate, const Tensor& points) {
    Dims shape = expected.shape.DropBack(2);
    shape.Append(points.shape.FromBack(1));
    shape.Append(points.shape.FromBack(0));
    CheckLike(rate, x, Contiguous(shape, x.dtype, x.device));
  };
  if (grad) {
    CheckLike(*grad, x, expected);
    check_rate(*rate_x, x);
    check_rate(*rate_y, y);
  }
  Plan plan({grad, &x, &y, &dist, &dx, &dy}, {&tangent, rate_x, rate_y});
  const PairsBuilder builder = BuildPairs(plan, x, &y, metric);
  Require(math::HasTangentKernel(builder.pairs().traits), Status::kUnsupported,
          "only norms and sqeuclidean have a tangent kernel");
  TangentJob job = {builder.pairs(),        builder.LayoutOf(dx),      builder.LayoutOf(dy),
                    builder.LayoutOf(dist), builder.LayoutOf(tangent), std::nullopt};
  if (grad && !(rate_x->empty() && rate_y->empty()))
    job.rates = {builder.LayoutOf(*grad), builder.LayoutOf(*rate_x), builder.LayoutOf(*rate_y)};
  if (job.rates || !tangent.empty()) SetKernel(plan, x.device, &Backend::tangent, context, job);
  return plan;
}

}  // namespace calipers

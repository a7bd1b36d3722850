#include "ops/farthest_points.h"

#include "ops/backends.h"

namespace calipers {

Tensor InferFarthestPoints(const Tensor& x, int64_t k) {
  Dims shape = CheckPoints(x, x);
  Require(k >= 0, Status::kBadValue, "k is ", k, ", but must be non-negative");
  Require(k <= x.shape.FromBack(1), Status::kBadValue, "k is ", k, ", but x has only ",
          x.shape.FromBack(1), " points");
  shape.Append(k);
  return Contiguous(shape, DType::kInt64, x.device);
}

Plan PlanFarthestPoints(const Context& context, const Tensor& x, const Tensor* lengths,
                        const Metric& metric, int64_t start, const Tensor& indices) {
  const int64_t k = indices.rank() == 0 ? 0 : indices.shape.FromBack(0);
  RequireShape(indices, InferFarthestPoints(x, k).shape);
  RequireInt64(indices);
  const int64_t n = x.shape.FromBack(1);
  Require(start >= 0 && (start < n || k == 0), Status::kBadValue, "start is ", start,
          ", but x has ", n, " points");
  Plan plan({&x, lengths}, {&indices});
  const PairsBuilder builder(plan, x, x, Pairing::kCross, metric);
  const FarthestJob job = {builder.pairs(), k, start,
                           LayOutLengths(builder, lengths, x.shape.DropBack(2)),
                           builder.LayoutOf(indices, 1)};
  if (!indices.empty()) SetKernel(plan, x.device, &Backend::farthest_points, context, job);
  return plan;
}

}  // namespace calipers

#include "ops/index.h"

#include "core/arithmetic.h"
#include "ops/backends.h"

namespace calipers {

Tensor InferIndex(const Tensor& y, const Metric& metric) {
  CheckPoints(y, y);
  Require(y.rank() == 2, Status::kBadShape, y.name, " has shape ", y.shape,
          ", but an index takes no batches");
  const Pairs pairs = PairsAmong(y, metric);
  const auto size_of = BackendFor(y.device).index_bytes;
  const int64_t words = size_of && !y.empty() ? CeilDiv(size_of(pairs), sizeof(int64_t)) : 0;
  return Contiguous(Dims(&words, 1), DType::kInt64, y.device);
}

void CheckIndex(const Tensor& y, const Metric& metric, const Tensor& index) {
  RequireInt64(index);
  RequireShape(index, InferIndex(y, metric).shape);
  RequireFlat(index);
}

Plan PlanIndex(const Context& context, const Tensor& y, const Metric& metric, const Tensor& index) {
  CheckIndex(y, metric, index);
  Plan plan({&y}, {&index});
  if (index.empty()) return plan;
  Pairs pairs = PairsAmong(y, metric);
  pairs.y.points = {plan.PlaceOf(y), {}, y.strides[0], y.shape[1] == 1 ? 1 : y.strides[1]};
  SetKernel(plan, y.device, &Backend::index, context, IndexJob{pairs, plan.PlaceOf(index)});
  return plan;
}

}  // namespace calipers

#include "ops/radius.h"

#include <cmath>

#include "ops/backends.h"

namespace calipers {
namespace {

// Lists are sorted with their indices in lanes of 32 bits.
constexpr int64_t kMostPoints = (int64_t{1} << 32) - 2;

// The queries of all batches, in the order that their lists have.
Tensor QueriesOf(const Tensor& x, const Tensor& y) {
  Dims shape = CheckPoints(x, y);
  shape.Append(x.shape.FromBack(1));
  return Contiguous(shape, DType::kInt64, x.device);
}

void CheckLists(const Tensor& x, const Tensor& y, const Tensor& offsets, const Tensor* values,
                const Tensor* indices) {
  RequireInt64(offsets);
  RequireShape(offsets, InferRadius(x, y).shape);
  RequireFlat(offsets);
  Require(!values == !indices, Status::kNullPointer, "only one of distances and indices is given");
  if (!values) return;
  RequireFlat(*indices);
  RequireInt64(*indices);
  CheckLike(*values, x, *indices);
}

FlatLists LayOutLists(const PairsBuilder& builder, const Tensor& x, const Tensor& y,
                      const Tensor& offsets, const Tensor* indices) {
  Tensor queries = QueriesOf(x, y);
  queries.name = offsets.name;
  return {builder.LayoutOf(queries, 1), indices ? indices->shape[0] : 0};
}

void SetRadius(Plan& plan, const Context& context, const Search& search, const Ball& ball,
               const Tensor& offsets, const Tensor* distances, const Tensor* indices, bool counts) {
  Require(!std::isnan(ball.radius), Status::kBadValue, "r is NaN");
  const PairsBuilder builder(plan, search.x, search.y, Pairing::kCross, search.metric);
  Require(ball.radius >= 0 || !builder.pairs().traits.positive_terms, Status::kBadValue, "r is ",
          ball.radius, ", but must be non-negative");
  const int64_t n = search.y.shape.FromBack(1);
  Require(n <= kMostPoints, Status::kBadShape, "y has ", n, " points, but may have only ",
          kMostPoints);
  if (distances) RequireFlat(*distances);
  const int64_t k = ball.max_neighbours < 0 ? n : std::min(ball.max_neighbours, n);
  const RadiusJob job = {LayOutSearch(plan, builder, search, k),
                         ball.radius,
                         LayOutLists(builder, search.x, search.y, offsets, indices),
                         distances ? plan.PlaceOf(*distances) : 0,
                         indices ? plan.PlaceOf(*indices) : 0,
                         counts};
  if (k > 0 && offsets.shape[0] > 1)
    return SetKernel(plan, search.x.device, &Backend::radius, context, job);
  if (counts) AddFill(plan, context, offsets, 0);
}

}  // namespace

Tensor InferRadius(const Tensor& x, const Tensor& y) {
  const int64_t entries = ElementCount(QueriesOf(x, y).shape) + 1;
  return Contiguous(Dims(&entries, 1), DType::kInt64, x.device);
}

Plan PlanRadiusCount(const Context& context, const Search& search, const Ball& ball,
                     const Tensor& offsets, const Tensor* distances, const Tensor* indices) {
  CheckLists(search.x, search.y, offsets, distances, indices);
  Plan plan({&search.x, &search.y, search.x_lengths, search.y_lengths, search.mask, search.index},
            {&offsets, distances, indices});
  SetRadius(plan, context, search, ball, offsets, distances, indices, true);
  return plan;
}

Plan PlanRadius(const Context& context, const Search& search, const Ball& ball,
                const Tensor& offsets, const Neighbours& out) {
  CheckLists(search.x, search.y, offsets, &out.values, &out.indices);
  Plan plan({&search.x, &search.y, search.x_lengths, search.y_lengths, search.mask, search.index,
             &offsets},
            {&out.values, &out.indices});
  SetRadius(plan, context, search, ball, offsets, &out.values, &out.indices, false);
  return plan;
}

Plan PlanRadiusBackward(const Context& context, const Tensor& x, const Tensor& y,
                        const Metric& metric, const Tensor& offsets, const Neighbours& grad,
                        const Tensor* grad_x, const Tensor* grad_y) {
  CheckLists(x, y, offsets, &grad.values, &grad.indices);
  if (grad_x) CheckLike(*grad_x, x, x);
  if (grad_y) CheckLike(*grad_y, x, y);
  Plan plan({&grad.values, &x, &y, &offsets, &grad.indices}, {grad_x, grad_y});
  const PairsBuilder builder(plan, x, y, Pairing::kCross, metric);
  const FlatLists lists = LayOutLists(builder, x, y, offsets, &grad.indices);
  // If y has no batches, the pairs keep the rows of x, but these are no queries and have no
  // offsets.
  const bool has_queries = offsets.shape[0] > 1;
  const NeighbourBackwardJob job = {builder.pairs(),
                                    has_queries ? lists.capacity : 0,
                                    builder.LayoutOf(grad.values, 1),
                                    builder.LayoutOf(grad.indices, 1),
                                    builder.LayoutIfWanted(grad_x),
                                    builder.LayoutIfWanted(grad_y),
                                    has_queries ? std::optional(lists) : std::nullopt};
  if (job.grad_x || job.grad_y)
    SetKernel(plan, x.device, &Backend::neighbours_backward, context, job);
  return plan;
}

}  // namespace calipers

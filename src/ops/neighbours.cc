#include "ops/neighbours.h"

#include "math/order.h"
#include "ops/backends.h"

namespace calipers {
namespace {

int64_t CountOf(const Neighbours& neighbours) {
  return neighbours.values.rank() == 0 ? 0 : neighbours.values.shape.FromBack(0);
}

Tensor NeighboursOf(const Tensor& x, const Tensor& y, int64_t k) {
  Dims shape = CheckPoints(x, y);
  shape.Append(x.shape.FromBack(1));
  shape.Append(k);
  return Contiguous(shape, x.dtype, x.device);
}

void CheckNeighbours(const Neighbours& neighbours, const Tensor& x, const Tensor& expected) {
  CheckLike(neighbours.values, x, expected);
  RequireInt64(neighbours.indices);
  RequireShape(neighbours.indices, expected.shape);
}

void SetSearch(Plan& plan, const Context& context, const Search& search, const Neighbours& of_x,
               const Neighbours* of_y) {
  const PairsBuilder builder(plan, search.x, search.y, Pairing::kCross, search.metric);
  NeighbourJob job = LayOutSearch(plan, builder, search, CountOf(of_x));
  job.of_x = {builder.LayoutOf(of_x.values), builder.LayoutOf(of_x.indices)};
  if (of_y) job.of_y = {builder.LayoutOf(of_y->values), builder.LayoutOf(of_y->indices)};
  if (!of_x.values.empty() && search.y.shape.FromBack(1) > 0) {
    return SetKernel(plan, search.x.device, &Backend::neighbours, context, job);
  }
  // Points that face an empty set lack their neighbour.
  const Neighbours& lonely = of_y && of_x.values.empty() ? *of_y : of_x;
  AddFill(plan, context, lonely.values, math::Farthest<float>(job.pairs.traits.largest_first));
  AddFill(plan, context, lonely.indices, -1);
}

}  // namespace

Tensor InferKnn(const Tensor& x, const Tensor& y, int64_t k) {
  CheckPoints(x, y);
  Require(k >= 0, Status::kBadValue, "k is ", k, ", but must be non-negative");
  Require(k <= y.shape.FromBack(1), Status::kBadValue, "k is ", k, ", but ", y.name, " has only ",
          y.shape.FromBack(1), " points");
  return NeighboursOf(x, y, k);
}

Plan PlanKnn(const Context& context, const Search& search, bool bound, const Neighbours& out) {
  const auto& [x, y, x_lengths, y_lengths, metric, exclude_self, self_offset, mask, index] = search;
  const int64_t k = CountOf(out);
  CheckNeighbours(out, x, InferKnn(x, y, k));
  const int64_t n = y.shape.FromBack(1);
  Require(!exclude_self || k < n || k == 0, Status::kBadValue, "k is ", k,
          ", but each point has only ", n - 1, " others");
  Plan plan = bound ? Plan({&x, &y, x_lengths, y_lengths, mask, index}, {&out.values, &out.indices})
                    : Plan({&x, &y, x_lengths, y_lengths}, {&out.values, &out.indices});
  SetSearch(plan, context, search, out, nullptr);
  return plan;
}

Plan PlanChamfer(const Context& context, const Search& search, const Neighbours& of_x,
                 const Neighbours& of_y) {
  CheckNeighbours(of_x, search.x, NeighboursOf(search.x, search.y, 1));
  CheckNeighbours(of_y, search.y, NeighboursOf(search.y, search.x, 1));
  Plan plan({&search.x, &search.y, search.x_lengths, search.y_lengths},
            {&of_x.values, &of_x.indices, &of_y.values, &of_y.indices});
  SetSearch(plan, context, search, of_x, &of_y);
  return plan;
}

Plan PlanKnnBackward(const Context& context, const Tensor& x, const Tensor& y, const Metric& metric,
                     const Neighbours& grad, const Tensor* grad_x, const Tensor* grad_y) {
  CheckNeighbours(grad, x, NeighboursOf(x, y, CountOf(grad)));
  if (grad_x) CheckLike(*grad_x, x, x);
  if (grad_y) CheckLike(*grad_y, x, y);
  Plan plan({&grad.values, &x, &y, &grad.indices}, {grad_x, grad_y});
  const PairsBuilder builder(plan, x, y, Pairing::kCross, metric);
  const NeighbourBackwardJob job = {builder.pairs(),
                                    grad.values.empty() ? 0 : CountOf(grad),
                                    builder.LayoutOf(grad.values),
                                    builder.LayoutOf(grad.indices),
                                    builder.LayoutIfWanted(grad_x),
                                    builder.LayoutIfWanted(grad_y)};
  if (job.grad_x || job.grad_y) {
    SetKernel(plan, x.device, &Backend::neighbours_backward, context, job);
  }
  return plan;
}

}  // namespace calipers

#include "ops/neighbours.h"

#include <cstring>

#include "core/error.h"
#include "math/order.h"
#include "ops/backends.h"
#include "ops/pairs.h"

namespace calipers {
namespace {

void RequireInt64(const Tensor& tensor) {
  Require(tensor.dtype == DType::kInt64, Status::kBadDType, tensor.name, " is ", tensor.dtype,
          ", but must be int64");
}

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

std::optional<MatrixLayout> LayOutLengths(const PairsBuilder& builder, const Tensor* lengths,
                                          const Tensor& result) {
  if (lengths == nullptr) return std::nullopt;
  RequireInt64(*lengths);
  const Dims batch = result.shape.DropBack(2);
  bool fits = lengths->rank() <= batch.rank();
  for (int i = 0; fits && i < lengths->rank(); ++i) {
    fits = lengths->shape.FromBack(i) == 1 || lengths->shape.FromBack(i) == batch.FromBack(i);
  }
  Require(fits, Status::kBadShape, lengths->name, " has shape ", lengths->shape,
          ", which does not broadcast to the batch shape ", batch);
  return builder.LayoutOf(*lengths, 0);
}

template <class Value>
std::unique_ptr<Kernel> MakeFill(const Plan& plan, const Context& context, const Tensor& out,
                                 DType dtype, Value value) {
  const Tensor number{};
  ElementwiseJob job;
  job.operation = Operation::kCast;
  job.result = out.dtype;
  job.device = out.device;
  job.input_count = 1;
  job.operands[0].dtype = dtype;
  job.operands[0].place = ElementwiseOperand::kByValue;
  std::memcpy(job.operands[0].value.data(), &value, sizeof value);
  job.operands[1].dtype = out.dtype;
  job.operands[1].place = plan.PlaceOf(out);
  ArrangeDimensions(std::array{&number, &out}.data(), job);
  return BackendFor(out.device).elementwise(context, job);
}

// Points that face an empty set lack their neighbour.
void MarkMissing(Plan& plan, const Context& context, const Neighbours& out, const Traits& traits) {
  const char* const backend = BackendFor(out.values.device).name;
  plan.AddKernel(backend, MakeFill(plan, context, out.values, DType::kFloat32,
                                   math::Farthest<float>(traits.largest_first)));
  plan.AddKernel(backend, MakeFill(plan, context, out.indices, DType::kInt64, int64_t{-1}));
}

void SetSearch(Plan& plan, const Context& context, const PaddedSets& sets, const Metric& metric,
               bool exclude_self, const Neighbours& of_x, const Neighbours* of_y) {
  const PairsBuilder builder(plan, sets.x, sets.y, Pairing::kCross, metric);
  const auto layout = [&](const Neighbours& neighbours) {
    return NeighbourLayout{builder.LayoutOf(neighbours.values),
                           builder.LayoutOf(neighbours.indices)};
  };
  const NeighbourJob job = {builder.pairs(),
                            CountOf(of_x),
                            exclude_self,
                            LayOutLengths(builder, sets.x_lengths, of_x.values),
                            LayOutLengths(builder, sets.y_lengths, of_x.values),
                            layout(of_x),
                            of_y ? std::optional(layout(*of_y)) : std::nullopt};
  if (!of_x.values.empty() && sets.y.shape.FromBack(1) > 0) {
    return SetKernel(plan, sets.x.device, &Backend::neighbours, context, job);
  }
  const Neighbours* const lonely = of_x.values.empty() ? of_y : &of_x;
  if (lonely && !lonely->values.empty()) MarkMissing(plan, context, *lonely, job.pairs.traits);
}

}  // namespace

Tensor InferKnn(const Tensor& x, const Tensor& y, int64_t k) {
  CheckPoints(x, y);
  Require(k >= 0, Status::kBadValue, "k is ", k, ", but must be non-negative");
  Require(k <= y.shape.FromBack(1), Status::kBadValue, "k is ", k, ", but ", y.name, " has only ",
          y.shape.FromBack(1), " points");
  return NeighboursOf(x, y, k);
}

Plan PlanKnn(const Context& context, const PaddedSets& sets, const Metric& metric,
             bool exclude_self, const Neighbours& out) {
  const int64_t k = CountOf(out);
  CheckNeighbours(out, sets.x, InferKnn(sets.x, sets.y, k));
  if (exclude_self) {
    const int64_t n = sets.y.shape.FromBack(1);
    Require(sets.x.shape.FromBack(1) == n, Status::kBadShape,
            "exclude_self needs sets of one size, but x has ", sets.x.shape.FromBack(1),
            " points and y has ", n);
    Require(k < n || k == 0, Status::kBadValue, "k is ", k, ", but each point has only ", n - 1,
            " others");
  }
  Plan plan({&sets.x, &sets.y, sets.x_lengths, sets.y_lengths}, {&out.values, &out.indices});
  SetSearch(plan, context, sets, metric, exclude_self, out, nullptr);
  return plan;
}

Plan PlanChamfer(const Context& context, const PaddedSets& sets, const Metric& metric,
                 const Neighbours& of_x, const Neighbours& of_y) {
  CheckNeighbours(of_x, sets.x, NeighboursOf(sets.x, sets.y, 1));
  CheckNeighbours(of_y, sets.y, NeighboursOf(sets.y, sets.x, 1));
  Plan plan({&sets.x, &sets.y, sets.x_lengths, sets.y_lengths},
            {&of_x.values, &of_x.indices, &of_y.values, &of_y.indices});
  SetSearch(plan, context, sets, metric, false, of_x, &of_y);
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

#include "ops/reduction.h"

#include "math/reductions.h"
#include "ops/backends.h"
#include "ops/search.h"

namespace calipers {
namespace {

// A tensor with all batches, and then these sizes.
Tensor InEachBatch(const Reduced& given, std::initializer_list<int64_t> sizes, DType dtype) {
  Dims shape = BroadcastShapes(given.x, given.y, 2);
  for (const int64_t size : sizes) shape.Append(size);
  return Contiguous(shape, dtype, given.x.device);
}

int64_t WidthOf(const Reduced& given) { return given.values ? given.values->shape.FromBack(0) : 1; }

void CheckValues(const Reduced& given, const Dims& batch) {
  const bool in_logs = given.reduction == Reduction::kLogSumExp;
  Require(given.values || in_logs, Status::kNullPointer, "v is null");
  if (!given.values) return;
  const Tensor& values = *given.values;
  const int64_t n = given.y.shape.FromBack(1);
  RequireSameDType(values, given.x);
  Require(values.rank() >= 2 && (!in_logs || values.shape.FromBack(0) == 1), Status::kBadShape,
          values.name, " has shape ", values.shape, ", but needs rows",
          in_logs ? " of one column" : "");
  Require(values.shape.FromBack(1) == n, Status::kBadShape, values.name, " has ",
          values.shape.FromBack(1), " rows, but y has ", n);
  RequireBroadcast(values, 2, batch);
}

void CheckScale(const Reduced& given, const Dims& batch) {
  const Tensor& scale = given.scale;
  const DType dtype = AccumulatorOf(given.x.dtype);
  Require(scale.dtype == dtype, Status::kDTypeMismatch, scale.name, " is ", scale.dtype,
          ", but must be ", dtype);
  const int64_t count = scale.rank() == 0 ? 1 : scale.shape.FromBack(0);
  const int64_t depth = given.x.shape.FromBack(0);
  if (given.reduction == Reduction::kLogSumExp) {
    Require(count == 1, Status::kBadShape, "scale has ", count, " entries, but must have one");
  } else {
    Require(count == 1 || count == depth, Status::kBadShape, "lengthscale has ", count,
            " entries, but must have one, or one for each of the ", depth, " columns");
  }
  RequireBroadcast(scale, std::min(scale.rank(), 1), batch);
}

PairsBuilder BuilderOf(const Plan& plan, const Reduced& given) {
  const Formula own =
      math::VisitReduction(given.reduction, []<class Terms>(Terms) { return Terms::kFormula; });
  const bool in_logs = given.reduction == Reduction::kLogSumExp;
  return {plan, given.x, given.y, Pairing::kCross, in_logs ? given.metric : Metric{own, 2}};
}

ReductionJob LayOut(const PairsBuilder& builder, const Reduced& given) {
  const Dims batch = BroadcastShapes(given.x, given.y, 2);
  const Tensor& scale = given.scale;
  return {builder.pairs(),
          given.reduction,
          WidthOf(given),
          scale.rank() == 0 ? 1 : scale.shape.FromBack(0),
          builder.LayoutOf(scale, std::min(scale.rank(), 1)),
          builder.LayoutIfWanted(given.values),
          LayOutLengths(builder, given.x_lengths, batch),
          LayOutLengths(builder, given.y_lengths, batch)};
}

}  // namespace

Tensor InferReduction(const Reduced& given) {
  const Dims batch = CheckPoints(given.x, given.y);
  CheckValues(given, batch);
  CheckScale(given, batch);
  return InEachBatch(given, {given.x.shape.FromBack(1), WidthOf(given)}, given.x.dtype);
}

Plan PlanReduction(const Context& context, const Reduced& given, const Tensor& out) {
  CheckLike(out, given.x, InferReduction(given));
  Plan plan({&given.x, &given.y, given.values, &given.scale, given.x_lengths, given.y_lengths},
            {&out});
  const PairsBuilder builder = BuilderOf(plan, given);
  ReductionJob job = LayOut(builder, given);
  job.result = builder.LayoutOf(out);
  if (!out.empty()) SetKernel(plan, out.device, &Backend::reduction, context, job);
  return plan;
}

Plan PlanReductionBackward(const Context& context, const Reduced& given, const Tensor& grad,
                           const Tensor* out, const ReducedGradients& wanted) {
  const Tensor& x = given.x;
  const Tensor result = InferReduction(given);
  CheckLike(grad, x, result);
  Require(out || given.reduction != Reduction::kLogSumExp, Status::kNullPointer, "out is null");
  if (out) CheckLike(*out, x, result);
  const int64_t m = x.shape.FromBack(1), n = given.y.shape.FromBack(1), depth = x.shape.FromBack(0);
  if (wanted.x) CheckLike(*wanted.x, x, InEachBatch(given, {m, depth}, x.dtype));
  if (wanted.y) CheckLike(*wanted.y, x, InEachBatch(given, {n, depth}, x.dtype));
  if (wanted.values) CheckLike(*wanted.values, x, InEachBatch(given, {n, WidthOf(given)}, x.dtype));
  Plan plan(
      {&x, &given.y, given.values, &given.scale, given.x_lengths, given.y_lengths, &grad, out},
      {wanted.x, wanted.y, wanted.values, wanted.scale});
  const PairsBuilder builder = BuilderOf(plan, given);
  ReductionJob job = LayOut(builder, given);
  if (out) job.result = builder.LayoutOf(*out);
  ReductionGradients gradients = {builder.LayoutOf(grad), builder.LayoutIfWanted(wanted.x),
                                  builder.LayoutIfWanted(wanted.y),
                                  builder.LayoutIfWanted(wanted.values), std::nullopt};
  if (wanted.scale) {
    CheckLike(*wanted.scale, given.scale, InEachBatch(given, {job.scale_count}, given.scale.dtype));
    if (!wanted.scale->empty()) gradients.of_scale = builder.LayoutOf(*wanted.scale, 1);
  }
  job.gradients = gradients;
  if (gradients.of_x || gradients.of_y || gradients.of_values || gradients.of_scale)
    SetKernel(plan, x.device, &Backend::reduction, context, job);
  return plan;
}

}  // namespace calipers

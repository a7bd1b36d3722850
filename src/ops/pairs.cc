#include "ops/pairs.h"

#include "core/arithmetic.h"
#include "core/error.h"
#include "math/metrics.h"

namespace calipers {
namespace {

// A p-norm is within d^(1/p) of the largest term. Past these p that factor rounds to 1 for any d.
constexpr double kInfinitePFloat32 = 0x1p30;
constexpr double kInfinitePFloat64 = 0x1p59;

Formula ChooseFormula(const Metric& metric, DType dtype) {
  if (metric.kind != Formula::kAnyPower) return metric.kind;
  const double p = metric.p;
  Require(p >= 0, Status::kBadValue, "p is ", p, ", but must be non-negative");
  if (p == 0) return Formula::kCount;
  if (p == 0.5) return Formula::kPowerHalf;
  if (p == 1) return Formula::kManhattan;
  if (p == 1.5) return Formula::kPowerThreeHalves;
  if (p == 2) return Formula::kEuclidean;
  if (p == 2.5) return Formula::kPowerFiveHalves;
  if (p == 3) return Formula::kPowerThree;
  if (p == 4) return Formula::kPowerFour;
  const double infinite = dtype == DType::kFloat64 ? kInfinitePFloat64 : kInfinitePFloat32;
  return p >= infinite ? Formula::kChebyshev : Formula::kAnyPower;
}

void Describe(const Tensor& x, Pairing pairing, const Metric& metric, Pairs& pairs) {
  pairs.pairing = pairing;
  pairs.formula = ChooseFormula(metric, x.dtype);
  pairs.p = metric.kind == Formula::kAnyPower ? metric.p : 2;
  pairs.traits = math::TraitsOf(pairs.formula, pairs.p);
  pairs.dtype = x.dtype;
  pairs.device = x.device;
  pairs.depth = x.shape.FromBack(0);
}

}  // namespace

Pairs PairsAmong(const Tensor& points, const Metric& metric) {
  Pairs pairs;
  Describe(points, Pairing::kCross, metric, pairs);
  pairs.x = {{}, points.shape[0], 1, 1, 1, true};
  pairs.y = {{}, points.shape[0], 1, 1, 1, false};
  return pairs;
}

Dims CheckPoints(const Tensor& x, const Tensor& y) {
  for (const Tensor* points : {&x, &y}) {
    Require(points->rank() >= 2, Status::kBadShape, points->name, " has shape ", points->shape,
            ", but needs at least 2 dimensions");
    RequireArithmeticFloat(*points);
  }
  RequireSameDType(x, y);
  Require(x.shape.FromBack(0) == y.shape.FromBack(0), Status::kBadShape, x.name, " has ",
          x.shape.FromBack(0), " columns, but ", y.name, " has ", y.shape.FromBack(0));
  return BroadcastShapes(x, y, 2);
}

void CheckLike(const Tensor& tensor, const Tensor& x, const Tensor& expected) {
  RequireSameDType(tensor, x);
  RequireShape(tensor, expected.shape);
}

PairsBuilder::PairsBuilder(const Plan& plan, const Tensor& x, const Tensor& y, Pairing pairing,
                           const Metric& metric)
    : plan_(plan) {
  Describe(x, pairing, metric, pairs_);
  int64_t m = x.shape.FromBack(1);
  int64_t n = y.shape.FromBack(1);

  const auto gather_axes = [&](bool of_x, bool of_y) {
    int64_t batches = 1;
    for (int axis = std::max(x.rank(), y.rank()) - 3; axis >= 0; --axis) {
      const int64_t x_size = x.BroadcastSize(axis + 2);
      const int64_t y_size = y.BroadcastSize(axis + 2);
      if ((x_size != 1) != of_x || (y_size != 1) != of_y) continue;
      if (of_x != of_y && x_size * y_size == 0) {
        (of_x ? m : n) = 0;  // No batches of one set are one batch of no points.
        continue;
      }
      batch_axes_[pairs_.batch_shape.rank()] = axis;
      pairs_.batch_shape.Append(of_x ? x_size : y_size);
      batches = CheckedProduct(batches, of_x ? x_size : y_size);
    }
    return batches;
  };
  const int64_t shared = gather_axes(true, true);
  const int64_t x_alone = gather_axes(true, false);
  const int64_t y_alone = gather_axes(false, true);
  // Broadcast points can promise more terms than any memory would, and kernels count in 64 bits.
  int64_t terms = 1;
  for (const int64_t size : {shared, x_alone, y_alone, m, n, pairs_.depth}) {
    terms = CheckedProduct(terms, std::max<int64_t>(size, 1));
  }
  pairs_.x = {LayoutOf(x), m, shared, x_alone, y_alone, true};
  pairs_.y = {LayoutOf(y), n, shared, y_alone, x_alone, false};
}

std::optional<int> PairsBuilder::ScalesOf(const Tensor* scales) const {
  if (scales == nullptr) return std::nullopt;
  // The other repairs read the rows as they are.
  const Repair repair = pairs_.traits.repair;
  Require(repair == Repair::kNever || repair == Repair::kRescaledNorm, Status::kUnsupported,
          "this metric takes no scales");
  Require(scales->dtype == AccumulatorOf(pairs_.dtype), Status::kDTypeMismatch, "scales is ",
          scales->dtype, ", but must be ", AccumulatorOf(pairs_.dtype));
  RequireShape(*scales, Dims(&pairs_.depth, 1));
  Require(pairs_.depth < 2 || scales->strides[0] == 1, Status::kUnsupported,
          "scales has the stride ", scales->strides[0], ", but must be contiguous");
  return plan_.PlaceOf(*scales);
}

MatrixLayout PairsBuilder::LayoutOf(const Tensor& tensor, int matrix_rank) const {
  MatrixLayout layout;
  layout.operand = plan_.PlaceOf(tensor);
  for (int i = 0; i < pairs_.batch_shape.rank(); ++i) {
    layout.batch_strides.Append(tensor.BroadcastStride(batch_axes_[i] + matrix_rank));
  }
  layout.row_stride = matrix_rank == 2 ? tensor.strides.FromBack(1) : 0;
  // Calling a single column contiguous opens the fast paths to it.
  layout.column_stride =
      matrix_rank == 0 || tensor.shape.FromBack(0) == 1 ? 1 : tensor.strides.FromBack(0);
  return layout;
}

}  // namespace calipers

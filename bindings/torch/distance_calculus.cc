#include "distance_calculus.h"

#include "metric_calculus.h"
#include "tangent_kernel.h"

namespace calipers::adapter {
namespace {

// Rows in float64, of which the irregular ones are replaced by ones. Masking the results instead
// would leave 0 x NaN in their derivatives.
struct RegularRows {
  RegularRows(const Tensor& given, const Tensor& marks)
      : rows(given.to(at::kDouble).masked_fill(marks, 1)), replaced(marks) {}

  Tensor rows;
  Tensor replaced;  // (..., rows, 1)
};

// The pairs of one call, moving along dx and dy.
class MovingPairs {
 public:
  MovingPairs(const MeasuredPairs& pairs, const Tensor& dx, const Tensor& dy)
      : dtype_(pairs.x.scalar_type()),
        self_(!pairs.y.defined()),
        metric_(CalculusOf(pairs.metric, dtype_)),
        pairing_(PairingOf(pairs)),
        x_(Points(pairs.x)),
        y_(self_ ? x_ : Points(pairs.y)),
        dx_(Tangents(OrZeros(dx, pairs.x))),
        dy_(self_ ? dx_ : Tangents(OrZeros(dy, pairs.y))),
        irregular_(PairsWithReplaced(x_, y_)) {}

  Tensor Tangent() const {
    const Tensor tangent = metric_->Tangent(Sets()).masked_fill(Undefined(), kNoDerivative);
    return pairing_->FromMatrices(tangent.to(dtype_));
  }

  // How fast the gradients change. The Hessian is symmetric, so this is also their own gradient.
  TensorPair HessianProduct(const Tensor& grad) const {
    const Tensor weights = pairing_->ToMatrices(grad.to(at::kDouble));
    const MovingSets sets = Sets();
    const auto [of_x, of_y] = metric_->HessianProduct(weights.masked_fill(irregular_, 0), sets);
    const Tensor spoiling = Undefined().logical_and(weights != 0);
    const Tensor x_part = pairing_->CollectX(Totals(of_x, sets.x, spoiling));
    const Tensor y_part = pairing_->CollectY(Totals(of_y, sets.y, spoiling.transpose(-1, -2)));
    if (self_) return {(x_part + y_part).to(dtype_), Tensor()};
    return {x_part.to(dtype_), y_part.to(dtype_)};
  }

  // Clears a derivative of `grad`, or by it, for the pairs that the loss ignores and that would
  // spread NaN. An ordinary pair keeps its value, as its `grad` may just be passing through 0.
  Tensor WithoutIgnored(const Tensor& values, const Tensor& grad) const {
    const Tensor harmful =
        values.isfinite().logical_not().logical_or(pairing_->FromMatrices(irregular_));
    return values.masked_fill(harmful.logical_and(grad == 0), 0);
  }

 private:
  RegularRows Points(const Tensor& points) const {
    return {points, metric_->IrregularRows(points)};
  }

  static RegularRows Tangents(const Tensor& tangents) {
    return {tangents, MetricCalculus::NonFiniteRows(tangents)};
  }

  Tensor PairsWithReplaced(const RegularRows& of_x, const RegularRows& of_y) const {
    return pairing_->SpreadX(of_x.replaced)
        .logical_or(pairing_->SpreadY(of_y.replaced).transpose(-1, -2));
  }

  // The pairs that have no tangent.
  Tensor Undefined() const { return irregular_.logical_or(PairsWithReplaced(dx_, dy_)); }

  MovingSets Sets() const {
    return {pairing_->SpreadX(x_.rows), pairing_->SpreadY(y_.rows), pairing_->SpreadX(dx_.rows),
            pairing_->SpreadY(dy_.rows)};
  }

  // Sums `terms` to the shape of `points`. A row is NaN if its row of `spoiling` marks any pair.
  static Tensor Totals(const Tensor& terms, const Tensor& points, const Tensor& spoiling) {
    std::vector<c10::SymInt> one_column = points.sym_sizes().vec();
    one_column.back() = 1;
    const Tensor spoiled = spoiling.any(-1, true).sum_to_size_symint(one_column) != 0;
    return terms.sum_to_size_symint(points.sym_sizes()).masked_fill(spoiled, kNoDerivative);
  }

  at::ScalarType dtype_;
  bool self_;
  std::unique_ptr<const MetricCalculus> metric_;
  std::unique_ptr<const Pairing> pairing_;
  RegularRows x_, y_, dx_, dy_;
  Tensor irregular_;  // Marks, in the matrices, the pairs with an irregular point.
};

}  // namespace

Tensor DistanceTangent(const MeasuredPairs& pairs, const Tensor& dx, const Tensor& dy) {
  return MovingPairs(pairs, dx, dy).Tangent();
}

void RecordGradients(const Tensor& grad, const MeasuredPairs& pairs, const TensorPair& gradients,
                     const BackwardCall& backward) {
  const auto pairs_of = [pairing = pairs.pairing, metric = pairs.metric](const Tensors& saved) {
    return MeasuredPairs{pairing, metric, saved[1], saved[2], saved[3], saved[4], saved[5]};
  };
  Record({grad, pairs.x, pairs.y, pairs.indices, pairs.offsets, pairs.dist},
         {std::get<0>(gradients), std::get<1>(gradients)},
         {.name = "CalipersDistanceBackwardBackward",
          .backward =
              [pairs_of](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                if (const auto found = TryTangentKernel(pairs_of(saved), saved[0], grads[0],
                                                        grads[1], wanted[1] || wanted[2]))
                  return Tensors{found->tangent, found->of_x, found->of_y, {}, {}, {}};
                const MovingPairs moved(pairs_of(saved), grads[0], grads[1]);
                Tensors result(saved.size());
                if (wanted[0]) result[0] = moved.WithoutIgnored(moved.Tangent(), saved[0]);
                if (wanted[1] || wanted[2]) {
                  std::tie(result[1], result[2]) = moved.HessianProduct(saved[0]);
                }
                return result;
              },
          .forward =
              [&](const Tensors& saved, const Tensors& tangents) {
                const MovingPairs moved(pairs_of(saved), tangents[1], tangents[2]);
                TensorPair linear;
                TensorPair curved;
                if (tangents[0].defined()) {
                  const Tensor change = tangents[0].to(saved[0].scalar_type());
                  linear = backward(moved.WithoutIgnored(change, saved[0]), saved[1], saved[2]);
                }
                if (tangents[1].defined() || tangents[2].defined()) {
                  curved = moved.HessianProduct(saved[0]);
                }
                return Tensors{SumOfDefined(std::get<0>(linear), std::get<0>(curved)),
                               SumOfDefined(std::get<1>(linear), std::get<1>(curved))};
              },
          .options = {static_cast<double>(pairs.metric.kind), pairs.metric.p,
                      static_cast<double>(pairs.pairing)}});
}

}  // namespace calipers::adapter

// "Coarse" points were of 32 bits or fewer. In float64, no product of a few of their values leaves
// the range, and rounding is 2^29 times finer than their own, which allows faster formulas.

#include "metric_calculus.h"

#include <ATen/ops/zeros_like.h>

#include "autograd.h"
#include "differences.h"

namespace calipers::adapter {
namespace {

// What DifferenceProducts may lose: for coarse points, two roundings to float32.
double ProductTolerance(bool coarse) { return coarse ? 0x1p-23 : 0; }

// 0 where the divisor is, in every derivative too.
Tensor DivideOrZero(const Tensor& dividend, const Tensor& divisor) {
  const Tensor zero = divisor == 0;
  return (dividend / divisor.masked_fill(zero, 1)).masked_fill(zero, 0);
}

Tensor PowerOrZero(const Tensor& base, double exponent) {
  const Tensor zero = base == 0;
  return base.masked_fill(zero, 1).pow(exponent).masked_fill(zero, 0);
}

// The largest magnitude of each row, or 1 for a row of zeros. It is a constant to autograd, which
// is right wherever a formula's value does not depend on the magnitude that it works at.
Tensor RowSize(const Tensor& rows) {
  const Tensor sizes = rows.detach().abs();
  const Tensor largest = rows.sym_size(-1) == 0 ? sizes.sum(-1, true) : sizes.amax(-1, true);
  return largest.masked_fill(largest == 0, 1);
}

// A metric given by formulas for the coordinates of each pair. They run one slab at a time, so
// n x m x d values are held only where autograd records them for a further derivative.
class DirectCalculus : public MetricCalculus {
 public:
  Tensor Tangent(const MovingSets& sets) const override {
    return MatrixBySlabs(sets, [&](const Slab& slab) { return SlabTangent(slab); });
  }

  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    std::vector<Tensor> of_x;
    Tensor of_y;
    ForEachSlab(sets, [&](const Slab& slab) {
      const Tensor weights =
          grad.slice(-2, slab.first_row, slab.first_row + slab.rows).unsqueeze(-1);
      // Even between finite rows a term may overflow, and then a weight of 0 makes it NaN.
      const auto unless_ignored = [&](const Tensor& terms) {
        return terms.masked_fill(terms.sum(-1, true).isnan().logical_and(weights == 0), 0);
      };
      const auto [x_terms, y_terms] = SlabCurvature(weights, slab);
      const Tensor kept = unless_ignored(x_terms);
      of_x.push_back(kept.sum(-2));
      of_y =
          SumOfDefined(of_y, y_terms.defined() ? unless_ignored(y_terms).sum(-3) : -kept.sum(-3));
    });
    return {at::cat(of_x, -2), of_y};
  }

 private:
  // How fast each distance changes, as (..., rows, n, 1).
  virtual Tensor SlabTangent(const Slab& slab) const = 0;

  // `weights` times how fast the slopes by x and by y change, each as (..., rows, n, d). A metric
  // of the difference leaves the second undefined, which stands for the negative of the first.
  virtual TensorPair SlabCurvature(const Tensor& weights, const Slab& slab) const = 0;
};

// p = 0, 1 or infinity, whose slopes are constant between kinks.
class PiecewiseLinearCalculus final : public MetricCalculus {
 public:
  PiecewiseLinearCalculus(double p, bool coarse) : p_(p), coarse_(coarse) {}

  // An infinite difference still has a sign.
  Tensor IrregularRows(const Tensor& points) const override { return points.isnan().any(-1, true); }

  Tensor Tangent(const MovingSets& sets) const override {
    return MatrixBySlabs(
        sets, [&](const Slab& slab) { return RowDot(Slopes(slab.x - slab.y), slab.dx - slab.dy); });
  }

  // The zeros depend on every input, as autograd refuses to differentiate by an unused one.
  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    Tensor zero;
    for (const Tensor& input : {grad, sets.x, sets.y, sets.dx, sets.dy}) {
      zero = SumOfDefined(zero, input.sign().sum() * 0);
    }
    return {at::zeros_like(sets.x) + zero, at::zeros_like(sets.y) + zero};
  }

 private:
  Tensor Slopes(const Tensor& differences) const {
    if (p_ == 0) return differences.sign() * 0;
    if (p_ == 1) return differences.sign();
    // Coordinates tie where they do for the gradient, which subtracts coarse points in float32.
    const Tensor sizes = differences.detach().abs().to(coarse_ ? at::kFloat : at::kDouble);
    return differences.sign() * (sizes == RowSize(sizes));
  }

  double p_;
  bool coarse_;
};

// Any other p. With L a pair's largest difference, r its differences over L, e = sign(r)
// |r|^(p - 1) and S = e . r, which lies in [1, d], the slopes are S^(1/p - 1) e. Neither the
// distance nor its power is needed, so either may be out of range.
class PowerCalculus final : public DirectCalculus {
 public:
  explicit PowerCalculus(double p) : p_(p) {}

 private:
  struct Rescaled {
    Rescaled(const Slab& slab, double p) {
      const Tensor differences = slab.x - slab.y;
      largest = RowSize(differences);
      // A difference that overflows gives NaN, but must not pass it on if the pair is ignored.
      ratios = differences.masked_fill(largest.isinf(), 0) / largest;
      powers = p == 2 ? ratios : ratios.sign() * PowerOrZero(ratios.abs(), p - 1);
      sum = RowDot(powers, ratios);
      factor = PowerOrZero(sum, 1 / p - 1);
    }

    Tensor largest, ratios, powers, sum, factor;  // L, r, e, S and S^(1/p - 1).
  };

  Tensor SlabTangent(const Slab& slab) const override {
    const Rescaled pairs(slab, p_);
    return RowDot(pairs.powers * pairs.factor, slab.dx - slab.dy)
        .masked_fill(pairs.largest.isinf(), kNoDerivative);
  }

  // Along v, the slopes change by (p - 1) S^(1/p - 1) (|r|^(p - 2) v - e (e . v) / S) / L.
  TensorPair SlabCurvature(const Tensor& weights, const Slab& slab) const override {
    const Rescaled pairs(slab, p_);
    const Tensor v = slab.dx - slab.dy;
    const Tensor diagonal = p_ == 2 ? v : DivideOrZero(pairs.powers, pairs.ratios) * v;
    const Tensor change =
        diagonal - pairs.powers * DivideOrZero(RowDot(pairs.powers, v), pairs.sum);
    // weights / L may leave the range where the result does not, so it is applied in two halves.
    const Tensor half =
        (weights.detach().abs().sqrt() / pairs.largest.sqrt()).masked_fill(weights == 0, 1);
    const Tensor rest = weights / (pairs.largest * half) * ((p_ - 1) * pairs.factor);
    return {change * half * rest, Tensor()};
  }

  double p_;
};

// p = 2 for coarse points, from the kernels alone.
class CoarseEuclideanCalculus final : public MetricCalculus {
 public:
  Tensor Tangent(const MovingSets& sets) const override { return TangentAt(sets, Lengths(sets)); }

  // With D the distance and t its tangent, the slopes change by (dx - dy) / D - (x - y) t / D^2.
  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    const Tensor dist = Lengths(sets);
    const Tensor weights = DivideOrZero(grad, dist);
    const auto [whole_x, whole_y] = WeightedDifferences(weights, sets.dx, sets.dy);
    const auto [along_x, along_y] =
        WeightedDifferences(weights * DivideOrZero(TangentAt(sets, dist), dist), sets.x, sets.y);
    return {whole_x - along_x, whole_y - along_y};
  }

 private:
  static Tensor Lengths(const MovingSets& sets) {
    return Distances().cdist.call(sets.x, sets.y, CALIPERS_MINKOWSKI, 2);
  }

  static Tensor TangentAt(const MovingSets& sets, const Tensor& dist) {
    return DivideOrZero(DifferenceProducts(sets, ProductTolerance(true)), dist);
  }
};

class SquaredEuclideanCalculus final : public MetricCalculus {
 public:
  explicit SquaredEuclideanCalculus(bool coarse) : coarse_(coarse) {}

  Tensor Tangent(const MovingSets& sets) const override {
    return 2 * DifferenceProducts(sets, ProductTolerance(coarse_));
  }

  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    return WeightedDifferences(2 * grad, sets.dx, sets.dy);
  }

 private:
  bool coarse_;
};

// Rows brought to length 1, with their tangents. A power of two comes out first, which is exact and
// keeps the squares in range.
class UnitRows {
 public:
  UnitRows(const Tensor& points, const Tensor& tangent)
      : power_(RowSize(points).log2().floor().clamp(-1022, 1023).exp2()),
        near_one_(points / power_),
        length_(RowDot(near_one_, near_one_).sqrt()),
        rows_(near_one_ / length_),
        relative_tangent_(tangent / length_ / power_),
        tangent_(Across(relative_tangent_)) {}

  const Tensor& rows() const { return rows_; }
  const Tensor& tangent() const { return tangent_; }

  // What rounding took from rows(), by Dekker's exact product.
  Tensor Remainder() const {
    const Tensor rows = rows_.detach();
    const Tensor length = length_.detach();
    const auto [rows_high, rows_low] = Halves(rows);
    const auto [length_high, length_low] = Halves(length);
    const Tensor product = rows * length;
    const Tensor error = rows_high * length_high - product + rows_high * length_low +
                         rows_low * length_high + rows_low * length_low;
    return (near_one_.detach() - product - error) / length;
  }

  // How fast the points' gradient changes, given the unit rows' `gradient` and its `rate`.
  Tensor RateOfGradient(const Tensor& gradient, const Tensor& rate) const {
    const Tensor turn = tangent_ * RowDot(rows_, gradient) + rows_ * RowDot(tangent_, gradient);
    const Tensor growth = RowDot(rows_, relative_tangent_);
    return (Across(rate - gradient * growth) - turn) / length_ / power_;
  }

 private:
  // Two numbers of 26 bits whose sum is the value.
  static TensorPair Halves(const Tensor& value) {
    const Tensor spread = value * (0x1p27 + 1);
    const Tensor high = spread - (spread - value);
    return {high, value - high};
  }

  Tensor Across(const Tensor& vector) const { return vector - rows_ * RowDot(rows_, vector); }

  Tensor power_, near_one_, length_, rows_, relative_tangent_, tangent_;
};

// Cosine is half the squared distance of the unit rows, so the chain rule goes through these.
class CosineCalculus final : public MetricCalculus {
 public:
  explicit CosineCalculus(bool coarse) : coarse_(coarse) {}

  Tensor IrregularRows(const Tensor& points) const override {
    return NonFiniteRows(points).logical_or((points == 0).all(-1, true));
  }

  Tensor Tangent(const MovingSets& sets) const override {
    const UnitRows x(sets.x, sets.dx);
    const UnitRows y(sets.y, sets.dy);
    const auto products = [&](const Tensor& of_x, const Tensor& of_y) {
      return DifferenceProducts({of_x, of_y, x.tangent(), y.tangent()}, ProductTolerance(coarse_));
    };
    if (coarse_) return products(x.rows(), y.rows());
    // Between nearly parallel rows, the rounding of the unit rows is much of their difference.
    return products(x.rows(), y.rows()) + products(x.Remainder(), y.Remainder());
  }

  // The curvature does not shrink with the angle, so here the remainders do not show.
  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    const UnitRows x(sets.x, sets.dx);
    const UnitRows y(sets.y, sets.dy);
    const auto [grad_x, grad_y] = WeightedDifferences(grad, x.rows(), y.rows());
    const auto [rate_x, rate_y] = WeightedDifferences(grad, x.tangent(), y.tangent());
    return {x.RateOfGradient(grad_x, rate_x), y.RateOfGradient(grad_y, rate_y)};
  }

 private:
  bool coarse_;
};

class InnerProductCalculus final : public MetricCalculus {
 public:
  Tensor Tangent(const MovingSets& sets) const override {
    return sets.dx.matmul(sets.y.transpose(-1, -2)) + sets.x.matmul(sets.dy.transpose(-1, -2));
  }

  TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const override {
    return {grad.matmul(sets.dy), grad.transpose(-1, -2).matmul(sets.dx)};
  }
};

// With s = |x| + |y| and c = sign(x - y) (1 + sign(x) sign(y)), a term's slopes are c |y| / s^2 and
// -c |x| / s^2. Unlike the quotient rule, that does not cancel.
class CanberraCalculus final : public DirectCalculus {
  struct Columns {
    explicit Columns(const Slab& slab)
        : x(slab.x.abs()),
          y(slab.y.abs()),
          c((slab.x - slab.y).sign() * (1 + slab.x.sign() * slab.y.sign())),
          factor(1 - (x + y).isinf().to(at::kDouble) / 2),
          sum(x * factor + y * factor) {}

    Tensor OverSum(const Tensor& values) const { return DivideOrZero(values * factor, sum); }

    Tensor x, y, c;      // |x|, |y| and c.
    Tensor factor, sum;  // The sum is s times a factor, which is 1/2 where s overflows.
  };

  // |y| dx - |x| dy cancels for close points that move together, so their common size comes out.
  Tensor SlabTangent(const Slab& slab) const override {
    const Columns columns(slab);
    const Tensor common = columns.x.minimum(columns.y).detach();
    const Tensor change = columns.OverSum(common) * (slab.dx - slab.dy) +
                          columns.OverSum(columns.y - common) * slab.dx -
                          columns.OverSum(columns.x - common) * slab.dy;
    return columns.OverSum(columns.c * change).sum(-1, true);
  }

  TensorPair SlabCurvature(const Tensor& weights, const Slab& slab) const override {
    const Columns columns(slab);
    const Tensor x_growth = columns.OverSum(columns.c * slab.x.sign() * slab.dx);
    const Tensor y_growth = columns.OverSum(columns.c * slab.y.sign() * slab.dy);
    const Tensor growth = 2 * (x_growth + y_growth);
    return {columns.OverSum(weights * (y_growth - columns.OverSum(columns.y) * growth)),
            columns.OverSum(weights * (columns.OverSum(columns.x) * growth - x_growth))};
  }
};

std::unique_ptr<const MetricCalculus> MinkowskiCalculus(double p, bool coarse) {
  if (p == 0 || p == 1 || std::isinf(p))
    return std::make_unique<PiecewiseLinearCalculus>(p, coarse);
  if (p == 2 && coarse) return std::make_unique<CoarseEuclideanCalculus>();
  return std::make_unique<PowerCalculus>(p);
}

}  // namespace

std::unique_ptr<const MetricCalculus> CalculusOf(calipers_metric metric, at::ScalarType dtype) {
  const bool coarse = dtype != at::kDouble;
  switch (metric.kind) {
    case CALIPERS_MINKOWSKI:
      return MinkowskiCalculus(metric.p, coarse);
    case CALIPERS_SQEUCLIDEAN:
      return std::make_unique<SquaredEuclideanCalculus>(coarse);
    case CALIPERS_COSINE:
      return std::make_unique<CosineCalculus>(coarse);
    case CALIPERS_INNER_PRODUCT:
      return std::make_unique<InnerProductCalculus>();
    case CALIPERS_CANBERRA:
      return std::make_unique<CanberraCalculus>();
  }
  TORCH_CHECK_NOT_IMPLEMENTED(false,
                              "calipers has no forward mode or second derivative for metric ",
                              static_cast<int>(metric.kind));
}

}  // namespace calipers::adapter

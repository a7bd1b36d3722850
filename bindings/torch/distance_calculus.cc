#include "distance_calculus.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/triu_indices.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

namespace calipers::adapter {
namespace {

// The most coordinate differences that exist at a time.
constexpr int64_t kSlabElements = int64_t{1} << 20;

int64_t SizeAt(const Tensor& tensor, int64_t dim) {
  return tensor.sym_size(dim).guard_int(__FILE__, __LINE__);
}

// 0 where the divisor is, in every derivative too.
Tensor DivideOrZero(const Tensor& dividend, const Tensor& divisor) {
  const Tensor zero = divisor == 0;
  return (dividend / divisor.masked_fill(zero, 1)).masked_fill(zero, 0);
}

Tensor PowerOrZero(const Tensor& base, double exponent) {
  const Tensor zero = base == 0;
  return base.masked_fill(zero, 1).pow(exponent).masked_fill(zero, 0);
}

// A motion with both sets and directions defined, in the dtype to compute in.
class Pairs {
 public:
  // Cosine is left to the callers.
  explicit Pairs(const Motion& motion)
      : squared_(motion.metric.kind == CALIPERS_SQEUCLIDEAN), p_(squared_ ? 2 : motion.metric.p) {
    // Matrix products cancel, which costs nothing that float32 can see if they run in float64.
    by_products_ = p_ == 2 && motion.x.scalar_type() != at::kDouble;
    const at::ScalarType dtype =
        by_products_ ? at::kDouble : at::promote_types(motion.x.scalar_type(), at::kFloat);
    x_ = motion.x.to(dtype);
    dx_ = motion.dx.defined() ? motion.dx.to(dtype) : at::zeros_like(x_);
    const bool self = !motion.y.defined();
    y_ = self ? x_ : motion.y.to(dtype);
    dy_ = self ? dx_ : motion.dy.defined() ? motion.dy.to(dtype) : at::zeros_like(y_);
    dist_ = Distances().cdist.call(x_, self ? OptionalTensor() : y_, motion.metric.kind, p_);
  }

  Tensor Tangent() const {
    if (by_products_) {
      return OverDistance((x_ * dx_).sum(-1).unsqueeze(-1) + (y_ * dy_).sum(-1).unsqueeze(-2) -
                              x_.matmul(dy_.mT()) - dx_.matmul(y_.mT()),
                          dist_);
    }
    std::vector<Tensor> rows;
    ForEachSlab([&](const Slab& slab) { rows.push_back((slab.slopes * slab.velocity).sum(-1)); });
    return at::cat(rows, -2);
  }

  // With the batch shape of the pairs.
  TensorPair Hessian(const Tensor& grad) const {
    const Tensor weights = OverDistance(grad.to(dist_.scalar_type()), dist_);
    if (squared_) return WeightedDifferences(weights, dx_, dy_);
    if (by_products_) {
      const auto [stretch_x, stretch_y] = WeightedDifferences(weights, dx_, dy_);
      const auto [turn_x, turn_y] =
          WeightedDifferences(weights * DivideOrZero(Tangent(), dist_), x_, y_);
      return {stretch_x - turn_x, stretch_y - turn_y};
    }
    std::vector<Tensor> rows;
    Tensor columns;
    ForEachSlab([&](const Slab& slab) {
      const Tensor terms = weights.narrow(-2, slab.row, slab.rows).unsqueeze(-1) * Bend(slab);
      rows.push_back(terms.sum(-2));
      columns = columns.defined() ? columns - terms.sum(-3) : -terms.sum(-3);
    });
    return {at::cat(rows, -2), columns};
  }

 private:
  // Some rows of x against all of y, with a last dimension of coordinates.
  struct Slab {
    int64_t row, rows;
    Tensor ratios;  // |x - y| / distance
    Tensor slopes;
    Tensor velocity;
  };

  // The sums of weights x (a_i - b_j) over j, and of its negative over i.
  static TensorPair WeightedDifferences(const Tensor& weights, const Tensor& a, const Tensor& b) {
    return {weights.sum(-1).unsqueeze(-1) * a - weights.matmul(b),
            weights.sum(-2).unsqueeze(-1) * b - weights.mT().matmul(a)};
  }

  // The factor between a difference and its slope at p = 2.
  Tensor OverDistance(const Tensor& value, const Tensor& dist) const {
    return squared_ ? 2 * value : DivideOrZero(value, dist);
  }

  bool PiecewiseLinear() const { return p_ == 0 || p_ == 1 || std::isinf(p_); }

  Tensor Slopes(const Tensor& diff, const Tensor& dist, const Tensor& ratios) const {
    if (p_ == 2) return OverDistance(diff, dist);
    if (!PiecewiseLinear()) return diff.sign() * PowerOrZero(ratios, p_ - 1);
    return p_ <= 1 ? diff.sign() * p_ : diff.sign() * (diff.abs() == dist);
  }

  // The distance times the rate at which the slopes change.
  Tensor Bend(const Slab& slab) const {
    if (PiecewiseLinear()) return slab.velocity * 0;
    const Tensor tangent = (slab.slopes * slab.velocity).sum(-1, true);
    const Tensor stretch =
        p_ == 2 ? slab.velocity : PowerOrZero(slab.ratios, p_ - 2) * slab.velocity;
    return (p_ - 1) * (stretch - slab.slopes * tangent);
  }

  template <class Body>
  void ForEachSlab(const Body& body) const {
    const int64_t m = SizeAt(x_, -2);
    const int64_t all = dist_.sym_numel().guard_int(__FILE__, __LINE__) * SizeAt(x_, -1);
    const int64_t step = std::max<int64_t>(all == 0 ? m : kSlabElements * m / all, 1);
    for (int64_t row = 0; row == 0 || row < m; row += step) {
      const int64_t rows = std::min(step, m - row);
      const auto of_slab = [&](const Tensor& matrix) { return matrix.narrow(-2, row, rows); };
      const Tensor diff = of_slab(x_).unsqueeze(-2) - y_.unsqueeze(-3);
      const Tensor dist = of_slab(dist_).unsqueeze(-1);
      const Tensor ratios =
          p_ == 2 || PiecewiseLinear() ? Tensor() : DivideOrZero(diff.abs(), dist);
      body(Slab{row, rows, ratios, Slopes(diff, dist, ratios),
                of_slab(dx_).unsqueeze(-2) - dy_.unsqueeze(-3)});
    }
  }

  bool squared_;
  double p_;
  bool by_products_;
  Tensor x_, y_, dx_, dy_, dist_;
};

// Cosine is half the squared distance of unit rows, so the chain rule goes through these.
struct UnitRows {
  UnitRows(const Tensor& points, const Tensor& direction) {
    if (!points.defined()) return;
    const Tensor wide = points.to(at::kDouble);
    length = (wide * wide).sum(-1, true).sqrt();
    rows = wide / length;
    motion = direction.defined() ? direction.to(at::kDouble) : at::zeros_like(rows);
    velocity = Project(motion);
  }

  static Tensor Dot(const Tensor& a, const Tensor& b) { return (a * b).sum(-1, true); }

  Tensor Project(const Tensor& vector) const {
    return (vector - rows * Dot(rows, vector)) / length;
  }

  // How fast Project(gradient) changes, if the gradient itself changes at `rate`.
  Tensor RateOfProjection(const Tensor& gradient, const Tensor& rate) const {
    const Tensor turn = velocity * Dot(rows, gradient) + rows * Dot(velocity, gradient);
    return Project(rate) - (turn + Project(gradient) * Dot(rows, motion)) / length;
  }

  Tensor length, rows, motion, velocity;
};

Motion OnTheSphere(const UnitRows& x, const UnitRows& y) {
  return {x.rows, y.rows, x.velocity, y.velocity, {CALIPERS_SQEUCLIDEAN, 2}};
}

TensorPair CosineHessianProduct(const Tensor& grad, const Motion& motion) {
  const UnitRows x(motion.x, motion.dx);
  const UnitRows y(motion.y, motion.dy);
  const Tensor half = grad.to(at::kDouble) / 2;
  const auto [rate_x, rate_y] = HessianProduct(half, OnTheSphere(x, y));
  // The gradient is linear in the rows: it is the Hessian's product with them.
  const auto [grad_x, grad_y] =
      HessianProduct(half, {x.rows, y.rows, x.rows, y.rows, {CALIPERS_SQEUCLIDEAN, 2}});
  const at::ScalarType dtype = motion.x.scalar_type();
  return {x.RateOfProjection(grad_x, rate_x).to(dtype),
          motion.y.defined() ? y.RateOfProjection(grad_y, rate_y).to(dtype) : Tensor()};
}

Tensor UpperIndices(int64_t n, const Tensor& like) {
  const Tensor indices = at::triu_indices(n, n, 1, like.options().dtype(at::kLong));
  return indices[0] * n + indices[1];
}

}  // namespace

Tensor DistanceTangent(const Motion& motion) {
  const at::ScalarType dtype = motion.x.scalar_type();
  if (motion.metric.kind != CALIPERS_COSINE) return Pairs(motion).Tangent().to(dtype);
  return (Pairs(OnTheSphere({motion.x, motion.dx}, {motion.y, motion.dy})).Tangent() / 2).to(dtype);
}

TensorPair HessianProduct(const Tensor& grad, const Motion& motion) {
  if (motion.metric.kind == CALIPERS_COSINE) return CosineHessianProduct(grad, motion);
  const auto [of_x, of_y] = Pairs(motion).Hessian(grad);
  const auto like = [](const Tensor& gradient, const Tensor& points) {
    return gradient.sum_to_size_symint(points.sym_sizes()).to(points.scalar_type());
  };
  if (!motion.y.defined()) return {like(of_x + of_y, motion.x), Tensor()};
  return {like(of_x, motion.x), like(of_y, motion.y)};
}

Tensor Condense(const Tensor& matrix) {
  return matrix.flatten(-2).index_select(-1, UpperIndices(SizeAt(matrix, -1), matrix));
}

Tensor UpperTriangle(const Tensor& condensed, int64_t n) {
  std::vector<c10::SymInt> shape = condensed.sym_sizes().vec();
  shape.back() = n * n;
  return at::zeros_symint(shape, condensed.options())
      .index_add(-1, UpperIndices(n, condensed), condensed)
      .unflatten(-1, {n, n});
}

}  // namespace calipers::adapter

// The tangents and second derivatives of each metric. They are composed of differentiable
// operators, so that every higher order follows. At a kink, a derivative counts as 0.
#pragma once

#include <limits>
#include <memory>

#include "moving_sets.h"

namespace calipers::adapter {

inline constexpr double kNoDerivative = std::numeric_limits<double>::quiet_NaN();

// Points and tangents come in float64 and leave in it. Irregular rows have been replaced by ones.
class MetricCalculus {
 public:
  virtual ~MetricCalculus() = default;

  // Marks, as (..., rows, 1), the rows whose distances have no derivatives.
  virtual Tensor IrregularRows(const Tensor& points) const { return NonFiniteRows(points); }

  // How fast the matrix of distances changes.
  virtual Tensor Tangent(const MovingSets& sets) const = 0;

  // How fast cdist_backward(grad, x, y) changes. The caller sums over broadcast batches.
  virtual TensorPair HessianProduct(const Tensor& grad, const MovingSets& sets) const = 0;

  static Tensor NonFiniteRows(const Tensor& rows) {
    return rows.isfinite().all(-1, true).logical_not();
  }
};

// For points that were of `dtype`. Refuses a kind of metric that it does not know.
std::unique_ptr<const MetricCalculus> CalculusOf(calipers_metric metric, at::ScalarType dtype);

}  // namespace calipers::adapter

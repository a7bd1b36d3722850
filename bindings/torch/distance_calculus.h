// Tangents and second derivatives of distances, composed of differentiable operators so that every
// higher order follows. Where a distance or a slope has a kink, its derivative counts as 0.
#pragma once

#include "distance.h"

namespace calipers::adapter {

// Two sets of points, or one against itself, and a direction in which they move.
struct Motion {
  Tensor x, y;    // y is undefined for x against itself.
  Tensor dx, dy;  // Undefined means at rest.
  calipers_metric metric;
};

// How fast the matrix of distances changes.
Tensor DistanceTangent(const Motion& motion);

// How fast cdist_backward(grad, x, y) changes. The Hessian is symmetric, so this is also its
// gradient with respect to the points.
TensorPair HessianProduct(const Tensor& grad, const Motion& motion);

// Between the upper triangle of an n x n matrix and condensed order.
Tensor Condense(const Tensor& matrix);
Tensor UpperTriangle(const Tensor& condensed, int64_t n);

}  // namespace calipers::adapter

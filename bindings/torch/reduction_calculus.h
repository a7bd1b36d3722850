// Forward mode and all higher derivatives of reductions, in memory that grows with the points.
//
// With g the incoming gradient, L = sum(g out) is a function of Z = (x, g, y, values, scale), and
// its gradient is the backward pass together with `out`. The Hessian of L is symmetric, so its
// product with a direction gives every tangent and every second derivative.
#pragma once

#include "distance.h"

namespace calipers::adapter {

// An undefined part of a direction is zero.
struct ReductionPoint {
  Tensor x, grad, y, values, scale;
};

struct ReductionOptions {
  OptionalTensor x_lengths, y_lengths;
  int64_t kind;
  calipers_metric metric;
};

// Each part of the result has all batches, and its scale ends in a dimension for the scales.
ReductionPoint HessianProductAt(const ReductionPoint& point, const ReductionPoint& direction,
                                const ReductionOptions& options);

}  // namespace calipers::adapter

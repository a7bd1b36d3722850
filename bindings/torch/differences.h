// The two bilinear forms in the differences of rows. Neither holds n x m x d values, and their
// derivatives are again these two, so that is true of every order.
#pragma once

#include "moving_sets.h"

namespace calipers::adapter {

// The matrix of (x_i - y_j) . (dx_i - dy_j). An entry is as accurate as subtracting first makes it,
// or else within the relative `tolerance`, which allows matrix products.
Tensor DifferenceProducts(const MovingSets& sets, double tolerance);

// The sums of weights_ij (x_i - y_j) over j, and of their negatives over i, shaped as x and y.
TensorPair WeightedDifferences(const Tensor& weights, const Tensor& x, const Tensor& y);

}  // namespace calipers::adapter

// Greedy sampling of points that lie far from each other.
#pragma once

#include "ops/search.h"

namespace calipers {

Tensor InferFarthestPoints(const Tensor& x, int64_t k);

Plan PlanFarthestPoints(const Context& context, const Tensor& x, const Tensor* lengths,
                        const Metric& metric, int64_t start, const Tensor& indices);

}  // namespace calipers

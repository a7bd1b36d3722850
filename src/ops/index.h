// An index: what a back end prepares once for a set of points, so that searches of it run faster.
#pragma once

#include "ops/search.h"

namespace calipers {

Tensor InferIndex(const Tensor& y, const Metric& metric);

// Checks that a tensor has the dtype and size of an index of y.
void CheckIndex(const Tensor& y, const Metric& metric, const Tensor& index);

Plan PlanIndex(const Context& context, const Tensor& y, const Metric& metric, const Tensor& index);

}  // namespace calipers

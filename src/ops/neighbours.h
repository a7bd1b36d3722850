// Nearest neighbours one way and both ways, and their gradient.
#pragma once

#include "ops/search.h"

namespace calipers {

Tensor InferKnn(const Tensor& x, const Tensor& y, int64_t k);

// `bound` says whether the mask and the index count among the plan's tensors, even if left out.
Plan PlanKnn(const Context& context, const Search& search, bool bound, const Neighbours& out);

Plan PlanChamfer(const Context& context, const Search& search, const Neighbours& of_x,
                 const Neighbours& of_y);

Plan PlanKnnBackward(const Context& context, const Tensor& x, const Tensor& y, const Metric& metric,
                     const Neighbours& grad, const Tensor* grad_x, const Tensor* grad_y);

}  // namespace calipers

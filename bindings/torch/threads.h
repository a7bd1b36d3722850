// Chooses between PyTorch's threads and the calling one.
//
// OpenMP does not survive fork: a child that starts threads hangs if its parent had started any.
// Programs avoid that by keeping their calls small, so a call that stock would run on one thread
// must stay on one here, even where more would be faster.
#pragma once

#include <ATen/core/Tensor.h>

#include "calipers/calipers.h"

namespace calipers::adapter {

// PyTorch's threads, for an operator that stock lacks.
calipers_context TorchThreads();

// For division, casts and the gradient of acos.
calipers_context ElementwiseThreads(const at::Tensor& out);
calipers_context AcosThreads(const at::Tensor& out);

// `dist` holds the distances between the rows of x and those of y.
calipers_context CdistThreads(const at::Tensor& x, const at::Tensor& y, double p,
                              const at::Tensor& dist);
calipers_context PdistThreads(const at::Tensor& x, const at::Tensor& dist);
calipers_context DistanceBackwardThreads(const at::Tensor& x);

}  // namespace calipers::adapter

// Second derivatives from the library's tangent kernel. It serves the usual case: a double backward
// pass on plain tensors of moderate size, whose results will not be differentiated again.
#pragma once

#include "pairing.h"

namespace calipers::adapter {

struct SecondDerivatives {
  Tensor tangent;     // This is how fast the distances change.
  Tensor of_x, of_y;  // These are how fast their gradients do, if that was asked for.
};

// Gives nothing if the kernel does not serve the case. An undefined tangent is zero.
std::optional<SecondDerivatives> TryTangentKernel(const MeasuredPairs& pairs, const Tensor& grad,
                                                  const Tensor& dx, const Tensor& dy,
                                                  bool wants_rates);

}  // namespace calipers::adapter

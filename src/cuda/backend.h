// The kernels for NVIDIA GPUs.
#pragma once

#include "core/backend.h"

namespace calipers::cuda {

// This gives null in a build without them. Nothing touches the driver before a kernel runs.
const Backend* BuiltBackend();

}  // namespace calipers::cuda

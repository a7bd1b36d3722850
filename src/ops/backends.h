// Picks the back end of a device.
#pragma once

#include "core/backend.h"
#include "core/tensor.h"

namespace calipers {

const Backend& BackendFor(const Device& device);

}  // namespace calipers

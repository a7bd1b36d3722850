// Chooses at run time among the builds of the CPU kernels.
#pragma once

#include <span>
#include <string_view>

#include "core/backend.h"

namespace calipers::cpu {

// Best first.
std::span<const Backend* const> SupportedBackends();

const Backend& ActiveBackend();
void ActivateBackend(std::string_view name);

}  // namespace calipers::cpu

#include "ops/backends.h"

#include "core/error.h"
#include "cpu/instruction_sets.h"

namespace calipers {

const Backend& BackendFor(const Device& device) {
  Require(device.type == Device::Type::kCpu, Status::kUnsupported,
          "this build has no back end for ", device);
  return cpu::ActiveBackend();
}

}  // namespace calipers

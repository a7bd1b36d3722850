#include "ops/backends.h"

#include "core/error.h"
#include "cpu/instruction_sets.h"
#include "cuda/backend.h"

namespace calipers {

bool HasBackend(Device::Type type) {
  return type == Device::Type::kCpu || cuda::BuiltBackend() != nullptr;
}

const Backend& BackendFor(const Device& device) {
  if (device.type == Device::Type::kCpu) return cpu::ActiveBackend();
  Require(HasBackend(device.type), Status::kUnsupported, "this build has no back end for ", device,
          "; build it with the CMake option CALIPERS_CUDA=ON");
  return *cuda::BuiltBackend();
}

}  // namespace calipers

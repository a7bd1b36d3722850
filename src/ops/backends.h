// Picks the back end of a device.
#pragma once

#include "core/backend.h"
#include "core/error.h"
#include "core/plan.h"
#include "core/tensor.h"

namespace calipers {

bool HasBackend(Device::Type type);
const Backend& BackendFor(const Device& device);

// Gives the plan the kernel that the device's back end makes for the job.
template <class Job>
void SetKernel(Plan& plan, const Device& device, KernelMaker<Job> Backend::* make,
               const Context& context, const Job& job) {
  const Backend& backend = BackendFor(device);
  plan.AddKernel(backend.name, (backend.*make)(context, job));
}

}  // namespace calipers

#include "cuda/backend.h"

#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// Runs `body` with a device current, and then restores the caller's.
template <class Body>
void OnDevice(const Device& device, const Body& body) {
  int previous = 0;
  Check(cudaGetDevice(&previous), "find a GPU with a suitable driver");
  if (previous == device.index) return body();
  Check(cudaSetDevice(device.index), "select the tensors' device");
  const auto restore = [&] { Check(cudaSetDevice(previous), "restore the caller's device"); };
  try {
    body();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(const Device& device, Launches launches)
      : device_(device), launches_(std::move(launches)) {
    launches_(Queue(workspace_size_), {});
  }

  int64_t WorkspaceSize() const override { return workspace_size_; }

  void Run(const Pointers& data, std::byte* workspace, void* stream) const override {
    OnDevice(device_,
             [&] { launches_(Queue(workspace, static_cast<cudaStream_t>(stream)), data); });
  }

 private:
  Device device_;
  Launches launches_;
  int64_t workspace_size_ = 0;
};

template <auto kPlan, class Job>
std::unique_ptr<Kernel> MakeKernel(const Context& /*context*/, const Job& job) {
  if constexpr (std::is_same_v<Job, ElementwiseJob>) {
    return std::make_unique<DeviceKernel>(job.device, kPlan(job));
  } else {
    return std::make_unique<DeviceKernel>(job.pairs.device, kPlan(job));
  }
}

constexpr Backend kBackend = {
    .name = "cuda",
    .elementwise = MakeKernel<PlanElementwise>,
    .distance = MakeKernel<PlanDistance>,
    .distance_backward = MakeKernel<PlanDistanceBackward>,
    .neighbours = MakeKernel<PlanNeighbours>,
    .neighbours_backward = MakeKernel<PlanNeighboursBackward>,
};

}  // namespace

const Backend* BuiltBackend() { return &kBackend; }

}  // namespace calipers::cuda

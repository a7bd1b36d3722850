#include "cuda/backend.h"

#include <cudaTypedefs.h>

#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

template <class Function>
Function DriverFunction(const char* name) {
  constexpr unsigned kInterfaceVersion = 12000;
  void* function = nullptr;
  Check(cudaGetDriverEntryPointByVersion(name, &function, kInterfaceVersion, cudaEnableDefault),
        "find a GPU with a suitable driver");
  return reinterpret_cast<Function>(function);
}

// Makes a device current while it lives. It restores the caller's context and not its device: a
// fresh thread has none, and selecting device 0 for it would make a context there.
class CurrentDevice {
 public:
  explicit CurrentDevice(const Device& device) {
    static const auto get_context = DriverFunction<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
    static const auto set_context = DriverFunction<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
    restore_ = set_context;
    get_context(&previous_);
    // A context of the caller's own, on the right device, is the one that its stream belongs to.
    int current = -1;
    if (previous_ != nullptr) Check(cudaGetDevice(&current), "find the current device");
    if (current != device.index) Check(cudaSetDevice(device.index), "select the tensors' device");
  }
  CurrentDevice(const CurrentDevice&) = delete;
  ~CurrentDevice() { restore_(previous_); }

 private:
  CUcontext previous_ = nullptr;
  PFN_cuCtxSetCurrent_v4000 restore_;
};

class DeviceKernel final : public Kernel {
 public:
  DeviceKernel(const Device& device, Launches launches)
      : device_(device), launches_(std::move(launches)) {
    launches_(Queue(workspace_size_), {});
  }

  int64_t WorkspaceSize() const override { return workspace_size_; }

  void Run(const Pointers& data, std::byte* workspace, void* stream) const override {
    const CurrentDevice current(device_);
    launches_(Queue(workspace, static_cast<cudaStream_t>(stream)), data);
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
    .tangent = MakeKernel<PlanTangent>,
    .neighbours = MakeKernel<PlanNeighbours>,
    .neighbours_backward = MakeKernel<PlanNeighboursBackward>,
    .radius = MakeKernel<PlanRadius>,
    .farthest_points = MakeKernel<PlanFarthestPoints>,
    .reduction = MakeKernel<PlanReduction>,
};

}  // namespace

const Backend* BuiltBackend() { return &kBackend; }

}  // namespace calipers::cuda

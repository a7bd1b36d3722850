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

template <class Job, void (*kEnqueue)(Queue, const Job&, const Pointers&)>
class Launches final : public Kernel {
 public:
  static std::unique_ptr<Kernel> Make(const Context& /*context*/, const Job& job) {
    return std::make_unique<Launches>(job);
  }

  explicit Launches(const Job& job) : job_(job) { kEnqueue(Queue(workspace_size_), job_, {}); }

  int64_t WorkspaceSize() const override { return workspace_size_; }

  void Run(const Pointers& data, std::byte* workspace, void* stream) const override {
    OnDevice(device(),
             [&] { kEnqueue(Queue(workspace, static_cast<cudaStream_t>(stream)), job_, data); });
  }

 private:
  Device device() const {
    if constexpr (std::is_same_v<Job, ElementwiseJob>) {
      return job_.device;
    } else {
      return job_.pairs.device;
    }
  }

  Job job_;
  int64_t workspace_size_ = 0;
};

constexpr Backend kBackend = {
    .name = "cuda",
    .elementwise = Launches<ElementwiseJob, EnqueueElementwise>::Make,
    .distance = Launches<DistanceJob, EnqueueDistance>::Make,
    .distance_backward = Launches<DistanceBackwardJob, EnqueueDistanceBackward>::Make,
    .neighbours = Launches<NeighbourJob, EnqueueNeighbours>::Make,
    .neighbours_backward = Launches<NeighbourBackwardJob, EnqueueNeighboursBackward>::Make,
};

}  // namespace

const Backend* BuiltBackend() { return &kBackend; }

}  // namespace calipers::cuda

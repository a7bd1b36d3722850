#include "threads.h"

#include <ATen/Parallel.h>
#include <pthread.h>
#include <torch/csrc/stable/c/shim.h>

namespace calipers::adapter {
namespace {

// Stock starts threads for more than this many elements.
constexpr int64_t kElementwiseGrain = 32768;
// The same for the functions of its vector math library, such as acos and sqrt.
constexpr int64_t kVectorMathGrain = 2048;
// The same for the coordinate differences of its distance loops.
constexpr int64_t kDistanceGrain = 2048;
// With more rows than this in either set, stock may compute p = 2 as a matrix product.
constexpr int64_t kMostRowsWithoutProduct = 25;

// at::parallel_for is inline OpenMP, and would use this compiler's runtime, which need not be
// torch's.
void ParallelFor(void* /*host*/, int64_t count, calipers_task task, void* argument) {
  std::pair call(task, argument);
  const ParallelFunc range = [](int64_t begin, int64_t end, void* pointer) {
    const auto& [function, data] = *static_cast<decltype(call)*>(pointer);
    for (int64_t index = begin; index < end; ++index) function(data, index);
  };
  TORCH_CHECK(torch_parallel_for(0, count, 1, range, &call) == 0, "PyTorch's threads failed");
}

calipers_context ThreadsIf(bool allowed) {
  return {ParallelFor, nullptr, allowed && !at::in_parallel_region() ? at::get_num_threads() : 1};
}

bool FillsDistanceGrain(const at::Tensor& x, const at::Tensor& dist) {
  return dist.numel() > std::max<int64_t>(1, kDistanceGrain / std::max<int64_t>(1, x.size(-1)));
}

// Whether stock would have started this thread's team for a distance in this very process.
thread_local bool forward_had_threads = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forward_had_threads = false; });

calipers_context ForwardThreadsIf(bool allowed) {
  const calipers_context context = ThreadsIf(allowed);
  if (context.threads > 1) forward_had_threads = true;
  return context;
}

}  // namespace

calipers_context TorchThreads() { return ThreadsIf(true); }

calipers_context ElementwiseThreads(const at::Tensor& out) {
  return ThreadsIf(out.numel() > kElementwiseGrain);
}

calipers_context AcosThreads(const at::Tensor& out) {
  return ThreadsIf(out.numel() > kVectorMathGrain);
}

calipers_context CdistThreads(const at::Tensor& x, const at::Tensor& y, double p,
                              const at::Tensor& dist) {
  // The product's own threshold is the BLAS library's secret. Those of the squares before it and
  // of the roots after it are known.
  const bool may_be_product = p == 2 && std::max(x.size(-2), y.size(-2)) > kMostRowsWithoutProduct;
  return ForwardThreadsIf(FillsDistanceGrain(x, dist) &&
                          (!may_be_product || dist.numel() > kVectorMathGrain ||
                           std::max(x.numel(), y.numel()) > kElementwiseGrain));
}

calipers_context PdistThreads(const at::Tensor& x, const at::Tensor& dist) {
  return ForwardThreadsIf(FillsDistanceGrain(x, dist));
}

// Stock's gradient loops are serial on short rows, however many there are, though it zeroes a large
// result in parallel. But once a forward pass has started threads, using them adds no way to hang.
calipers_context DistanceBackwardThreads(const at::Tensor& x) {
  return ThreadsIf(forward_had_threads || x.numel() > kElementwiseGrain);
}

}  // namespace calipers::adapter

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/sequences.cuh"

namespace calipers::cuda {
namespace {

// CUB can only tell its need on a device, which planning does not touch. It takes a few counters
// for each thousand elements, and refuses to run if this should ever be too little.
size_t CubBytesFor(int64_t count) { return count + (64 << 10); }

}  // namespace

void EnqueueSort(Queue queue, uint64_t* keys, int64_t count, int first_bit, int end_bit) {
  cub::DoubleBuffer<uint64_t> buffers(keys, queue.Take<uint64_t>(count));
  size_t bytes = CubBytesFor(count);
  void* const scratch = queue.Take<std::byte>(static_cast<int64_t>(bytes));
  if (queue.only_sizes() || count == 0) return;
  Check(cub::DeviceRadixSort::SortKeys(scratch, bytes, buffers, count, first_bit, end_bit,
                                       queue.stream()),
        "sort");
  if (buffers.Current() == keys) return;
  Check(cudaMemcpyAsync(keys, buffers.Current(), count * sizeof *keys, cudaMemcpyDeviceToDevice,
                        queue.stream()),
        "copy");
}

void EnqueueRunningSums(Queue queue, int64_t* values, int64_t count) {
  size_t bytes = CubBytesFor(count);
  void* const scratch = queue.Take<std::byte>(static_cast<int64_t>(bytes));
  if (queue.only_sizes()) return;
  Check(cub::DeviceScan::InclusiveSum(scratch, bytes, values, values, count, queue.stream()),
        "sum");
}

}  // namespace calipers::cuda

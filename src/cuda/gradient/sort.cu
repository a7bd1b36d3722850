#include "cuda/gradient/sort.cuh"
#include "cuda/launch.cuh"

namespace calipers::cuda {
namespace {

// Merges sorted runs, several at a time: a key's place is the number of smaller ones in them all.
struct MergeRuns {
  static constexpr int kGroup = 8;

  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    const int64_t within = number % length;
    const int64_t offset = within % (run * kGroup);
    const int64_t first = number - offset;
    const int64_t count = math::Min(run * kGroup, length - (within - offset));
    const uint64_t key = from[number];
    int64_t place = 0;
    for (int64_t at = 0; at < count; at += run) {
      place += CountBelow(from + first + at, math::Min(run, count - at), key);
    }
    to[first + place] = key;
  }

  uint64_t* from;
  uint64_t* to;
  int64_t length, run;
};

}  // namespace

void EnqueueSort(Queue queue, uint64_t* keys, int64_t segments, int64_t length) {
  MergeRuns merge = {keys, queue.Take<uint64_t>(segments * length), length, 1};
  // A pass over sorted keys only copies them, which brings them back from the second buffer.
  for (; merge.run < length || merge.from != keys; merge.run *= MergeRuns::kGroup) {
    LaunchEach(queue, segments * length, merge);
    std::swap(merge.from, merge.to);
  }
}

}  // namespace calipers::cuda

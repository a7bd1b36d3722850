// Farthest points by the plain greedy loop, in which each pick meets every row. A small set has one
// block, which makes all its picks. A large one is split into parts, and each pick is a launch.

#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/pairs/ordered_pair.cuh"
#include "math/order.h"

namespace calipers::cuda {
namespace {

template <class T>
struct Sample {
  static constexpr int kThreads = 512;
  static constexpr int kResidentBlocks = 1;

  // A row's gap is the order of its distance to the nearest pick. It is 0 once the row is picked.
  using Gap = math::UnsignedOf<T>;

  // The row that is next in line, among some. A higher standing goes first, and then a lower row.
  struct Leader {
    __device__ void Meet(const Leader& other) {
      if (other.standing > standing || (other.standing == standing && other.row < row))
        *this = other;
    }

    Gap standing;
    int64_t row;
  };

  struct Shared {
    Leader leaders[2][kThreads / kWarpSize];
  };

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block;
    const int64_t part = DivideOff(batch, parts);
    const int64_t length = lengths.Of(pairs, batch);
    const int64_t share = CeilDiv(length, parts);
    const OrderedBatch<T> points = {sets, batch};
    int64_t* const picks = &indices.At(pairs, batch, 0, 0);
    // A launch reads the leaders that the one before wrote, while it writes its own.
    const auto leaders_of = [&](int64_t number) {
      return leaders + (2 * batch + number % 2) * parts;
    };

    Leader own = {0, kMaxSize};
    for (int64_t at = Thread(); first_pick > 0 && at < parts; at += kThreads)
      own.Meet(leaders_of(first_pick)[at]);
    for (int64_t number = first_pick; number < end_pick; ++number) {
      // A start beyond a batch's length cannot be reported without a synchronisation.
      const int64_t pick =
          number == 0 ? math::Min(start, length - 1) : Best(own, shared.leaders[number % 2]).row;
      if (part == 0 && Thread() == 0)
        picks[number * indices.layout.column_stride] = number < length ? pick : -1;
      own = {0, kMaxSize};
      if (number + 1 < math::Min(length, k))
        own = Meet(points, pick, number == 0, part * share, math::Min((part + 1) * share, length));
    }
    if (end_pick == k) return;
    own = Best(own, shared.leaders[end_pick % 2]);
    if (Thread() == 0) leaders_of(end_pick)[part] = own;
  }

  // Lets this thread's rows among some meet the latest pick.
  __device__ __forceinline__ Leader Meet(const OrderedBatch<T>& points, int64_t pick, bool is_first,
                                         int64_t begin, int64_t end) const {
    const Gap unknown = math::OrderOf(std::numeric_limits<T>::quiet_NaN(), false);
    Gap* const own_gaps = gaps + points.batch * sets.pairs.x.rows;
    Leader leader = {0, kMaxSize};
#pragma unroll 1
    for (int64_t j = begin + Thread(); j < end; j += kThreads) {
      Gap gap = j == pick ? 0 : is_first ? unknown : own_gaps[j];
      if (gap != 0)
        gap = math::Min(gap,
                        math::OrderOf(points.Distance(pick, j), sets.pairs.traits.largest_first));
      own_gaps[j] = gap;
      leader.Meet({gap == unknown ? 1 : gap, j});  // A row that has met only NaN comes last.
    }
    return leader;
  }

  __device__ static Leader Best(Leader leader, Leader (&of_warps)[kThreads / kWarpSize]) {
    const auto among_lanes = [&](int lanes) {
      for (int step = 1; step < lanes; step *= 2) {
        leader.Meet({__shfl_xor_sync(kWholeWarp, leader.standing, step),
                     __shfl_xor_sync(kWholeWarp, leader.row, step)});
      }
    };
    among_lanes(kWarpSize);
    if (Lane() == 0) of_warps[Warp()] = leader;
    __syncthreads();
    leader = of_warps[Lane() % (kThreads / kWarpSize)];
    among_lanes(kThreads / kWarpSize);
    return leader;
  }

  PackedPairs<T> sets;
  Lengths lengths;
  Integers indices;
  int64_t k, start, parts;
  Gap* gaps;
  Leader* leaders;
  int64_t first_pick = 0, end_pick = 0;
};

template <class T>
void EnqueueSampling(Queue queue, const FarthestJob& job, int64_t parts, const Pointers& data) {
  const Pairs& pairs = job.pairs;
  PackedPairs<T> sets(pairs, data);
  sets.EnqueuePacking(queue);
  Sample<T> sample = {sets,
                      {data, pairs.x, job.lengths},
                      Integers::Of(data, job.indices),
                      job.k,
                      job.start,
                      parts,
                      queue.Take<typename Sample<T>::Gap>(pairs.batches() * pairs.x.rows),
                      queue.Take<typename Sample<T>::Leader>(2 * pairs.batches() * parts)};
  while (sample.end_pick < job.k && !queue.only_sizes()) {
    sample.first_pick = std::exchange(sample.end_pick, parts > 1 ? sample.end_pick + 1 : job.k);
    Launch(queue, pairs.batches() * parts, sample);
  }
  const int64_t count = pairs.batches() * pairs.x.rows * job.k;
  queue.Count(Way::kSinglePairs, count);
  if (parts > 1) queue.Count(Way::kMerged, count);
}

}  // namespace

Launches PlanFarthestPoints(const FarthestJob& job) {
  const Pairs& pairs = job.pairs;
  const int64_t most = CeilDiv(pairs.x.rows, Sample<float>::kThreads);
  const bool is_large = pairs.x.rows * (pairs.depth + kTermsPerRanking) > kTermsPerSampler;
  const int64_t parts =
      ChooseParts(is_large ? std::min(most, kMultiprocessors / pairs.batches()) : 1, pairs.x.rows);
  return [job, parts](Queue queue, const Pointers& data) {
    InAccumulatorOf(job.pairs, [&]<class T>(T) { EnqueueSampling<T>(queue, job, parts, data); });
  };
}

}  // namespace calipers::cuda

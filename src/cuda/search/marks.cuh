// A bit for each pair of a slab of queries. A screen sets those that it cannot rule out, and a
// block for each query then measures them.
#pragma once

#include "cuda/pairs/ordered_pair.cuh"
#include "cuda/search/scope.cuh"
#include "cuda/search/selection.cuh"

namespace calipers::cuda {

// Bit b of a query's mark m stands for row m * mark_step + b * bit_step.
struct Marks {
  static constexpr int kBits = 16;
  static constexpr int kPerWord = 4;

  __device__ uint16_t* Of(int64_t slot) const { return marks + slot * per_query; }

  uint16_t* marks;
  int64_t per_query;  // This is a multiple of kPerWord.
  int mark_step, bit_step;
};

// One query's marked pairs. All threads of the block make each call.
template <class T>
class MarkedPairs {
 public:
  static constexpr int kQueued = 2 * kSelectingThreads;

  struct Shared {
    int queue[kQueued];
    unsigned queued, count;
  };

  __device__ MarkedPairs(const PackedPairs<T>& sets, const SearchScope& scope, const Marks& marks,
                         int64_t slot, Query query, Shared& shared)
      : batch_{sets, query.batch},
        findable_(scope.FindableIn(sets.pairs, query.batch)),
        marks_(marks),
        words_(reinterpret_cast<const uint64_t*>(marks.Of(slot))),
        word_count_(query.i < scope.x_lengths.Of(sets.pairs, query.batch)
                        ? static_cast<int>(marks.per_query / Marks::kPerWord)
                        : 0),
        i_(query.i),
        self_(scope.self_offset + query.i),
        shared_(shared) {}

  // This may be called once. It also brings the marks into the cache.
  __device__ int64_t Count() const {
    if (Thread() == 0) shared_.count = 0;
    __syncthreads();
    unsigned own = 0;
#pragma unroll 8
    for (int word = Thread(); word < word_count_; word += Threads()) own += __popcll(words_[word]);
    if (own > 0) atomicAdd(&shared_.count, own);
    __syncthreads();
    return shared_.count;
  }

  // Calls take(entry) on all threads together, until each pair has been given to one. Those that
  // have no pair get Entry::None(). The pairs pass through a queue, so that few threads stay idle.
  template <class Take>
  __device__ __forceinline__ void Measure(const Take& take) const {
    int word = Thread() - Threads();
    uint64_t bits = 0;
    for (bool more = true; more;) {
      if (Thread() == 0) shared_.queued = 0;
      __syncthreads();
      while (bits != 0 || word + Threads() < word_count_) {
        if (bits == 0) bits = words_[word += Threads()];
        if (bits == 0) continue;
        const unsigned place = atomicAdd(&shared_.queued, 1U);
        if (place >= kQueued) break;
        const int bit = __ffsll(static_cast<long long>(bits)) - 1;
        shared_.queue[place] = (word * Marks::kPerWord + bit / Marks::kBits) * marks_.mark_step +
                               bit % Marks::kBits * marks_.bit_step;
        bits &= bits - 1;
      }
      more = __syncthreads_or(bits != 0) != 0;
      const int count = UpTo(kQueued, shared_.queued);
#pragma unroll 1
      for (int first = 0; first < count; first += Threads()) {
        const int j = first + Thread() < count ? shared_.queue[first + Thread()] : -1;
        take(j >= 0 && j != self_ && findable_(j)
                 ? Entry<T>::Of(batch_.Distance(i_, j), j, batch_.sets.pairs.traits.largest_first)
                 : Entry<T>::None());
      }
      __syncthreads();
    }
  }

 private:
  OrderedBatch<T> batch_;
  Findable findable_;
  const Marks& marks_;
  const uint64_t* words_;
  int word_count_;
  int64_t i_, self_;
  Shared& shared_;
};

}  // namespace calipers::cuda

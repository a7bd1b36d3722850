// The nearest of some pairs that a block's threads offer in any order.
#pragma once

#include "cuda/team.cuh"
#include "cuda/tuning.h"
#include "math/order.h"

namespace calipers::cuda {

// Entries sort by distance, and then by row.
template <class T>
struct alignas(2 * sizeof(T)) Entry {
  using Key = math::UnsignedOf<T>;

  // This sorts after every pair, NaN included.
  __device__ static Entry None() { return {~Key{0}, ~0U}; }
  __device__ static Entry Of(T distance, int64_t row, bool largest_first) {
    return {math::OrderOf(distance, largest_first), static_cast<uint32_t>(row)};
  }

  __device__ bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && row < other.row);
  }
  __device__ T Distance(bool largest_first) const {
    return math::Remoteness(math::FromOrderedBits<T>(key), largest_first);
  }

  Key key;
  uint32_t row;
};

// Entries have room for so many rows of y, and counts of twice as many fit an int.
inline constexpr int64_t kMostSelectedRows = (int64_t{1} << 30) - 1;

// A kernel that selects has a block for each query, of one warp or of this many threads.
inline constexpr int kSelectingThreads = 128;

inline int ThreadsToSelect(int64_t queries, int64_t wanted) {
  return queries * kWarpSize * 2 >= kResidentThreads && wanted <= kWarpSize ? kWarpSize
                                                                            : kSelectingThreads;
}

// Entries gather in a buffer. When that is nearly full it is sorted and cut, and from then on only
// what beats the last one kept is let in. All threads of the block make each call.
template <class T>
class Selection {
 public:
  static constexpr int kEntriesOnChip = 4 * kSelectingThreads;

  struct Shared {
    Entry<T> entries[kEntriesOnChip];
    unsigned count;
  };

  // A long list needs so many entries of the workspace.
  CALIPERS_INLINE static int64_t RoomFor(int64_t wanted) {
    return 2 * wanted > kEntriesOnChip ? 2 * wanted : 0;
  }

  // `wanted` is at least 1.
  __device__ Selection(int wanted, Entry<T>* room, Shared& shared)
      : entries_(RoomFor(wanted) > 0 ? room : shared.entries),
        count_(shared.count),
        wanted_(wanted),
        most_(wanted + math::Max(wanted - Threads(), Threads())) {
    if (Thread() == 0) count_ = 0;
    __syncthreads();
  }

  __device__ void Offer(const Entry<T>& entry) {
    int place = -1;
    if (entry < limit_) entries_[place = static_cast<int>(atomicAdd(&count_, 1U))] = entry;
    if (__syncthreads_or(place >= most_)) limit_ = entries_[Finish() - 1];
  }

  // Sorts the entries, and returns how many are kept.
  [[gnu::noinline]] __device__ int Finish() const {
    const auto count = static_cast<int>(count_);
    __syncthreads();
    if (Thread() == 0) count_ = math::Min(count, wanted_);
    // This is a bitonic network whose comparisons all ascend, so missing entries may be left out.
    const auto compare_all = [&](int half, int flipped) {
      for (int pair = Thread();; pair += Threads()) {
        const int low = pair + (pair & -half);
        if (low >= count) break;
        const int high = low ^ flipped;
        if (high >= count) continue;
        const Entry<T> a = entries_[low], b = entries_[high];
        if (!(b < a)) continue;
        entries_[low] = b;
        entries_[high] = a;
      }
      __syncthreads();
    };
    for (int64_t run = 1; run < count; run *= 2) {
      for (auto half = static_cast<int>(run); half > 0; half /= 2)
        compare_all(half, half == run ? half + (half - 1) : half);
    }
    return math::Min(count, wanted_);
  }

  __device__ const Entry<T>& operator[](int rank) const { return entries_[rank]; }

 private:
  Entry<T>* entries_;
  unsigned& count_;
  int wanted_;
  int most_;  // With up to so many entries, each thread can still add one.
  Entry<T> limit_ = Entry<T>::None();
};

}  // namespace calipers::cuda

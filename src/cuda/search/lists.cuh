// A point's k nearest candidates so far, sorted, and kept by one warp.
#pragma once

#include "cuda/team.cuh"
#include "math/order.h"

namespace calipers::cuda {

template <class T>
struct alignas(16) Candidate {
  using Key = math::UnsignedOf<T>;

  // This sorts after every distance, NaN included.
  __device__ static Candidate None() { return {~Key{0}, -1}; }
  __device__ static Candidate Of(T distance, int64_t index, bool largest_first) {
    return {math::OrderOf(distance, largest_first), index};
  }

  // The distance of None() is NaN.
  __device__ T Distance(bool largest_first) const {
    return math::Remoteness(math::FromOrderedBits<T>(key), largest_first);
  }

  Key key;
  int64_t index;
};

// Merges each lane's candidate into a list of k, and returns whether that changed. Among equal keys
// the list's own stay first, and lanes keep their order: offered by index, ties go to the lower.
//
// The warp sweeps the list from its end, 32 places at a time, until every candidate has landed.
template <class T>
__device__ __forceinline__ bool Offer(Candidate<T>* list, int64_t k, const Candidate<T>& offered) {
  const unsigned own_bit = 1U << Lane();
  // Of the first candidates all would enter, only to push each other out.
  const bool may_stay = k > 1 || offered.key == WholeWarp().Least(offered.key);
  unsigned pending = __ballot_sync(kWholeWarp, may_stay && offered.key < list[k - 1].key);
  if (pending == 0) return false;
  for (int64_t begin = (k - 1) / kWarpSize * kWarpSize; pending != 0; begin -= kWarpSize) {
    const int64_t at = begin + Lane();
    const Candidate<T> held = at < k ? list[at] : Candidate<T>::None();
    const auto first_key = __shfl_sync(kWholeWarp, held.key, 0);
    const unsigned earlier =
        pending & __ballot_sync(kWholeWarp, begin > 0 && offered.key < first_key);
    const unsigned landing = pending & ~earlier;
    int shift = __popc(earlier);  // The held one moves this many places.
    int place = shift;            // The offered one lands this far from `begin`.
    for (unsigned left = landing; left != 0; left &= left - 1) {
      const int source = __ffs(left) - 1;
      const auto key = __shfl_sync(kWholeWarp, offered.key, source);
      const int held_before = __popc(__ballot_sync(kWholeWarp, held.key <= key));
      shift += key < held.key;
      if (source == Lane()) place += held_before;
      place += key < offered.key || (key == offered.key && source < Lane());
    }
    __syncwarp();
    if (shift > 0 && at + shift < k) list[at + shift] = held;
    if ((landing & own_bit) != 0 && begin + place < k) list[begin + place] = offered;
    pending = earlier;
  }
  __syncwarp();
  return true;
}

}  // namespace calipers::cuda

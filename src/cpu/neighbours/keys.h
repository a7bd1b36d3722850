// Sums and distances as unsigned integers. Being non-negative they keep their order, and NaN of
// either sign comes last.
#pragma once

#include <algorithm>
#include <numeric>

#include "cpu/simd.h"
#include "math/ranges.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
using Key = hwy::MakeUnsigned<T>;

template <class T>
inline constexpr Key<T> kLastKey = std::numeric_limits<Key<T>>::max();

template <class T>
HWY_INLINE Key<T> KeyOf(T value) {
  return hwy::BitCastScalar<Key<T>>(value);
}

using math::OrderOf;

template <class T>
HWY_INLINE Vec<Key<T>> LoadKeys(const T* values) {
  return hn::BitCast(Tag<Key<T>>(), hn::Load(Tag<T>(), values));
}

// The two smallest keys that each lane has seen. The low bits of each give way to its place, so
// that finding the nearest candidate, and whether it has a close rival, takes no branch.
template <class K>
struct Leaders {
  static constexpr K kPlaceBits = 1023;

  HWY_INLINE void Add(Vec<K> keys, Vec<K> places) {
    const Vec<K> tagged = hn::BitwiseIfThenElse(hn::Set(Tag<K>(), kPlaceBits), places, keys);
    second = hn::Min(second, hn::Max(first, tagged));
    first = hn::Min(first, tagged);
  }

  // Whether the key behind a tagged one may be within the limit.
  static HWY_INLINE hn::Mask<Tag<K>> MayBeWithin(Vec<K> tagged, Vec<K> limits) {
    return tagged <= hn::Or(limits, hn::Set(Tag<K>(), kPlaceBits));
  }

  Vec<K> first = hn::Set(Tag<K>(), std::numeric_limits<K>::max());
  Vec<K> second = first;
};

// A value that at least k of the keys do not exceed, and few more. The keys are padded with the
// last key to whole vectors.
template <class K>
HWY_INLINE K BoundOfSmallest(const K* keys, int64_t count, int64_t k) {
  const Tag<K> d;
  Vec<K> least = hn::Load(d, keys);
  for (int64_t i = kLanes<K>; i < count; i += kLanes<K>)
    least = hn::Min(least, hn::Load(d, keys + i));
  K low = hn::ReduceMin(d, least);
  if (k == 1) return low;
  Vec<K> most = hn::Zero(d);
  ForEachVector<K>(
      count, [&](int64_t i, auto lanes) { most = hn::Max(most, LoadUpTo(d, keys + i, lanes)); });
  K high = hn::ReduceMax(d, most);
  while (low < high) {
    const K middle = low + (high - low) / 2;
    int64_t within = 0;
    for (int64_t i = 0; i < count; i += kLanes<K>) {
      within += hn::CountTrue(d, hn::Load(d, keys + i) <= hn::Set(d, middle));
    }
    if (static_cast<uint64_t>(within - k) <= static_cast<uint64_t>(k / 16)) return middle;
    low = within < k ? middle + 1 : low;
    high = within < k ? high : middle;
  }
  return high;
}

// Each key's place in a stable sort. The keys are padded as above, and `scratch` has room for all.
template <class K>
void RankKeys(const K* keys, int64_t count, int64_t* ranks, int64_t* scratch) {
  // Up to here, comparing all pairs in lanes beats a sort's mispredicted branches.
  constexpr int kMostCompared = 16 * kLanes<K>;
  if (count > kMostCompared) {
    std::iota(scratch, scratch + count, 0);
    std::sort(scratch, scratch + count, [&](int64_t a, int64_t b) {
      return keys[a] < keys[b] || (keys[a] == keys[b] && a < b);
    });
    for (int64_t rank = 0; rank < count; ++rank) ranks[scratch[rank]] = rank;
    return;
  }
  const Tag<K> d;
  for (int first = 0; first < count; first += kLanes<K>) {
    const Vec<K> own = hn::Load(d, keys + first);
    const Vec<K> place = hn::Iota(d, first);
    Vec<K> rank = hn::Zero(d);
    for (int i = 0; i < count; ++i) {
      // An earlier key also goes first if it is equal.
      const Vec<K> bar = own - hn::VecFromMask(d, hn::Set(d, i) < place);
      rank -= hn::VecFromMask(d, hn::Set(d, keys[i]) < bar);
    }
    HWY_ALIGN K lanes[kLanes<K>];
    hn::Store(rank, d, lanes);
    std::copy_n(lanes, kLanes<K>, ranks + first);
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

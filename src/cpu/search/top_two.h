// The two smallest keys that each lane has seen. The low bits of each give way to its place, so
// that finding the nearest candidate, and whether it has a close rival, takes no branch.
#pragma once

#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class K>
struct TopTwo {
  static constexpr int kPlaces = 1024;

  static HWY_INLINE Vec<K> PlaceBits() { return hn::Set(Tag<K>(), kPlaces - 1); }
  static HWY_INLINE Vec<K> Place(Vec<K> tagged) { return hn::And(PlaceBits(), tagged); }
  static HWY_INLINE Vec<K> LowerBound(Vec<K> tagged) { return hn::AndNot(PlaceBits(), tagged); }

  // This is a step of ReduceEach.
  static HWY_INLINE TopTwo Merge(const TopTwo& left, const TopTwo& right) {
    const Vec<K> even = EvenLanes(left.first, right.first);
    const Vec<K> odd = OddLanes(left.first, right.first);
    const Vec<K> rivals =
        hn::Min(EvenLanes(left.second, right.second), OddLanes(left.second, right.second));
    return {hn::Min(even, odd), hn::Min(rivals, hn::Max(even, odd))};
  }

  HWY_INLINE void Add(Vec<K> keys, Vec<K> places) {
    const Vec<K> tagged = hn::BitwiseIfThenElse(PlaceBits(), places, keys);
    second = InRegister(hn::Min(second, hn::Max(first, tagged)));
    first = InRegister(hn::Min(first, tagged));
  }

  Vec<K> first = hn::Set(Tag<K>(), std::numeric_limits<K>::max());
  Vec<K> second = first;
};

}  // namespace calipers::cpu::CALIPERS_ISA

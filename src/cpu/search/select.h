// Selects the smallest of some keys.
#pragma once

#include "cpu/pairs/keys.h"

namespace calipers::cpu::CALIPERS_ISA {

// Gives a value that at least k of the keys do not exceed, and few more. If there are fewer, that
// is the last key. The keys are aligned, and whole vectors of them may be read.
template <class T>
HWY_INLINE Key<T> BoundOfSmallest(const Key<T>* keys, int64_t count, int64_t k) {
  using K = Key<T>;
  if (count < k) return kLastKey<T>;
  const Tag<K> d;
  const int64_t whole = (count - 1) / kLanes<K> * kLanes<K>;
  const auto real = hn::FirstN(d, count - whole);
  const Vec<K> tail = hn::IfThenElse(real, hn::Load(d, keys + whole), hn::Set(d, kLastKey<T>));
  Vec<K> least = tail;
  Vec<K> most = hn::IfThenElseZero(real, tail);
  for (int64_t i = 0; i < whole; i += kLanes<K>) {
    least = hn::Min(least, hn::Load(d, keys + i));
    most = hn::Max(most, hn::Load(d, keys + i));
  }
  K low = hn::ReduceMin(d, least);
  K high = hn::ReduceMax(d, most);
  // Halving the bits would spend its first steps on the exponents between 0 and the usual keys.
  constexpr K kFewOctaves = K{2} << (std::numeric_limits<T>::digits - 1);
  for (K step = std::min<K>((high - low) / 2, kFewOctaves) + 1; low < high;
       step = (high - low + 1) / 2) {
    if (count > kWorkPerReport) Worked(count);
    const K middle = high - step;
    int64_t within = hn::CountTrue(d, tail <= hn::Set(d, middle));
    for (int64_t i = 0; i < whole; i += kLanes<K>) {
      within += hn::CountTrue(d, hn::Load(d, keys + i) <= hn::Set(d, middle));
    }
    if (static_cast<uint64_t>(within - k) <= static_cast<uint64_t>(k / 8)) return middle;
    low = within < k ? middle + 1 : low;
    high = within < k ? high : middle;
  }
  return high;
}

}  // namespace calipers::cpu::CALIPERS_ISA

// A key is an unsigned integer that is smaller for a nearer pair, and errs only on the near side.
//
// If the terms are positive, it holds the bits of a sum that exceeds the true one by no more than
// the direct form's roundings. If not, it is the math::OrderOf a distance that is no farther than
// the measured one. A key past that of infinity belongs to a distance that is NaN.
#pragma once

#include "cpu/pairs/tile_loop.h"
#include "math/order.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
using Key = hwy::MakeUnsigned<T>;

template <class T>
inline constexpr Key<T> kLastKey = std::numeric_limits<Key<T>>::max();

template <class T>
HWY_INLINE Key<T> KeyOf(T value) {
  return hwy::BitCastScalar<Key<T>>(value);
}

template <class T>
HWY_INLINE Key<T> OrderOf(T distance, bool largest_first) {
  return hn::GetLane(math::OrderOf(hn::Set(hn::CappedTag<T, 1>(), distance), largest_first));
}

template <class T>
HWY_INLINE Vec<T> DistanceOf(Vec<Key<T>> order, bool largest_first) {
  return math::Remoteness(math::FromOrderedBits<Vec<T>>(order), largest_first);
}

template <class T>
HWY_INLINE Vec<Key<T>> LoadKeys(const T* values) {
  return hn::BitCast(Tag<Key<T>>(), hn::Load(Tag<T>(), values));
}

// A cutoff is the least key that rules a pair out. This one rules out only distances that are NaN.
template <class T>
Key<T> WidestCutoff(const Traits& traits) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  return (traits.positive_terms ? KeyOf(kInfinity) : OrderOf(kInfinity, false)) + 1;
}

// The rows of y of a block are taken in stretches of this many, and this type has a bit for each.
inline constexpr int kStretchRows = 64;
using Stretches = uint32_t;

inline Stretches AllStretches(int rows) {
  return (Stretches{1} << CeilDiv(rows, kStretchRows)) - 1;
}

// The keys lie in the bits of the strip's values.
template <class T>
struct EstimatedStrip : Strip<T> {
  // For each row, the stretches that may have a key under its cutoff.
  std::array<Stretches, kStripRows> near{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

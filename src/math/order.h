// The order of neighbours, as unsigned integers that sort the nearest first.
#pragma once

#include "core/metric.h"
#include "math/lanes.h"

namespace calipers::math {

// Flips the sign bit of a positive number and every bit of a negative one.
template <class V>
CALIPERS_INLINE auto OrderedBits(V value) {
  using Bits = UnsignedOf<ScalarOf<V>>;
  constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  const auto signs = BitsAs<Bits>(ShiftRight<kSignBit>(BitsAs<std::make_signed_t<Bits>>(value)));
  return Xor(BitsAs<Bits>(value), Or(signs, BitsAs<Bits>(Splat<V>(-0.0))));
}

template <class V, class Bits>
CALIPERS_INLINE V FromOrderedBits(Bits bits) {
  using Unsigned = UnsignedOf<ScalarOf<V>>;
  constexpr int kSignBit = 8 * sizeof(Unsigned) - 1;
  const Bits sign_bit = BitsAs<Unsigned>(Splat<V>(-0.0));
  const auto negative = BitsAs<std::make_signed_t<Unsigned>>(Xor(bits, sign_bit));
  return BitsAs<ScalarOf<V>>(
      Xor(bits, Or(BitsAs<Unsigned>(ShiftRight<kSignBit>(negative)), sign_bit)));
}

// Turns a distance into a number that is smaller for a nearer point, and back. It is never -0.
template <class V>
CALIPERS_INLINE V Remoteness(V distance, bool largest_first) {
  return largest_first ? Splat<V>(0) - distance : distance + Splat<V>(0);
}

// All NaNs tie and come last, though still before the largest integer.
template <class V>
CALIPERS_INLINE auto OrderOf(V distance, bool largest_first) {
  const V nan = Splat<V>(LimitsOf<V>::quiet_NaN());
  return OrderedBits(IfThenElse(IsNaN(distance), nan, Remoteness(distance, largest_first)));
}

// The distance that a missing neighbour is given.
template <class T>
CALIPERS_INLINE T Farthest(bool largest_first) {
  return (largest_first ? -1 : 1) * std::numeric_limits<T>::infinity();
}

}  // namespace calipers::math

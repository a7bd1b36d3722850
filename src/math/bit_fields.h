// Decompose and both kinds of Ldexp of math/lanes.h, for hardware that has no instructions for
// them.
#pragma once

#include <numbers>

#include "math/lanes.h"

namespace calipers::math {

template <class V>
class BitFields {
 public:
  CALIPERS_INLINE static V Decompose(V v, V& exponent) {
    const auto subnormal = v < Splat<V>(LimitsOf<V>::min());
    const auto bits = BitsAs<Bits>(IfThenElse(subnormal, v * Splat<V>(kWholeShift), v));
    // Measured from sqrt(1/2), the exponent field steps up where the mantissa passes sqrt(2).
    const auto lowest = BitsAs<Bits>(Splat<V>(std::numbers::sqrt2_v<T> / 2));
    const auto shifted = bits + (BitsAs<Bits>(Splat<V>(1)) - lowest);
    const auto field = ShiftRight<kMantissaBits>(shifted);
    const V offset = IfThenElse(subnormal, Splat<V>(kWholeShift + kBias + kMantissaBits),
                                Splat<V>(kWholeShift + kBias));
    exponent = Or(BitsAs<T>(field), Splat<V>(kWholeShift)) - offset;
    return BitsAs<T>(shifted - ShiftLeft<kMantissaBits>(field) + lowest);
  }

  // In two halves, so that subnormal results and the top binade are reached.
  CALIPERS_INLINE static V Ldexp(V v, V exponent) {
    const V clamped = Min(Max(exponent, Splat<V>(2 - 2 * kBias)), Splat<V>(2 * kBias));
    const auto fields = BitsAs<Bits>(clamped + Splat<V>(kWholeShift + 2 * kBias));
    const auto first = ShiftLeft<kMantissaBits>(ShiftRight<1>(fields));
    const auto second = ShiftLeft<kMantissaBits>(fields) - first;
    return v * BitsAs<T>(first) * BitsAs<T>(second);
  }

  // One factor is enough here. Where its exponent field fills up, it is infinite.
  CALIPERS_INLINE static V NormalLdexp(V v, V exponent) {
    const V field = Min(exponent, Splat<V>(kBias + 1)) + Splat<V>(kWholeShift + kBias);
    return v * BitsAs<T>(ShiftLeft<kMantissaBits>(BitsAs<Bits>(field)));
  }

 private:
  using T = ScalarOf<V>;
  using Bits = UnsignedOf<T>;

  static constexpr int kMantissaBits = LimitsOf<V>::digits - 1;
  static constexpr int kBias = LimitsOf<V>::max_exponent - 1;
  // Added to a small whole number, it leaves that number in the low bits.
  static constexpr auto kWholeShift = static_cast<T>(uint64_t{1} << kMantissaBits);
};

}  // namespace calipers::math

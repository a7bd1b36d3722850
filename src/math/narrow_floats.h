// The floats of 16 and 8 bits. Decode takes a format's Bits to float exactly, and Encode rounds a
// float to nearest even.
#pragma once

#include <cstdint>

#include "math/lanes.h"

namespace calipers::math {

inline constexpr int kFloatMantissaBits = 23;
inline constexpr int kFloatBias = 127;
inline constexpr int32_t kFloatInfinity = 0x7F800000;
inline constexpr int32_t kFloatQuietBit = 0x400000;

// bits / 2^kDropped, to nearest even.
template <int kDropped, class V>
CALIPERS_INLINE V ShiftRightRounded(V bits) {
  const V odd = And(ShiftRight<kDropped>(bits), Splat<V>(1));
  return ShiftRight<kDropped>(bits + Splat<V>((1 << (kDropped - 1)) - 1) + odd);
}

struct BFloat16 {
  using Bits = uint16_t;
  static constexpr double kMax = 0x1.FEp127;

  template <class V>
  CALIPERS_INLINE static auto Decode(V bits) {
    return BitsAs<float>(ShiftLeft<16>(As<uint32_t>(bits)));
  }

  template <class V>
  CALIPERS_INLINE static auto Encode(V v) {
    // Rounding could carry out of a NaN's payload, or leave none of it.
    const V number = IfThenElse(IsNaN(v), Splat<V>(LimitsOf<V>::quiet_NaN()), v);
    return As<Bits>(ShiftRightRounded<16>(BitsAs<uint32_t>(number)));
  }
};

// What a format does past its largest number.
enum class Beyond : uint8_t {
  kSaturates,  // No infinity; NaN is all ones.
  kInfinity,   // As in IEEE 754.
  kNaN,        // No infinity; the one NaN stands where -0 would.
};

// A format with fewer exponents than float.
template <class Stored, int kMantissaBits, int kBias, Beyond kBeyond, int kLargest>
struct SmallFloat {
  using Bits = Stored;
  static constexpr double kMax = kLargest;

  template <class V>
  CALIPERS_INLINE static auto Decode(V stored) {
    const auto code = As<int32_t>(stored);
    using I = decltype(As<int32_t>(stored));
    using F = decltype(As<float>(code));
    const I magnitude = And(code, Splat<I>(kSign - 1));
    const I subnormal = BitsAs<int32_t>(As<float>(magnitude) * Splat<F>(kSmallest));
    I bits = IfThenElse(magnitude < Splat<I>(1 << kMantissaBits), subnormal,
                        ShiftLeft<kDropped>(magnitude) + Splat<I>(kRebias));
    if constexpr (kBeyond == Beyond::kInfinity) {
      bits = IfThenElse(magnitude < Splat<I>(kOverflow), bits, Or(bits, Splat<I>(kFloatInfinity)));
    } else {
      const auto nan = (kBeyond == Beyond::kNaN ? code : magnitude) == Splat<I>(kNaN);
      bits = IfThenElse(nan, Splat<I>(kFloatInfinity | kFloatQuietBit), bits);
    }
    return BitsAs<float>(Or(bits, ShiftLeft<31>(ShiftRight<kWidth - 1>(code))));
  }

  template <class V>
  CALIPERS_INLINE static auto Encode(V v) {
    using I = decltype(BitsAs<int32_t>(v));
    const I magnitude = BitsAs<int32_t>(Abs(v));
    // The last place of this sum is the format's smallest number, so the addition rounds.
    const V shift = Splat<V>(kSmallest * (1 << kFloatMantissaBits));
    const I subnormal = BitsAs<int32_t>(Abs(v) + shift) - BitsAs<int32_t>(shift);
    const I normal = ShiftRightRounded<kDropped>(magnitude - Splat<I>(kRebias));
    I code = IfThenElse(magnitude < Splat<I>(kRebias + (1 << kFloatMantissaBits)), subnormal,
                        Min(normal, Splat<I>(kOverflow)));
    I sign = And(ShiftRight<32 - kWidth>(BitsAs<int32_t>(v)), Splat<I>(kSign));
    if constexpr (kBeyond == Beyond::kNaN) {
      sign = IfThenZeroElse(code == Splat<I>(0), sign);
    } else {
      code = IfThenElse(magnitude > Splat<I>(kFloatInfinity), Splat<I>(kNaN), code);
    }
    return As<Bits>(Or(code, sign));
  }

 private:
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr int kSign = 1 << (kWidth - 1);
  static constexpr int kDropped = kFloatMantissaBits - kMantissaBits;
  static constexpr int32_t kRebias = (kFloatBias - kBias) << kFloatMantissaBits;
  static constexpr double kSmallest = 1.0 / (1 << (kBias - 1 + kMantissaBits));
  static constexpr int kNaN = kBeyond == Beyond::kNaN ? kSign : kSign - 1;
  static constexpr int kOverflow = kBeyond == Beyond::kSaturates  ? kSign - 2
                                   : kBeyond == Beyond::kInfinity ? kSign - (1 << kMantissaBits)
                                                                  : kNaN;
};

using Float8E4M3FN = SmallFloat<uint8_t, 3, 7, Beyond::kSaturates, 448>;
using Float8E5M2 = SmallFloat<uint8_t, 2, 15, Beyond::kInfinity, 57344>;
using Float8E4M3FNUZ = SmallFloat<uint8_t, 3, 8, Beyond::kNaN, 240>;
using Float8E5M2FNUZ = SmallFloat<uint8_t, 2, 16, Beyond::kNaN, 57344>;

struct Float16 : SmallFloat<uint16_t, 10, 15, Beyond::kInfinity, 65504> {
  template <class V>
  CALIPERS_INLINE static auto Decode(V bits) {
    if constexpr (Lanes<V>::kConvertsHalf) {
      return Lanes<V>::FromHalf(bits);
    } else {
      return SmallFloat::Decode(bits);
    }
  }

  template <class V>
  CALIPERS_INLINE static auto Encode(V v) {
    if constexpr (Lanes<V>::kConvertsHalf) {
      return Lanes<V>::ToHalf(v);
    } else {
      return SmallFloat::Encode(v);
    }
  }
};

}  // namespace calipers::math

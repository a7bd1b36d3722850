// Makes a Highway vector a lane of math/lanes.h.
#pragma once

#include <hwy/highway.h>

#include <cmath>
#include <numbers>
#include <type_traits>

#include "math/bit_fields.h"
#include "math/lanes.h"

namespace calipers::math {

template <class V>
  requires requires { typename V::PrivateT; }
struct Lanes<V> {
  using D = hwy::HWY_NAMESPACE::DFromV<V>;
  using Scalar = hwy::HWY_NAMESPACE::TFromD<D>;
  using Signed = hwy::HWY_NAMESPACE::RebindToSigned<D>;
  using Unsigned = hwy::HWY_NAMESPACE::RebindToUnsigned<D>;

  static HWY_INLINE V Splat(Scalar value) { return Set(D(), value); }

  static HWY_INLINE V Larger(V a, V b) {
    return BitCast(D(), Max(BitCast(Signed(), a), BitCast(Signed(), b)));
  }

  // Only from AVX2 on is `!=` false for a NaN.
  static HWY_INLINE auto HasSign(V v) {
    return HWY_TARGET <= HWY_AVX2 ? v != Splat(0) : Abs(v) > Splat(0);
  }

  static HWY_INLINE V ProductError(V a, V b) {
#if HWY_NATIVE_FMA
    return MulSub(a, b, a * b);
#else
    // Dekker's product: the halves of two numbers multiply exactly.
    const auto head = [](V v) {
      const V spread = v * Splat((1 << (std::numeric_limits<Scalar>::digits + 1) / 2) + 1);
      return spread - (spread - v);
    };
    const V a_head = head(a);
    const V b_head = head(b);
    const V a_tail = a - a_head;
    const V b_tail = b - b_head;
    return ((a_head * b_head - a * b) + a_head * b_tail + a_tail * b_head) + a_tail * b_tail;
#endif
  }

  template <class T>
  using TagOf = hwy::HWY_NAMESPACE::Rebind<T, D>;

  template <class T>
  static HWY_INLINE auto BitsAs(V v) {
    return BitCast(TagOf<T>(), v);
  }

  template <class T>
  static HWY_INLINE auto As(V v) {
    if constexpr (std::is_same_v<T, Scalar>) {
      return v;
    } else if constexpr (std::is_integral_v<T> && std::is_integral_v<Scalar>) {
      return BitCast(TagOf<T>(), Resized<sizeof(T)>(v));
    } else if constexpr (sizeof(T) == sizeof(Scalar)) {
      return ConvertTo(TagOf<T>(), v);
    } else if constexpr (sizeof(T) < sizeof(Scalar)) {
      return DemoteTo(TagOf<T>(), v);
    } else if constexpr (std::is_integral_v<T>) {
      return ConvertTo(TagOf<T>(), As<double>(v));
    } else {
      return PromoteTo(TagOf<T>(), v);
    }
  }

  template <size_t kBytes>
  static HWY_INLINE auto Resized(V v) {
    if constexpr (kBytes == sizeof(Scalar)) {
      return v;
    } else if constexpr (kBytes < sizeof(Scalar)) {
      return TruncateTo(TagOf<hwy::UnsignedFromSize<kBytes>>(), BitCast(Unsigned(), v));
    } else {
      return PromoteTo(TagOf<hwy::SignedFromSize<kBytes>>(), v);
    }
  }

  static HWY_INLINE V Residual(V a, V q, V b) {
    if constexpr (HWY_NATIVE_FMA) {
      return NegMulAdd(q, b, a);
    } else {
      // Rounding the product cannot carry it past a, so only a difference of 0 is in doubt.
      V rest = a - q * b;
      if (AllTrue(D(), And(Abs(rest) > Splat(0), IsFinite(rest)))) return rest;
      for (size_t i = 0; i < MaxLanes(D()); ++i) {
        const Scalar lane = std::fma(-ExtractLane(q, i), ExtractLane(b, i), ExtractLane(a, i));
        rest = InsertLane(rest, i, lane);
      }
      return rest;
    }
  }

  // Where Highway emulates the conversions, it loses infinity and NaN.
  static constexpr bool kConvertsHalf = HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64;

  static HWY_INLINE auto FromHalf(V bits) {
    return PromoteTo(TagOf<float>(), BitsAs<hwy::float16_t>(bits));
  }

  static HWY_INLINE auto ToHalf(V v) {
    return BitCast(TagOf<uint16_t>(), DemoteTo(TagOf<hwy::float16_t>(), v));
  }

#if HWY_TARGET <= HWY_AVX3
  static HWY_INLINE V Decompose(V v, V& exponent) {
    // The cap is for a product that overflows. Each step is one instruction, subnormals included.
    exponent = Min(GetExponent(v * Splat(std::numbers::sqrt2_v<Scalar>)),
                   Splat(std::numeric_limits<Scalar>::max_exponent));
    return MulByFloorPow2(v, Neg(exponent));
  }

  static HWY_INLINE V Ldexp(V v, V exponent) { return MulByFloorPow2(v, exponent); }
  static HWY_INLINE V NormalLdexp(V v, V exponent) { return Ldexp(v, exponent); }
#else
  static HWY_INLINE V Decompose(V v, V& exponent) { return BitFields<V>::Decompose(v, exponent); }
  static HWY_INLINE V Ldexp(V v, V exponent) { return BitFields<V>::Ldexp(v, exponent); }
  static HWY_INLINE V NormalLdexp(V v, V exponent) {
    return BitFields<V>::NormalLdexp(v, exponent);
  }
#endif
};

}  // namespace calipers::math

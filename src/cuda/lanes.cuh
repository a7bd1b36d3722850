// Makes one GPU thread's number a lane of math/lanes.h.
#pragma once

#include <cuda_runtime.h>

#include "math/bit_fields.h"
#include "math/lanes.h"

namespace calipers::math {

template <Arithmetic V>
struct Lanes<V> {
  using Scalar = V;

  CALIPERS_INLINE static V Splat(V value) { return value; }

  CALIPERS_INLINE static V Decompose(V v, V& exponent) {
    return BitFields<V>::Decompose(v, exponent);
  }
  CALIPERS_INLINE static V Ldexp(V v, V exponent) { return BitFields<V>::Ldexp(v, exponent); }
  CALIPERS_INLINE static V NormalLdexp(V v, V exponent) {
    return BitFields<V>::NormalLdexp(v, exponent);
  }

  CALIPERS_INLINE static V ProductError(V a, V b) { return MulSub(a, b, a * b); }
  CALIPERS_INLINE static V Residual(V a, V q, V b) { return NegMulAdd(q, b, a); }

  CALIPERS_INLINE static bool HasSign(V v) { return Abs(v) > 0; }

  CALIPERS_INLINE static V Larger(V a, V b) {
#ifdef __CUDA_ARCH__
    // Unlike the integer maximum, this takes an operand's absolute value for free.
    if constexpr (std::is_same_v<V, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return FromBitwise<V>(Max(Bitwise(a), Bitwise(b)));
  }

  template <class T>
  CALIPERS_INLINE static T As(V v) {
    if constexpr (std::is_floating_point_v<V> && std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      if (!(v > static_cast<V>(Limits::min()))) return Limits::min();
      if (v >= static_cast<V>(Limits::max())) return Limits::max();
    }
    return static_cast<T>(v);
  }

  template <class T>
  CALIPERS_INLINE static T BitsAs(V v) {
    return std::bit_cast<T>(v);
  }

#ifdef __CUDA_ARCH__
  static constexpr bool kConvertsHalf = true;

  CALIPERS_INLINE static float FromHalf(uint16_t bits) {
    float v;
    asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"(bits));
    return v;
  }
  CALIPERS_INLINE static uint16_t ToHalf(float v) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(v));
    return bits;
  }
#else
  static constexpr bool kConvertsHalf = false;
#endif
};

}  // namespace calipers::math

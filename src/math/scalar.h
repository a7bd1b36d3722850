// The operations of math/lanes.h on one number, whose mask is a bool. Argument-dependent lookup
// finds nothing for built-in types, so these come before every formula.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define CALIPERS_ANY_DEVICE __host__ __device__
#define CALIPERS_INLINE __host__ __device__ __forceinline__
#else
#define CALIPERS_ANY_DEVICE
#define CALIPERS_INLINE [[gnu::always_inline]] inline
#endif
#define CALIPERS_INLINE_LAMBDA __attribute__((always_inline))

namespace calipers::math {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

// For a type of 32 or 64 bits.
template <class T>
using UnsignedOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <Arithmetic T>
CALIPERS_INLINE auto Bitwise(T v) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<UnsignedOf<T>>(v);
  } else {
    return v;
  }
}

template <Arithmetic T, class Bits>
CALIPERS_INLINE T FromBitwise(Bits bits) {
  return std::bit_cast<T>(static_cast<decltype(Bitwise(T()))>(bits));
}

// clang-format off
template <Arithmetic T> CALIPERS_INLINE T And(T a, T b) { return FromBitwise<T>(Bitwise(a) & Bitwise(b)); }
template <Arithmetic T> CALIPERS_INLINE T Or(T a, T b) { return FromBitwise<T>(Bitwise(a) | Bitwise(b)); }
template <Arithmetic T> CALIPERS_INLINE T Xor(T a, T b) { return FromBitwise<T>(Bitwise(a) ^ Bitwise(b)); }
template <Arithmetic T> CALIPERS_INLINE T AndNot(T cleared, T v) { return Xor(And(cleared, v), v); }
template <int kBits, Arithmetic T> CALIPERS_INLINE T ShiftLeft(T v) { return v << kBits; }
template <int kBits, Arithmetic T> CALIPERS_INLINE T ShiftRight(T v) { return v >> kBits; }

template <Arithmetic T> CALIPERS_INLINE T IfThenElse(bool mask, T yes, T no) { return mask ? yes : no; }
template <Arithmetic T> CALIPERS_INLINE T IfThenElseZero(bool mask, T yes) { return mask ? yes : T{0}; }
template <Arithmetic T> CALIPERS_INLINE T IfThenZeroElse(bool mask, T no) { return mask ? T{0} : no; }
template <Arithmetic T> CALIPERS_INLINE T Min(T a, T b) { return b < a ? b : a; }
template <Arithmetic T> CALIPERS_INLINE T Max(T a, T b) { return a < b ? b : a; }

template <Arithmetic T> CALIPERS_INLINE T Neg(T v) { return -v; }
template <Arithmetic T> CALIPERS_INLINE T Abs(T v) { return std::fabs(v); }
template <Arithmetic T> CALIPERS_INLINE T Sqrt(T v) { return std::sqrt(v); }
template <Arithmetic T> CALIPERS_INLINE T Round(T v) { return std::rint(v); }
template <Arithmetic T> CALIPERS_INLINE T Trunc(T v) { return std::trunc(v); }
template <Arithmetic T> CALIPERS_INLINE T Floor(T v) { return std::floor(v); }
template <Arithmetic T> CALIPERS_INLINE T CopySign(T size, T sign) { return std::copysign(size, sign); }
template <Arithmetic T> CALIPERS_INLINE T CopySignToAbs(T size, T sign) { return CopySign(size, sign); }
template <Arithmetic T> CALIPERS_INLINE T MulAdd(T a, T b, T c) { return std::fma(a, b, c); }
template <Arithmetic T> CALIPERS_INLINE T MulSub(T a, T b, T c) { return std::fma(a, b, -c); }
template <Arithmetic T> CALIPERS_INLINE T NegMulAdd(T a, T b, T c) { return std::fma(-a, b, c); }
template <Arithmetic T> CALIPERS_INLINE bool IsNaN(T v) { return std::isnan(v); }
template <Arithmetic T> CALIPERS_INLINE bool IsInf(T v) { return std::isinf(v); }
// clang-format on

}  // namespace calipers::math

// Highway for the instruction set that this file is being compiled for. Everything that includes it
// lives in namespace calipers::cpu::CALIPERS_ISA.
#pragma once

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "math/bit_fields.h"
#include "math/lanes.h"

namespace calipers::cpu::CALIPERS_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

template <class T>
using Vec = hn::Vec<Tag<T>>;

template <class T>
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

template <class T>
inline constexpr std::integral_constant<int, kLanes<T>> kFullVector;

inline constexpr int kCacheLine = 64;
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;

// Calls body(first, count) for each vector's worth of [0, size). In all but the last call the count
// is a constant, so that LoadUpTo and StoreUpTo become plain accesses.
template <class T, class Body>
HWY_INLINE void ForEachVector(int64_t size, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes<T> <= size; first += kLanes<T>) {
    body(first, kFullVector<T>);
  }
  if (first < size) body(first, static_cast<int>(size - first));
}

// The lanes past `count` are zero.
template <class D, class Count>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, Count count) {
  if constexpr (std::is_integral_v<Count>) {
    return hn::LoadN(d, from, count);
  } else {
    return hn::LoadU(d, from);
  }
}

template <class D, class Count>
HWY_INLINE void StoreUpTo(hn::Vec<D> v, D d, hn::TFromD<D>* to, Count count) {
  if constexpr (std::is_integral_v<Count>) {
    hn::StoreN(v, d, to, count);
  } else {
    hn::StoreU(v, d, to);
  }
}

// GCC would rather load a vector again at each use, which costs twice if it is unaligned.
template <class V>
HWY_INLINE V InRegister(V v) {
#if HWY_TARGET <= HWY_AVX2
  asm("" : "+v"(v.raw));
#endif
  return v;
}

// Moves a pointer that steps through an unrolled loop. Else GCC works out all of its values ahead,
// and keeps them on the stack.
template <class T>
HWY_INLINE void Advance(T*& pointer, int64_t elements) {
  asm volatile("" : "+r"(pointer));
  pointer += elements;
}

template <class V>
HWY_INLINE V EvenLanes(V left, V right) {
  return hn::ConcatEven(hn::DFromV<V>(), right, left);
}

template <class V>
HWY_INLINE V OddLanes(V left, V right) {
  return hn::ConcatOdd(hn::DFromV<V>(), right, left);
}

// Lane n of the result reduces the lanes of leaf(n), all in the same order, at a few instructions
// for each. merge(left, right) combines their EvenLanes and OddLanes.
template <class T, int kFirst = 0, int kCount = kLanes<T>, class Leaf, class Merge>
HWY_INLINE auto ReduceEach(const Leaf& leaf, const Merge& merge) {
  if constexpr (kCount == 1) {
    return leaf(kFirst);
  } else {
    const auto left = ReduceEach<T, kFirst, kCount / 2>(leaf, merge);
    return merge(left, ReduceEach<T, kFirst + kCount / 2, kCount / 2>(leaf, merge));
  }
}

template <class D>
HWY_INLINE uint64_t BitsOf(D d, hn::Mask<D> mask) {
  uint64_t bits = 0;
  hn::StoreMaskBits(d, mask, reinterpret_cast<uint8_t*>(&bits));
  return bits;
}

// These call body(lane) for each lane that is set, in order.
template <class Body>
HWY_INLINE void ForEachBit(uint64_t bits, const Body& body) {
  for (; bits != 0; bits &= bits - 1) body(std::countr_zero(bits));
}

template <class D, class Body>
HWY_INLINE void ForEachTrue(D d, hn::Mask<D> mask, const Body& body) {
  ForEachBit(BitsOf(d, mask), body);
}

// Lists first + lane for each lane that is set, and counts them. It may overwrite kOverrunPadding
// more entries: listing a few without asking whether they are there saves a branch that no one can
// predict.
inline constexpr int kOverrunPadding = 4;

HWY_INLINE int ListBits(uint64_t bits, int64_t first, int64_t* list) {
  const int count = std::popcount(bits);
  do {
    for (int n = 0; n < kOverrunPadding; ++n, bits &= bits - 1) {
      *list++ = first + std::countr_zero(bits | uint64_t{1} << 63);  // Or GCC branches on zero.
    }
  } while (bits != 0);
  return count;
}

}  // namespace calipers::cpu::CALIPERS_ISA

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

// Highway for the instruction set that this file is being compiled for. Everything that includes it
// lives in namespace calipers::cpu::CALIPERS_ISA.
#pragma once

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cpu/lanes.h"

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

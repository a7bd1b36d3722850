// Loads and stores that convert between a stored float type and the type it is computed in.
#pragma once

#include "cpu/simd.h"
#include "math/narrow_floats.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class Stored>
using HalfFormat =
    std::conditional_t<std::is_same_v<Stored, hwy::float16_t>, math::Float16, math::BFloat16>;

template <class D, class Stored, class Count>
HWY_INLINE hn::Vec<D> LoadWidened(D /*d*/, const Stored* from, Count count) {
  const auto stored = LoadUpTo(hn::Rebind<Stored, D>(), from, count);
  if constexpr (std::is_same_v<Stored, hn::TFromD<D>>) {
    return stored;
  } else if constexpr (std::is_same_v<Stored, float>) {
    return math::As<double>(stored);
  } else {
    return math::As<hn::TFromD<D>>(
        HalfFormat<Stored>::Decode(hn::BitCast(hn::Rebind<uint16_t, D>(), stored)));
  }
}

// Rounds to nearest even.
template <class D, class Stored, class Count>
HWY_INLINE void StoreNarrowed(hn::Vec<D> v, D /*d*/, Stored* to, Count count) {
  const hn::Rebind<Stored, D> stored;
  if constexpr (std::is_same_v<Stored, hn::TFromD<D>>) {
    StoreUpTo(v, stored, to, count);
  } else {
    StoreUpTo(hn::BitCast(stored, HalfFormat<Stored>::Encode(v)), stored, to, count);
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

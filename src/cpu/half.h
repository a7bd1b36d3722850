// Loads and stores that convert between a stored float type and the type it is computed in.
#pragma once

#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class D, class Stored, class Count>
HWY_INLINE hn::Vec<D> LoadWidened(D d, const Stored* from, Count count) {
  const auto stored = LoadUpTo(hn::Rebind<Stored, D>(), from, count);
  if constexpr (std::is_same_v<Stored, hn::TFromD<D>>) {
    return stored;
  } else {
    return hn::PromoteTo(d, stored);
  }
}

// Rounds to nearest even.
template <class D, class Stored, class Count>
HWY_INLINE void StoreNarrowed(hn::Vec<D> v, D /*d*/, Stored* to, Count count) {
  const hn::Rebind<Stored, D> stored;
  if constexpr (std::is_same_v<Stored, hn::TFromD<D>>) {
    StoreUpTo(v, stored, to, count);
  } else if constexpr (std::is_same_v<Stored, hwy::float16_t>) {
    StoreUpTo(hn::DemoteTo(stored, v), stored, to, count);
  } else {
    // Highway does not specify how it rounds to bfloat16.
    const hn::RebindToUnsigned<D> wide;
    const auto bits = hn::BitCast(wide, v);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(wide, 1));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(wide, hn::IsNaN(v)), hn::Or(bits, hn::Set(wide, 0x400000)),
                       bits + hn::Set(wide, 0x7FFF) + odd);
    const auto narrow = hn::TruncateTo(hn::Rebind<uint16_t, D>(), hn::ShiftRight<16>(rounded));
    StoreUpTo(hn::BitCast(stored, narrow), stored, to, count);
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Loads and stores the elements of any dtype, as math/convert.h names them.
#pragma once

#include "cpu/simd.h"
#include "math/convert.h"

namespace calipers::cpu::CALIPERS_ISA {

// Loads as many elements as a vector of Widest has, or one of D, and widens them.
template <class Element, class Widest, class D = Tag<Widest>, class Count>
HWY_INLINE auto LoadElements(const void* from, int64_t first, Count count) {
  using Stored = math::StoredAs<Element>;
  return math::Widen<Element>(
      LoadUpTo(hn::Rebind<Stored, D>(), static_cast<const Stored*>(from) + first, count));
}

// Rounds the values to elements, and stores those.
template <class Element, class V, class Count>
HWY_INLINE void StoreElements(V values, void* to, int64_t first, Count count) {
  const auto stored = math::Narrow<Element>(values);
  using D = hn::DFromV<decltype(stored)>;
  StoreUpTo(stored, D(), static_cast<hn::TFromD<D>*>(to) + first, count);
}

}  // namespace calipers::cpu::CALIPERS_ISA

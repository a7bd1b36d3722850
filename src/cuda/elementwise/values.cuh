// Moves elements of any dtype to and from the type C that a kernel computes in: a hub of
// math/convert.h, or a math::Complex.
#pragma once

#include "cuda/pack.cuh"
#include "math/convert.h"
#include "math/quotients.h"

namespace calipers::cuda {

template <class C>
struct Parts {
  using Real = C;
};
template <class T>
struct Parts<math::Complex<T>> {
  using Real = T;
};

template <class C>
using RealPartOf = Parts<C>::Real;

template <class C>
inline constexpr bool kIsComplex = !std::is_same_v<C, RealPartOf<C>>;

template <class Element>
inline constexpr bool kIsFloat = math::NarrowFloat<Element> || std::is_floating_point_v<Element>;

template <class To, class From>
CALIPERS_INLINE auto Convert(math::StoredAs<From> stored) {
  return math::Narrow<To>(math::Widen<From>(stored));
}

// Loads an element of any layout. Floats never go to an integer C, nor complex numbers to a real
// one.
template <class C, class Element>
CALIPERS_INLINE C LoadElement(const void* data, bool complex, int64_t offset) {
  using Real = RealPartOf<C>;
  const auto* const stored = static_cast<const math::StoredAs<Element>*>(data);
  if constexpr (kIsComplex<C> && std::is_floating_point_v<Element>) {
    return {Convert<Real, Element>(stored[complex ? 2 * offset : offset]),
            complex ? Convert<Real, Element>(stored[2 * offset + 1]) : 0};
  } else if constexpr (kIsComplex<C>) {
    return {Convert<Real, Element>(stored[offset]), 0};
  } else if constexpr (std::is_integral_v<C> && kIsFloat<Element>) {
    return 0;
  } else {
    return Convert<C, Element>(stored[offset]);
  }
}

template <class Element, class C>
__device__ __forceinline__ void StoreElement(C value, void* data, bool complex, int64_t offset) {
  using Real = RealPartOf<C>;
  auto* const stored = static_cast<math::StoredAs<Element>*>(data);
  math::Complex<Real> parts = {};
  if constexpr (kIsComplex<C>) {
    parts = value;
    if constexpr (std::is_same_v<Element, math::Bool>) {
      parts.real = math::Abs(value.real) + math::Abs(value.imag);
    }
  } else {
    parts.real = value;
  }
  if constexpr (std::is_floating_point_v<Element>) {
    offset *= complex ? 2 : 1;
    if (complex) stored[offset + 1] = math::Narrow<Element>(parts.imag);
  }
  stored[offset] = math::Narrow<Element>(parts.real);
}

}  // namespace calipers::cuda

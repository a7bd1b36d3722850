// Conversions between element types: C++'s integers and floats, Bool, and the narrow floats. A cast
// is Narrow<To>(Widen<From>(stored)), and only the second half can round.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/dtype.h"
#include "math/lanes.h"
#include "math/narrow_floats.h"

namespace calipers::math {

struct Bool {
  using Bits = uint8_t;
};

template <class Element>
concept NarrowFloat = requires { Element::kMax; };

template <class Element>
struct Storage {
  using Type = Element::Bits;
};

template <class Element>
  requires std::is_arithmetic_v<Element>
struct Storage<Element> {
  using Type = Element;
};

// What memory holds for an element.
template <class Element>
using StoredAs = Storage<Element>::Type;

// The element types of HubOf.
template <class T>
inline constexpr bool kIsHub =
    std::is_arithmetic_v<T> && sizeof(T) >= 4 && !std::is_same_v<T, uint32_t>;

// Returns visit(Element()) for the element type of a dtype, or of a complex dtype's halves.
template <class Visit>
CALIPERS_INLINE auto WithElement(DType dtype, const Visit& visit) {
  switch (dtype) {
      // clang-format off
    case DType::kBool: return visit(Bool());
    case DType::kInt8: return visit(int8_t{});
    case DType::kInt16: return visit(int16_t{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUInt8: return visit(uint8_t{});
    case DType::kUInt16: return visit(uint16_t{});
    case DType::kUInt32: return visit(uint32_t{});
    case DType::kUInt64: return visit(uint64_t{});
    case DType::kFloat16: return visit(Float16());
    case DType::kBFloat16: return visit(BFloat16());
    case DType::kFloat32: case DType::kComplex64: return visit(float{});
    case DType::kFloat64: case DType::kComplex128: return visit(double{});
    case DType::kFloat8E4M3FN: return visit(Float8E4M3FN());
    case DType::kFloat8E5M2: return visit(Float8E5M2());
    case DType::kFloat8E4M3FNUZ: return visit(Float8E4M3FNUZ());
    case DType::kFloat8E5M2FNUZ: return visit(Float8E5M2FNUZ());
      // clang-format on
  }
  __builtin_unreachable();
}

// The exact value, as an integer or float of 32 or 64 bits.
template <class From, class V>
CALIPERS_INLINE auto Widen(V stored) {
  if constexpr (NarrowFloat<From>) {
    return From::Decode(stored);
  } else if constexpr (std::is_same_v<From, Bool>) {
    return As<int32_t>(Min(stored, Splat<V>(1)));
  } else if constexpr (sizeof(From) < 4) {
    return As<int32_t>(stored);
  } else {
    return stored;
  }
}

// Clears the low bits, and sets the next one if any was set. Rounding that to nearest, two or more
// bits further up, gives what rounding the original would.
template <int kDropped, class V>
CALIPERS_INLINE V RoundToOdd(V bits) {
  const V low = Splat<V>((uint64_t{1} << kDropped) - 1);
  return AndNot(low, Or(bits, And(bits, low) + low));
}

// A float that rounds to each narrow float as v itself does.
template <class V>
CALIPERS_INLINE auto ToFloatForNarrowing(V v) {
  using T = ScalarOf<V>;
  if constexpr (std::is_same_v<T, float>) {
    return v;
  } else if constexpr (std::is_same_v<T, double>) {
    // The 13 digits that stay are exact in float down to 2^-137, which is 0 even in bfloat16.
    return As<float>(BitsAs<double>(RoundToOdd<40>(BitsAs<uint64_t>(v))));
  } else {
    using Float = std::conditional_t<sizeof(T) == 4, float, double>;
    constexpr int kDigits = std::numeric_limits<Float>::digits;
    const V high = ShiftRight<kDigits>(v);
    const auto exact =
        high == (std::is_signed_v<T> ? ShiftRight<8 * sizeof(T) - 1>(v) : Splat<V>(0));
    const V odd = IfThenElse(exact, v, RoundToOdd<8 * sizeof(T) - kDigits>(v));
    return ToFloatForNarrowing(As<Float>(odd));
  }
}

// What To stores for a widened value.
template <class To, class V>
CALIPERS_INLINE auto Narrow(V v) {
  using T = ScalarOf<V>;
  if constexpr (NarrowFloat<To>) {
    return To::Encode(ToFloatForNarrowing(v));
  } else if constexpr (std::is_same_v<To, Bool>) {
    using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const V lowest_bit = BitsAs<T>(Splat<decltype(BitsAs<Unsigned>(v))>(1));
    return As<uint8_t>(BitsAs<Unsigned>(IfThenZeroElse(v == Splat<V>(0), lowest_bit)));
  } else if constexpr (std::is_floating_point_v<T> && std::is_integral_v<To>) {
    using Saturated = std::conditional_t<sizeof(To) < 4, int32_t, To>;
    return As<To>(As<Saturated>(IfThenZeroElse(IsNaN(v), v)));
  } else {
    return As<To>(v);
  }
}

// Keeps NaN.
template <class V>
CALIPERS_INLINE V Saturate(V v, V low, V high) {
  return IfThenElse(v < low, low, IfThenElse(v > high, high, v));
}

// The finite range of a dtype, in numbers of the widened type T. Where T cannot hold an end, its
// own stands in; for a float T and a wide integer, Narrow saturates by itself.
template <class T>
struct FiniteRange {
  explicit FiniteRange(DType dtype) {
    WithElement(dtype, [&]<class To>(To) {
      if constexpr (NarrowFloat<To>) {
        Limit(-To::kMax, To::kMax);
      } else if constexpr (!std::is_same_v<To, Bool>) {
        Limit(+std::numeric_limits<To>::lowest(), +std::numeric_limits<To>::max());
      }
    });
  }

  T low = std::numeric_limits<T>::lowest();
  T high = std::numeric_limits<T>::max();

 private:
  template <class End>
  constexpr void Limit(End lowest, End highest) {
    const auto less = [](auto a, auto b) {
      if constexpr (std::is_integral_v<T> && std::is_integral_v<End>) {
        return std::cmp_less(a, b);
      } else {
        return static_cast<double>(a) < static_cast<double>(b);
      }
    };
    if (less(low, lowest)) low = static_cast<T>(lowest);
    if (less(highest, high)) high = static_cast<T>(highest);
  }
};

}  // namespace calipers::math

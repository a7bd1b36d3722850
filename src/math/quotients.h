// Division of floats, complex numbers and integers. An integer divisor of 0 gives some value.
#pragma once

#include <cstdint>
#include <type_traits>

#include "math/lanes.h"

namespace calipers::math {

// Here and below, CopySign keeps a -0 that emulated rounding would lose.
template <class V>
CALIPERS_INLINE V TruncQuotient(V a, V b) {
  const V q = a / b;
  return CopySign(Trunc(q), q);
}

// Python's a // b, and a / b where b is 0. The rounded quotient has the exact one's floor unless it
// was rounded up to a whole number, which the sign of the remainder shows.
template <class V>
CALIPERS_INLINE V FloorQuotient(V a, V b) {
  const V zero = Splat<V>(0);
  const V q = CopySign(Floor(a / b), Xor(a, b));
  const V rest = IfThenElse(q == zero, a, Lanes<V>::Residual(a, q, b));  // b may be infinite.
  const V floor = IfThenElse(Xor(rest, And(b, Splat<V>(-0.0))) < zero, q - Splat<V>(1), q);
  return IfThenElse(AndNot(b == zero, IsInf(a)), Splat<V>(LimitsOf<V>::quiet_NaN()), floor);
}

template <class V>
struct Complex {
  V real;
  V imag;
};

// Smith's method, which squares nothing. A real divisor gives correctly rounded parts.
template <class V>
CALIPERS_INLINE Complex<V> ComplexQuotient(Complex<V> a, Complex<V> b) {
  const auto upright = Abs(b.real) < Abs(b.imag);  // Then both are multiplied by -i.
  const V major = IfThenElse(upright, b.imag, b.real);
  const V minor = IfThenElse(upright, Neg(b.real), b.imag);
  const V real = IfThenElse(upright, a.imag, a.real);
  const V imag = IfThenElse(upright, Neg(a.real), a.imag);
  // Halving everything keeps the sums finite.
  const V largest = Max(Abs(major), Max(Abs(real), Abs(imag)));
  const auto on_axis = minor == Splat<V>(0);
  const V scale = IfThenElse(AndNot(on_axis, largest > Splat<V>(LimitsOf<V>::max() / 2)),
                             Splat<V>(0.5), Splat<V>(1));
  const V ratio = minor / major * scale;
  const V divisor = major * scale + IfThenZeroElse(on_axis, minor * ratio);
  return {(real * scale + IfThenZeroElse(on_axis, imag * ratio)) / divisor,
          (imag * scale - IfThenZeroElse(on_axis, real * ratio)) / divisor};
}

// Divides widened integers that were stored as T, and gives T. MIN / -1 wraps. With kReused, all
// dividing happens in the constructor.
//
// Up to 32 bits, a float with at least 8 more digits does it: a quotient that is not whole is 1 /
// |b| from the next whole number, far more than it is rounded by.
template <class T, bool kFloor, bool kReused, class V>
class IntegerDivisor {
 public:
  CALIPERS_INLINE explicit IntegerDivisor(V b) : b_(As<Float>(b)), inverse_(Splat<F>(1) / b_) {}

  CALIPERS_INLINE auto Divide(V dividend) const {
    const F a = As<Float>(dividend);
    // A product may fall just short of a whole quotient, so it aims half a step further.
    const F q = kReused ? (a + CopySign(Splat<F>(0.5), kFloor ? b_ : a)) * inverse_ : a / b_;
    // This sum has the whole number in its low bits, whatever its sign.
    const F shift = Splat<F>(uint64_t{3} << (LimitsOf<F>::digits - 2));
    return As<T>(BitsAs<Bits>((kFloor ? Floor(q) : Trunc(q)) + shift));
  }

 private:
  using Float = std::conditional_t<sizeof(T) < 4, float, double>;
  using Bits = std::conditional_t<sizeof(T) < 4, uint32_t, uint64_t>;
  using F = decltype(As<Float>(V()));

  F b_;
  F inverse_;
};

// For 64 bits, two steps of long division on the magnitudes. The inverse errs low by 2^-51 to
// 2^-49, so no step overshoots, the first leaves a quotient of at most 2^15 + 1, and the second at
// most 1.
template <class T, bool kFloor, bool kReused, class V>
  requires(sizeof(T) == 8)
class IntegerDivisor<T, kFloor, kReused, V> {
 public:
  CALIPERS_INLINE explicit IntegerDivisor(V b)
      : sign_(SignOf(b)),
        magnitude_(Negated(BitsAs<uint64_t>(b), sign_)),
        inverse_(Splat<F>(1 - 0x1p-50) / As<double>(magnitude_)) {}

  CALIPERS_INLINE V Divide(V a) const {
    U rest = Negated(BitsAs<uint64_t>(a), SignOf(a));
    const U first = Step(rest);
    U q = first + Step(rest);
    const auto short_by_one = rest >= magnitude_;
    q = IfThenElse(short_by_one, q + Splat<U>(1), q);
    const U sign = Xor(SignOf(a), sign_);
    if constexpr (kFloor) {
      q = q - IfThenZeroElse(rest == IfThenElseZero(short_by_one, magnitude_), sign);
    }
    return BitsAs<T>(Negated(q, sign));
  }

 private:
  using U = decltype(BitsAs<uint64_t>(V()));
  using F = decltype(BitsAs<double>(V()));

  // All ones if negative.
  CALIPERS_INLINE static U SignOf(V v) {
    return std::is_signed_v<T> ? BitsAs<uint64_t>(ShiftRight<63>(v)) : Splat<U>(0);
  }

  CALIPERS_INLINE static U Negated(U v, U sign) { return Xor(v, sign) - sign; }

  CALIPERS_INLINE U Step(U& rest) const {
    const U q = As<uint64_t>(As<double>(rest) * inverse_);
    rest = rest - q * magnitude_;
    return q;
  }

  U sign_;
  U magnitude_;
  F inverse_;
};

}  // namespace calipers::math

// A value with its rate of change. A formula that is given these yields its own derivative, so no
// metric spells that out. Where a root or a power meets 0, the rate counts as 0.
#pragma once

#include "math/lanes.h"

namespace calipers::math {

template <class V>
struct Dual {
  V value, rate;
};

template <class V>
struct Lanes<Dual<V>> {
  using Scalar = ScalarOf<V>;

  CALIPERS_INLINE static Dual<V> Splat(Scalar value) {
    return {Lanes<V>::Splat(value), Lanes<V>::Splat(0)};
  }
  CALIPERS_INLINE static auto HasSign(Dual<V> v) { return Lanes<V>::HasSign(v.value); }
};

template <class V>
CALIPERS_INLINE Dual<V> operator+(Dual<V> a, Dual<V> b) {
  return {a.value + b.value, a.rate + b.rate};
}
template <class V>
CALIPERS_INLINE Dual<V> operator-(Dual<V> a, Dual<V> b) {
  return {a.value - b.value, a.rate - b.rate};
}
template <class V>
CALIPERS_INLINE Dual<V> operator*(Dual<V> a, Dual<V> b) {
  return {a.value * b.value, MulAdd(a.rate, b.value, a.value * b.rate)};
}
template <class V>
CALIPERS_INLINE Dual<V> operator/(Dual<V> a, Dual<V> b) {
  const V inverse = Splat<V>(1) / b.value;
  const V quotient = a.value * inverse;
  return {quotient, NegMulAdd(quotient, b.rate, a.rate) * inverse};
}

template <class V>
CALIPERS_INLINE auto operator==(Dual<V> a, Dual<V> b) {
  return a.value == b.value;
}
template <class V>
CALIPERS_INLINE auto operator>(Dual<V> a, Dual<V> b) {
  return a.value > b.value;
}

template <class Mask, class V>
CALIPERS_INLINE Dual<V> IfThenElse(Mask mask, Dual<V> yes, Dual<V> no) {
  return {IfThenElse(mask, yes.value, no.value), IfThenElse(mask, yes.rate, no.rate)};
}
template <class Mask, class V>
CALIPERS_INLINE Dual<V> IfThenZeroElse(Mask mask, Dual<V> no) {
  return {IfThenZeroElse(mask, no.value), IfThenZeroElse(mask, no.rate)};
}

// Flips both parts where `sign` is negative.
template <class V>
CALIPERS_INLINE Dual<V> CopySignToAbs(Dual<V> size, Dual<V> sign) {
  const V flip = And(sign.value, Splat<V>(-0.0));
  return {Xor(size.value, flip), Xor(size.rate, flip)};
}
template <class V>
CALIPERS_INLINE Dual<V> Abs(Dual<V> v) {
  return CopySignToAbs(v, v);
}

// Gives `power`, which is v^p, with its rate.
template <class V>
CALIPERS_INLINE Dual<V> AsPowerOf(Dual<V> v, V power, ScalarOf<V> p) {
  return {power, IfThenZeroElse(v.value == Splat<V>(0), power / v.value * (v.rate * Splat<V>(p)))};
}
template <class V>
CALIPERS_INLINE Dual<V> Sqrt(Dual<V> v) {
  return AsPowerOf(v, Sqrt(v.value), 0.5);
}

}  // namespace calipers::math

// The vocabulary that formulas are written in.
//
// A formula is a template on V: a SIMD vector, or one GPU thread's number. It uses V's operators,
// Highway's names for the rest (Abs, MulAdd, IfThenElse ...), found by argument-dependent lookup,
// and the traits below, which each back end specialises.
#pragma once

#include <limits>

#include "math/scalar.h"

namespace calipers::math {

// Provides:
//   Scalar                      float, double or an integer
//   Splat(Scalar)
//   Decompose(v, exponent)      m in [sqrt(1/2), sqrt(2)] with v = m 2^exponent, for finite v > 0
//   Ldexp(v, exponent)          v 2^exponent, for any whole exponent and v near 1
//   NormalLdexp(v, exponent)    the same, but faster, where 2^exponent is not below the normal
//   range ProductError(a, b)          a b less its rounded value, exactly, for a and b near 1 or
//   below Larger(a, b)                the maximum of values with a clear sign bit; NaN wins
//   HasSign(v)                  whether v is neither zero nor NaN
//   As<T>(v)                    static_cast, but a float saturates an integer (of 32 or 64 bits)
//   BitsAs<T>(v)                std::bit_cast
//   Residual(a, q, b)           about a - q b, with its exact sign even where there is no FMA
//   kConvertsHalf               whether the hardware has these two:
//   FromHalf(bits), ToHalf(v)   between float and the uint16_t of a float16, to nearest even
template <class V>
struct Lanes;

template <class V>
using ScalarOf = Lanes<V>::Scalar;

template <class V>
using LimitsOf = std::numeric_limits<ScalarOf<V>>;

template <class V, class Number>
CALIPERS_INLINE V Splat(Number value) {
  return Lanes<V>::Splat(static_cast<ScalarOf<V>>(value));
}

template <class T, class V>
CALIPERS_INLINE auto As(V v) {
  return Lanes<V>::template As<T>(v);
}

template <class T, class V>
CALIPERS_INLINE auto BitsAs(V v) {
  return Lanes<V>::template BitsAs<T>(v);
}

// Horner's rule, from the highest coefficient down.
template <class V, class... Rest>
CALIPERS_INLINE V Polynomial(V x, double highest, Rest... rest) {
  V result = Splat<V>(highest);
  ((result = MulAdd(result, x, Splat<V>(rest))), ...);
  return result;
}

// Adds `term` to `sum`, and what that rounded away to `error`. The total is sum + error.
template <class V>
CALIPERS_INLINE void AddCompensated(V term, V& sum, V& error) {
  const V rounded = sum + term;
  const V taken = rounded - sum;
  const V lost = (sum - (rounded - taken)) + (term - taken);
  error = error + IfThenElseZero(lost == lost, lost);  // NOLINT(misc-redundant-expression): NaN
  sum = rounded;
}

}  // namespace calipers::math

// v^p for one p and many v.
#pragma once

#include <cmath>
#include <type_traits>

#include "math/dual.h"

namespace calipers::math {

// For m in [sqrt(1/2), sqrt(2)]. Absolute error 2e-7 in float and 3e-16 in double; exact at 1.
template <class V>
CALIPERS_INLINE V Log2NearOne(V m) {
  const V one = Splat<V>(1);
  if constexpr (std::is_same_v<ScalarOf<V>, float>) {
    const V t = m - one;
    return t * Polynomial(t, -0.14275973, 0.23265258, -0.24927182, 0.28728888, -0.36022518,
                          0.48091671, -0.72135293, 1.44269499);
  } else {
    const V s = (m - one) / (m + one);
    return s * Polynomial(s * s, 0.2429160853987535, 0.2614442493522915, 0.32061638813224547,
                          0.4121984020482752, 0.5770780172463286, 0.9617966939243345,
                          2.885390081777927);
  }
}

// For f in [-1/2, 1/2]. Relative error 3e-7 in float and 8e-16 in double; exact at 0.
template <class V>
CALIPERS_INLINE V Exp2NearZero(V f) {
  if constexpr (std::is_same_v<ScalarOf<V>, float>) {
    return Polynomial(f, 0.0013381303, 0.0096663685, 0.05550381, 0.24022349, 0.69314718, 1.0);
  } else {
    return Polynomial(f, 7.070977866508138e-09, 1.0205905413765595e-07, 1.3215451633221434e-06,
                      1.5252672924850737e-05, 0.00015403530424776529, 0.0013333558200794592,
                      0.009618129107618665, 0.05550410866465167, 0.24022650695910075,
                      0.6931471805599462, 1.0);
  }
}

// With v = m 2^e, v^p = 2^(p e + p log2 m). The large part p e is formed exactly, so the relative
// error does not grow with e: it is under (1 + |p|) 4e-7 in float and (1 + |p|) 1e-15 in double.
template <class T>
class Power {
 public:
  CALIPERS_ANY_DEVICE explicit Power(double p) : p_(static_cast<T>(p)) {
    constexpr int kExponentBits = std::is_same_v<T, float> ? 8 : 11;
    constexpr int kHeadBits = std::numeric_limits<T>::digits - kExponentBits;
    int exponent = 0;
    const double fraction = std::frexp(p, &exponent);
    head_ = static_cast<T>(
        std::ldexp(std::trunc(std::ldexp(fraction, kHeadBits)), exponent - kHeadBits));
    tail_ = static_cast<T>(p - head_);
  }

  // For v >= 0. Zero, infinity and NaN come back unchanged, whatever p is.
  template <class V>
  CALIPERS_INLINE V operator()(V v) const {
    V e;
    const V m = Lanes<V>::Decompose(v, e);
    const V large = Splat<V>(head_) * e;
    const V small = MulAdd(Splat<V>(p_), Log2NearOne(m), Splat<V>(tail_) * e);
    const V whole = Round(large + small);
    const V result = Lanes<V>::Ldexp(Exp2NearZero((large - whole) + small), whole);
    return IfThenElse(And(v > Splat<V>(0), v <= Splat<V>(LimitsOf<V>::max())), result, v);
  }

  template <class V>
  CALIPERS_INLINE Dual<V> operator()(Dual<V> v) const {
    return AsPowerOf(v, (*this)(v.value), p_);
  }

 private:
  T p_;
  T head_;  // The leading bits of p: few enough that its product with any e is exact.
  T tail_;
};

}  // namespace calipers::math

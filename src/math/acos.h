// The arc cosine and its gradient.
#pragma once

#include <numbers>
#include <type_traits>

#include "math/lanes.h"

namespace calipers::math {

// (asin(s) / s - 1) / z for z = s^2 in [0, 1/4], interpolated at Chebyshev nodes.
template <class V>
CALIPERS_INLINE V AsinCorrection(V z) {
  if constexpr (std::is_same_v<ScalarOf<V>, float>) {
    return Polynomial(z, 0.0380850236, 0.0265545422, 0.0450013801, 0.0749885507, 0.166666724);
  } else {
    return Polynomial(z, 0.028757851367421566, -0.014851887071247204, 0.01740087944269402,
                      0.005457506718640358, 0.01032281435018578, 0.011479177415184906,
                      0.013971212973552933, 0.017352392720869973, 0.02237217294214989,
                      0.030381944138531247, 0.04464285714635543, 0.07499999999998433,
                      0.16666666666666669);
  }
}

// Within 2 units in the last place, with or without FMA. Up to 1/2 it is pi/2 - asin(x). Beyond,
// acos |x| = 2 asin sqrt((1 - |x|) / 2), where the difference is exact.
template <class V>
CALIPERS_INLINE V Acos(V x) {
  const V half = Splat<V>(0.5);
  const V pi = Splat<V>(std::numbers::pi);
  const auto central = Abs(x) <= half;
  const V z = IfThenElse(central, x * x, NegMulAdd(half, Abs(x), half));
  const V s = IfThenElse(central, x, Sqrt(z));
  const V asin = MulAdd(s * z, AsinCorrection(z), s);
  const V outer = asin + asin;
  return IfThenElse(central, half * pi - asin, IfThenElse(x < half, pi - outer, outer));
}

// Within 3 units in the last place: unlike 1 - x^2, the product does not cancel near +-1.
template <class V>
CALIPERS_INLINE V AcosGradient(V grad, V x) {
  const V one = Splat<V>(1);
  return Neg(grad) / Sqrt((one - x) * (one + x));
}

}  // namespace calipers::math

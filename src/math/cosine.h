// The lengths of single rows and the angles between them, at any magnitude.
//
// A back end says how it walks rows of T, in a struct `Walk` with
//
//   Wide                            a type whose lanes are doubles
//   Sum<kCount>(x, y, depth, add)   gives kCount sums; add(x, y, sums) takes a Wide of each row
//   PivotOf(row, depth)             gives the column of the largest magnitude, or of a NaN
//   ValueAt(row, column)
#pragma once

#include "math/lanes.h"

namespace calipers::math {

// Rounding the unit rows moves a sum s of their squared differences by up to 4 u sqrt(s). From here
// on that is under half the tolerance.
template <class T>
inline constexpr T kLeastSumOfUnitRows = sizeof(T) == 4 ? 0x1p-8 : 0x1p-13;

// 1 / |row|, as two factors of which neither leaves the range.
template <class T>
struct Normaliser {
  T power;  // This is a power of two, and so multiplies exactly.
  T factor;
};

// A unit row in T, or what rounding took from it.
enum class UnitPart : uint8_t { kRounded, kRemainder };

template <class V>
CALIPERS_INLINE V ToUnit(V value, Normaliser<ScalarOf<V>> normaliser, UnitPart part) {
  const V near_one = value * Splat<V>(normaliser.power);
  const V factor = Splat<V>(normaliser.factor);
  return part == UnitPart::kRounded ? near_one * factor : Lanes<V>::ProductError(near_one, factor);
}

// Whether a sum is far enough from both ends of the range that a few such can be multiplied.
CALIPERS_INLINE bool IsModerate(double squares) { return squares > 0x1p-120 && squares < 0x1p120; }

// A power of two, normal in T, that takes `value` as near to 1 as it can.
template <class T>
CALIPERS_INLINE T PowerToOne(T value) {
  constexpr int kLimit = 1 - std::numeric_limits<T>::min_exponent;
  return std::ldexp(T{1}, -Min(Max(std::ilogb(value), -kLimit), kLimit));
}

// a b - c d for numbers of T in lanes of double, to two roundings however much it cancels.
template <class T, class V>
CALIPERS_INLINE V CrossDifference(V a, V b, V c, V d) {
  if constexpr (std::is_same_v<T, float>) {
    return MulSub(a, b, c * d);  // Both products are exact.
  } else {
    V errors = Lanes<V>::ProductError(a, b);
    V lost = Splat<V>(0);
    AddCompensated(Neg(Lanes<V>::ProductError(c, d)), errors, lost);
    return ((a * b - c * d) + errors) + lost;
  }
}

template <class T, class Walk, class Row>
CALIPERS_ANY_DEVICE Normaliser<T> FindNormaliser(const Row& row, int64_t depth) {
  using Wide = Walk::Wide;
  const auto squares_at = [&](T power) {
    return Walk::template Sum<1>(row, row, depth, [&](Wide x, Wide /*same*/, auto& sums) {
      x *= Splat<Wide>(power);
      sums[0] = MulAdd(x, x, sums[0]);
    })[0];
  };
  T power = 1;
  double squares = squares_at(power);
  if (!IsModerate(squares) && depth > 0) {
    power = PowerToOne(Walk::ValueAt(row, Walk::PivotOf(row, depth)));
    squares = squares_at(power);
  }
  return {power, static_cast<T>(1 / std::sqrt(squares))};
}

// Eliminating x's largest coordinate from y leaves r = x* y - y* x, which is accurate coordinate by
// coordinate, and whose part across x is x* times that of y. Then 1 - cos = sin^2 / (1 + cos).
template <class T, class Walk, class Row>
CALIPERS_ANY_DEVICE double CarefulCosineDistance(const Row& a, const Row& b, int64_t depth) {
  using Wide = Walk::Wide;
  if (depth == 0) return std::numeric_limits<double>::quiet_NaN();
  const int64_t pivot = Walk::PivotOf(a, depth);
  const double x_power = PowerToOne(Walk::ValueAt(a, pivot));
  const double y_power = PowerToOne(Walk::ValueAt(b, Walk::PivotOf(b, depth)));
  const double x_pivot = Walk::ValueAt(a, pivot) * x_power;
  const double y_pivot = Walk::ValueAt(b, pivot) * y_power;
  const auto eliminate = [&](Wide& x, Wide& y) {
    x *= Splat<Wide>(x_power);
    y *= Splat<Wide>(y_power);
    return CrossDifference<T>(Splat<Wide>(x_pivot), y, Splat<Wide>(y_pivot), x);
  };
  const auto [xx, yy, xy, rx] = Walk::template Sum<4>(a, b, depth, [&](Wide x, Wide y, auto& sums) {
    const Wide r = eliminate(x, y);
    sums = {MulAdd(x, x, sums[0]), MulAdd(y, y, sums[1]), MulAdd(x, y, sums[2]),
            MulAdd(r, x, sums[3])};
  });
  const double cosine = xy / std::sqrt(xx * yy);
  if (!(cosine > 0)) return 1 - cosine;
  const Wide along = Splat<Wide>(rx / xx);
  const auto [across] = Walk::template Sum<1>(a, b, depth, [&](Wide x, Wide y, auto& sums) {
    const Wide r = eliminate(x, y);
    const Wide rest = NegMulAdd(along, x, r);
    sums[0] = MulAdd(rest, rest, sums[0]);
  });
  return across / (x_pivot * x_pivot * yy) / (1 + cosine);
}

// This is accurate at any angle and magnitude, and exactly 0 for parallel rows.
template <class T, class Walk, class Row>
CALIPERS_ANY_DEVICE double MeasureCosineDistance(const Row& a, const Row& b, int64_t depth) {
  using Wide = Walk::Wide;
  // Sums in double leave 1 - cos about 1e-14 off, which from here on keeps T's tolerance.
  constexpr double kLeastPlain = std::is_same_v<T, float> ? 0x1p-20 : 0.5;
  const auto [xx, yy, xy] = Walk::template Sum<3>(a, b, depth, [](Wide x, Wide y, auto& sums) {
    sums = {MulAdd(x, x, sums[0]), MulAdd(y, y, sums[1]), MulAdd(x, y, sums[2])};
  });
  const double distance = 1 - xy / std::sqrt(xx * yy);
  const bool moderate = IsModerate(xx) && IsModerate(yy);
  if (moderate && distance >= kLeastPlain) return Min(distance, 2.0);
  // Duplicates are common, and quick to tell.
  const auto add_gap = [](Wide x, Wide y, auto& sums) { sums[0] += Abs(x - y); };
  if (moderate && xx == yy && Walk::template Sum<1>(a, b, depth, add_gap)[0] == 0) return 0;
  return Min(CarefulCosineDistance<T, Walk>(a, b, depth), 2.0);
}

// The part along a row of the gradient of its unit row.
template <class T, class Walk, class Row>
CALIPERS_ANY_DEVICE T RadialPart(const Row& row, Normaliser<T> normaliser, const Row& gradient,
                                 int64_t depth) {
  using Wide = Walk::Wide;
  return static_cast<T>(Walk::template Sum<1>(row, gradient, depth, [&](Wide x, Wide g, auto& sum) {
    sum[0] = MulAdd(x * Splat<Wide>(normaliser.power) * Splat<Wide>(normaliser.factor), g, sum[0]);
  })[0]);
}

// One coordinate of a row's gradient, from that of its unit row.
template <class T>
CALIPERS_INLINE T Projected(T gradient, T unit, T radial, Normaliser<T> normaliser) {
  return (gradient - radial * unit) * normaliser.factor * normaliser.power;
}

}  // namespace calipers::math

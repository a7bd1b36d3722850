// The metrics. Each is a struct with
//
//   Step(sum, diff)     adds one coordinate's difference to a sum that starts at 0
//   Finish(sum)         the distance
//   Weigh(grad, dist)   what the gradient needs to know of a pair
//   Slope(diff, scale)  times the pair's weight, the gradient of one coordinate; finite for a
//                       finite diff and a scale of 0, which pads tiles
//
// and the constants of MetricDefaults. Step is even in diff, so that distances are symmetric.
#pragma once

#include "core/metric.h"
#include "math/lanes.h"
#include "math/power.h"

namespace calipers::math {

template <class V>
struct PairWeight {
  V weight;
  V scale;
};

struct MetricDefaults {
  // The work of a step, as a multiple of Euclidean's.
  static constexpr int kCost = 1;
  // Partial sums combine by addition; otherwise by Lanes::Larger.
  static constexpr bool kAdditive = true;
  // A sum may overflow or underflow while the distance does not.
  static constexpr bool kSumLeavesRange = true;
  // The distance is the p-norm to this power.
  static constexpr int kDegree = 1;
  // The differences are those of rows scaled to length 1.
  static constexpr bool kNormalises = false;
  // The gradient divides by the distance, which must therefore be a normal number or 0.
  static constexpr bool kDividesByDistance = true;
  // Slope looks at its second argument.
  static constexpr bool kSlopeHasScale = true;
};

template <class Metric, class V>
CALIPERS_INLINE V Combine(V a, V b) {
  if constexpr (Metric::kAdditive) {
    return a + b;
  } else {
    return Lanes<V>::Larger(a, b);
  }
}

// -1 or 1; zero and NaN come back unchanged.
template <class V>
CALIPERS_INLINE V Sign(V v) {
  return IfThenElse(Abs(v) > Splat<V>(0), CopySignToAbs(Splat<V>(1), v), v);
}

// Coincident points pass on no gradient, not even an infinite one.
template <class V>
CALIPERS_INLINE V UnlessCoincident(V dist, V value) {
  return IfThenZeroElse(dist == Splat<V>(0), value);
}

// The metrics whose terms are no powers.
struct UnpoweredMetric : MetricDefaults {
  static constexpr bool kSumLeavesRange = false;
  static constexpr bool kDividesByDistance = false;

  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return sum;
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {UnlessCoincident(dist, grad), dist};
  }
};

// p = 0: the number of coordinates that differ.
struct Count : UnpoweredMetric {
  static constexpr bool kSlopeHasScale = false;

  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    const V size = Abs(diff);
    return sum + IfThenElse(size > Splat<V>(0), Splat<V>(1), size);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V /*grad*/, V dist) const {
    return {Splat<V>(0), dist};
  }
  template <class V>
  CALIPERS_INLINE V Slope(V /*diff*/, V /*scale*/) const {
    return Splat<V>(0);
  }
};

struct Manhattan : UnpoweredMetric {
  static constexpr bool kSlopeHasScale = false;

  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    return MulAdd(Abs(diff), Splat<V>(one), sum);
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V /*scale*/) const {
    return Sign(diff);
  }

  // Hidden from the compiler. Where adders and multipliers are separate units, the sum then runs
  // beside the subtraction, and rounds just the same.
  float one = 1;
};

struct Chebyshev : UnpoweredMetric {
  static constexpr bool kAdditive = false;

  template <class V>
  CALIPERS_INLINE V Step(V largest, V diff) const {
    return Lanes<V>::Larger(largest, Abs(diff));
  }
  // Every tied coordinate gets the whole gradient.
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V dist) const {
    return IfThenElseZero(Abs(diff) == dist, CopySignToAbs(Splat<V>(1), diff));
  }
};

struct Euclidean : MetricDefaults {
  static constexpr bool kSlopeHasScale = false;

  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    return MulAdd(diff, diff, sum);
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return Sqrt(sum);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {UnlessCoincident(dist, grad / dist), dist};
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V /*scale*/) const {
    return diff;
  }
};

struct SquaredEuclidean : Euclidean {
  static constexpr int kDegree = 2;
  static constexpr bool kDividesByDistance = false;

  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return sum;
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {grad + grad, dist};
  }
};

// 1 - cos = |x / |x| - y / |y||^2 / 2, which does not cancel as 1 - x.y / (|x| |y|) does. The
// gradient is that of the unit rows, and still has to be projected onto the sphere.
struct Cosine : Euclidean {
  static constexpr bool kNormalises = true;
  static constexpr bool kDividesByDistance = false;

  // Rounding the unit rows moves a sum s by up to 4 u sqrt(s): from here on, under half the
  // tolerance.
  template <class T>
  static constexpr T kLeastSum = sizeof(T) == 4 ? 0x1p-8 : 0x1p-13;

  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return sum * Splat<V>(0.5);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {grad, dist};
  }
};

// p = kHalves / 2, by multiplies and square roots.
template <class T, int kHalves>
struct SmallPower : MetricDefaults {
  static constexpr int kCost = kHalves % 2 == 0 ? 2 : 8;

  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    const V size = Abs(diff);
    if constexpr (kHalves == 1) {
      return sum + Sqrt(size);
    } else if constexpr (kHalves == 8) {
      return MulAdd(diff * diff, diff * diff, sum);
    } else {
      return MulAdd(size, PowerLessOne(size), sum);
    }
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    if constexpr (kHalves == 1) {
      return sum * sum;
    } else if constexpr (kHalves == 8) {
      return Sqrt(Sqrt(sum));
    } else {
      return root(sum);
    }
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    if constexpr (kHalves == 1) {
      return {UnlessCoincident(dist, grad), Sqrt(dist)};
    } else {
      return {UnlessCoincident(dist, grad), UnlessCoincident(dist, Splat<V>(1) / dist)};
    }
  }
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V scale) const {
    if constexpr (kHalves == 1) {
      return UnlessCoincident(diff, CopySignToAbs(scale / Sqrt(Abs(diff)), diff));
    } else {
      return CopySignToAbs(PowerLessOne(Abs(diff) * scale), diff);
    }
  }

  template <class V>
  CALIPERS_INLINE static V PowerLessOne(V v) {
    if constexpr (kHalves == 3) return Sqrt(v);
    if constexpr (kHalves == 5) return v * Sqrt(v);
    if constexpr (kHalves == 6) return v * v;
    if constexpr (kHalves == 8) return v * v * v;
  }

  Power<T> root{2.0 / kHalves};
};

// Any finite p > 0. Its gradient is right wherever diff / dist is, so it stands in for the faster
// ones when their weights leave the range.
template <class T>
struct AnyPower : MetricDefaults {
  static constexpr int kCost = 16;

  CALIPERS_ANY_DEVICE explicit AnyPower(double p) : power(p), root(1 / p), power_less_one(p - 1) {}

  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    return sum + power(Abs(diff));
  }
  template <class V>
  CALIPERS_INLINE V Finish(V sum) const {
    return root(sum);
  }
  template <class V>
  CALIPERS_INLINE PairWeight<V> Weigh(V grad, V dist) const {
    return {UnlessCoincident(dist, grad), dist};
  }
  // A rounded distance may fall short of a difference, which a large p must not blow up.
  template <class V>
  CALIPERS_INLINE V Slope(V diff, V dist) const {
    const V ratio = UnlessCoincident(dist, Abs(diff) / dist);
    const V one = Splat<V>(1);
    return CopySignToAbs(power_less_one(IfThenElse(ratio > one, one, ratio)), diff);
  }

  Power<T> power, root, power_less_one;
};

// The terms of a pair over the largest of them: their sum lies in [1, d].
template <class T>
struct RescaledPower : MetricDefaults {
  template <class V>
  CALIPERS_INLINE V Step(V sum, V diff) const {
    return sum + power(Abs(diff) / Splat<V>(largest));
  }

  Power<T> power;
  T largest;
};

// A step whose column has a factor: on the difference, or for p = 0, on the count.
template <class Metric, class V>
CALIPERS_INLINE V ScaledStep(const Metric& metric, V sum, V diff, V scale) {
  if constexpr (std::is_same_v<Metric, Count>) {
    return MulAdd(metric.Step(Splat<V>(0), diff), scale, sum);
  } else {
    return metric.Step(sum, diff * scale);
  }
}

// Calls visit with the struct of `formula`. `p` is a number, or the AnyPower made of it earlier.
template <class T, class P, class Visit>
CALIPERS_INLINE auto VisitMetric(Formula formula, const P& p, const Visit& visit) {
  switch (formula) {
    case Formula::kCount:
      return visit(Count{});
    case Formula::kManhattan:
      return visit(Manhattan{});
    case Formula::kEuclidean:
      return visit(Euclidean{});
    case Formula::kChebyshev:
      return visit(Chebyshev{});
    case Formula::kPowerHalf:
      return visit(SmallPower<T, 1>{});
    case Formula::kPowerThreeHalves:
      return visit(SmallPower<T, 3>{});
    case Formula::kPowerFiveHalves:
      return visit(SmallPower<T, 5>{});
    case Formula::kPowerThree:
      return visit(SmallPower<T, 6>{});
    case Formula::kPowerFour:
      return visit(SmallPower<T, 8>{});
    case Formula::kSquaredEuclidean:
      return visit(SquaredEuclidean{});
    case Formula::kCosine:
      return visit(Cosine{});
    case Formula::kAnyPower:
      break;
  }
  return visit(AnyPower<T>(p));
}

}  // namespace calipers::math

// The functions of distances that reductions sum. Each is a struct with
//
//   kFormula    the metric whose distance it takes, which for a kernel is r or r^2
//   kDecays     whether it is positive and falls with the distance, so far pairs may be skipped
//   Term(t)     gives its value, where t is that distance in lengthscales
//   Weight(t)   gives k'(r) / r, which times x - y is a kernel's gradient in lengthscales
#pragma once

#include <numbers>

#include "core/reduction_job.h"
#include "math/power.h"

namespace calipers::math {

// Limits v and keeps a NaN, which Min need not do.
template <class V>
CALIPERS_INLINE V AtMost(V v, double limit) {
  return IfThenElse(v > Splat<V>(limit), Splat<V>(limit), v);
}

// e^(rate v), within (6 + 2 |rate v|) u. A subnormal result would be slow, and is 0 instead. An
// infinite exponent must be negative.
template <class V>
CALIPERS_INLINE V Exp(double rate, V v) {
  const V exponent = v * Splat<V>(rate * std::numbers::log2e);
  const V whole = Round(exponent);
  return IfThenZeroElse(exponent < Splat<V>(LimitsOf<V>::min_exponent - 1),
                        Lanes<V>::NormalLdexp(Exp2NearZero(exponent - whole), whole));
}

// Coincident points pass on no gradient, though a kernel with a kink has no weight there.
template <class V>
CALIPERS_INLINE V OverDistance(V value, V r) {
  return IfThenZeroElse(r < Splat<V>(LimitsOf<V>::min()), value / r);
}

struct Gaussian {
  static constexpr Formula kFormula = Formula::kSquaredEuclidean;
  static constexpr bool kDecays = true;

  template <class V>
  CALIPERS_INLINE static V Term(V square) {
    return Exp(-0.5, square);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V square) {
    return Neg(Term(square));
  }
};

struct Laplace {
  static constexpr Formula kFormula = Formula::kEuclidean;
  static constexpr bool kDecays = true;

  template <class V>
  CALIPERS_INLINE static V Term(V r) {
    return Exp(-1, r);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V r) {
    return OverDistance(Neg(Term(r)), r);
  }
};

// From here on a Matern kernel is 0, and its polynomial must not overflow.
inline constexpr double kFarBeyondMatern = 1000;

struct Matern32 {
  static constexpr Formula kFormula = Formula::kEuclidean;
  static constexpr bool kDecays = true;
  static constexpr double kRate = std::numbers::sqrt3;

  template <class V>
  CALIPERS_INLINE static V Term(V r) {
    return Polynomial(AtMost(r, kFarBeyondMatern), kRate, 1) * Exp(-kRate, r);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V r) {
    return Splat<V>(-3) * Exp(-kRate, r);
  }
};

struct Matern52 {
  static constexpr Formula kFormula = Formula::kEuclidean;
  static constexpr bool kDecays = true;
  static constexpr double kRate = 2 * std::numbers::phi - 1;  // This is the root of 5.

  template <class V>
  CALIPERS_INLINE static V Term(V r) {
    return Polynomial(AtMost(r, kFarBeyondMatern), 5.0 / 3, kRate, 1) * Exp(-kRate, r);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V r) {
    return Polynomial(AtMost(r, kFarBeyondMatern), -5.0 / 3 * kRate, -5.0 / 3) * Exp(-kRate, r);
  }
};

struct Energy {
  static constexpr Formula kFormula = Formula::kEuclidean;
  static constexpr bool kDecays = false;

  template <class V>
  CALIPERS_INLINE static V Term(V r) {
    return Neg(r);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V r) {
    return OverDistance(Splat<V>(-1), r);
  }
};

// This takes the caller's metric. Here t is the scaled distance less the offsets of both points,
// which keep it from being negative, and the weight is the slope by t.
struct LogSumExp {
  static constexpr Formula kFormula = Formula::kAnyPower;
  static constexpr bool kDecays = true;

  template <class V>
  CALIPERS_INLINE static V Term(V t) {
    return Exp(-1, t);
  }
  template <class V>
  CALIPERS_INLINE static V Weight(V t) {
    return Neg(Term(t));
  }
};

template <class Visit>
CALIPERS_INLINE auto VisitReduction(Reduction reduction, const Visit& visit) {
  switch (reduction) {
    case Reduction::kGaussian:
      return visit(Gaussian{});
    case Reduction::kLaplace:
      return visit(Laplace{});
    case Reduction::kMatern32:
      return visit(Matern32{});
    case Reduction::kMatern52:
      return visit(Matern52{});
    case Reduction::kEnergy:
      return visit(Energy{});
    case Reduction::kLogSumExp:
      break;
  }
  return visit(LogSumExp{});
}

}  // namespace calipers::math

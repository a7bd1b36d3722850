// A job's metric. Kernels branch on it around their inner loops, which costs a few instructions a
// thousand and spares a copy of everything else for each metric.
#pragma once

#include "cuda/distance/single_pair.cuh"

namespace calipers::cuda {

template <class T>
class Measure {
 public:
  explicit Measure(const Pairs& pairs)
      : formula_(pairs.formula), p_(pairs.p), any_power_(std::isinf(p_) || p_ == 0 ? 1 : p_) {
    math::VisitMetric<T>(formula_, any_power_, [&]<class Metric>(const Metric& /*metric*/) {
      least_sum_ = static_cast<T>(math::LeastSum<T, Metric>(p_, pairs.d));
      degree_ = Metric::kDegree;
      additive_ = Metric::kAdditive;
      if (std::is_base_of_v<math::Euclidean, Metric>) terms_ = Formula::kEuclidean;
    });
  }

  CALIPERS_INLINE bool normalises() const { return formula_ == Formula::kCosine; }
  bool additive() const { return additive_; }
  __device__ double p() const { return p_; }
  __device__ T least_sum() const { return least_sum_; }

  template <class Visitor>
  __device__ __forceinline__ auto Visit(const Visitor& visit) const {
    return math::VisitMetric<T>(formula_, any_power_, visit);
  }

  // For Step and Slope, which some metrics inherit. With `rescaled`, those of AnyPower.
  template <class Visitor>
  __device__ __forceinline__ void VisitTerms(const Visitor& visit, bool rescaled = false) const {
    const Formula formula = rescaled ? Formula::kAnyPower : terms_;
    math::VisitMetric<T>(formula, any_power_, [&]<class Metric>(const Metric& metric) {
      if constexpr (!std::is_base_of_v<math::Euclidean, Metric> ||
                    std::is_same_v<math::Euclidean, Metric>) {
        visit(metric);
      }
    });
  }

  // Whether a sum's Finish keeps the error bound. If not, the pair needs Rescue.
  template <class Metric>
  __device__ bool Trusts(const Metric& /*metric*/, T sum) const {
    return !Metric::kSumLeavesRange || math::IsTrustedSum(sum, least_sum_);
  }

  // The distance of a pair whose sum is not trusted.
  __device__ T Rescue(T sum, const RowPair<T>& pair) const {
    // This spares a set against itself a walk for each element of the diagonal.
    const bool one_row = pair.x.matrix.data == pair.y.matrix.data &&
                         pair.x.matrix.column_stride == pair.y.matrix.column_stride;
    return sum == 0 && one_row && pair.depth > 0 ? 0 : MeasureCarefully(pair);
  }

  // make_pair() gives the RowPair, which is seldom needed.
  template <class MakePair>
  __device__ __forceinline__ T Finish(T sum, const MakePair& make_pair) const {
    bool trusted = true;
    const T distance = Visit([&](const auto& metric) {
      trusted = Trusts(metric, sum);
      return metric.Finish(sum);
    });
    return trusted ? distance : Rescue(sum, make_pair());
  }

  __device__ __forceinline__ T Distance(const RowPair<T>& pair) const {
    if (normalises()) return MeasureCarefully(pair);
    T sum = 0;
    VisitTerms([&]<class Metric>(const Metric& metric) {
      sum = SumPair<Metric::kCost == 1 ? kColumnsPerMember : 1>(metric, pair);
    });
    return Finish(sum, [&] { return pair; });
  }

  // No pair whose sum is above this has a smaller distance. It allows twice the promised error for
  // Finish, and then as much for Step.
  __device__ T SumBeyond(T distance) const {
    if (distance == 0) return -1;
    if (!(distance <= std::numeric_limits<T>::max())) return std::numeric_limits<T>::infinity();
    const T sum = Visit([&]<class Metric>(const Metric& metric) {
      if constexpr (Metric::kNormalises) {
        return 2 * distance;
      } else if constexpr (!Metric::kSumLeavesRange || Metric::kDegree == 2) {
        return distance;
      } else {
        constexpr T kError = sizeof(T) == 4 ? 2e-5 : 2e-13;
        const T beyond = distance * (1 + kError / math::Min(static_cast<T>(p_), T{1}));
        // With a huge p, a power that overflows may be an infinity of either sign.
        return math::Abs(metric.Step(T{0}, beyond)) * (1 + kError);
      }
    });
    return math::Max(sum, least_sum_);
  }

  __device__ const math::AnyPower<T>& any_power() const { return any_power_; }

  // Right at any scale and angle, and slow.
  __device__ __noinline__ T MeasureCarefully(RowPair<T> pair) const {
    if (!normalises()) return math::RescaledNorm<T>(pair, p_).Distance(degree_);
    return static_cast<T>(
        math::MeasureCosineDistance<T, CosineWalk<T>>(pair.x, pair.y, pair.depth));
  }

 private:
  Formula formula_;
  Formula terms_ = formula_;
  bool additive_;
  int degree_;
  T least_sum_;
  double p_;
  math::AnyPower<T> any_power_;
};

}  // namespace calipers::cuda

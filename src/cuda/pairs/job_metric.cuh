// A job's metric. Kernels branch on it around their inner loops, which costs a few instructions a
// thousand and spares a copy of everything else for each metric.
#pragma once

#include "core/error.h"
#include "cuda/pairs/single_pair.cuh"

namespace calipers::cuda {

// Finish, for a sum that is trusted. A root then needs none of the branches that std::sqrt has for
// the ends of the range. These are its other steps, so it is rounded correctly all the same.
template <class Metric, class T>
__device__ __forceinline__ T FinishTrusted(const Metric& metric, T sum) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float> && Metric::kTraits.sums_squares &&
                Metric::kTraits.norm_degree == 1) {
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(sum));
    const float root = sum * inverse;
    return math::MulAdd(math::NegMulAdd(root, root, sum), 0.5F * inverse, root);
  }
#endif
  return metric.Finish(sum);
}

template <class T>
class JobMetric {
 public:
  explicit JobMetric(const Pairs& pairs)
      : formula_(pairs.formula),
        traits_(pairs.traits),
        margins_(pairs),
        p_(pairs.p),
        any_power_(std::isinf(p_) || p_ == 0 ? 1 : p_),
        terms_(FormulaOfTerms()) {}

  __device__ const Traits& traits() const { return traits_; }
  __device__ double p() const { return p_; }
  __device__ const math::Margins<T>& margins() const { return margins_; }
  __device__ const math::AnyPower<T>& any_power() const { return any_power_; }

  // Calls visit with the metric's struct.
  template <class Visitor>
  __device__ __forceinline__ auto Visit(const Visitor& visit) const {
    return math::VisitMetric<T>(formula_, any_power_, visit);
  }

  // Calls visit with the metric's Terms, so that metrics with the same Step and Slopes share one
  // copy of a loop. Pairs that were weighed as `rescaled` take those of AnyPower.
  template <class Visitor>
  __device__ __forceinline__ void VisitTerms(const Visitor& visit, bool rescaled = false) const {
    const Formula formula = rescaled ? Formula::kAnyPower : terms_;
    math::VisitMetric<T>(formula, any_power_, [&]<class Metric>(const Metric& metric) {
      if constexpr (std::is_same_v<Metric, typename Metric::Terms>) visit(metric);
    });
  }

  // Whether Finish keeps the error bound on a sum. If not, the pair must be repaired.
  template <class Metric>
  __device__ bool Trusts(const Metric& /*metric*/, T sum) const {
    if constexpr (Metric::kTraits.repair == Repair::kNever) {
      return true;
    } else {
      return math::IsTrustedSum<Metric>(sum, margins_.least_sum);
    }
  }

  // Gives the distance of a pair whose sum is not trusted.
  __device__ T Repaired(T sum, const RowPair<T>& pair) const {
    // This spares a set against itself a walk for each element of the diagonal.
    const bool one_row = pair.x.matrix.data == pair.y.matrix.data &&
                         pair.x.matrix.column_stride == pair.y.matrix.column_stride;
    const bool coincide = traits_.positive_terms && sum == 0 && one_row && pair.depth > 0;
    return coincide ? 0 : MeasureCarefully(pair);
  }

  // Turns a sum into a distance. make_pair() gives the RowPair, which only a repair needs.
  template <class MakePair>
  __device__ __forceinline__ T Finish(T sum, const MakePair& make_pair) const {
    bool trusted = true;
    const T distance = Visit([&](const auto& metric) {
      trusted = Trusts(metric, sum);
      return FinishTrusted(metric, sum);
    });
    return trusted ? distance : Repaired(sum, make_pair());
  }

  __device__ __forceinline__ T Measure(const RowPair<T>& pair) const {
    // A single pair is not packed, so steps that expect unit rows cannot take it.
    if (traits_.normalises) return MeasureCarefully(pair);
    T sum = 0;
    VisitTerms([&]<class Metric>(const Metric& metric) {
      constexpr int kUnrolled = Metric::kTraits.cost == 1 ? kColumnsPerMember : 1;
      sum = SumPair<kUnrolled>(metric, pair);
    });
    return Finish(sum, [&] { return pair; });
  }

  [[gnu::noinline]] __device__ T MeasureCarefully(RowPair<T> pair) const {
    return math::MeasureCarefully<T>(pair, traits_, p_);
  }

 private:
  // Finds the formula whose struct is this metric's Terms.
  Formula FormulaOfTerms() const {
    for (int number = 0; number <= UINT8_MAX; ++number) {
      const auto formula = static_cast<Formula>(number);
      if (HasTermsOf(formula)) return formula;
    }
    Fail(Status::kInternalError, "a metric's Terms must be a metric too");
  }

  CALIPERS_ANY_DEVICE bool HasTermsOf(Formula other) const {
    return math::VisitMetric<T>(formula_, any_power_, [&]<class Metric>(const Metric&) {
      return math::VisitMetric<T>(other, any_power_, []<class Other>(const Other&) {
        return std::is_same_v<Other, typename Metric::Terms>;
      });
    });
  }

  Formula formula_;
  Traits traits_;
  math::Margins<T> margins_;
  double p_;
  math::AnyPower<T> any_power_;
  Formula terms_;
};

}  // namespace calipers::cuda

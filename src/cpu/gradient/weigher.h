// Turns incoming gradients and distances into the weights of pairs, wherever those come from.
#pragma once

#include "cpu/pairs/metric_kernels.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Weigher {
 public:
  // Below `least_distance`, the distances that it will be given have lost digits.
  Weigher(const Pairs& pairs, T least_distance)
      : p_(pairs.p), least_distance_(least_distance), usual_(MetricKernels<T>::Make(pairs)) {
    if (pairs.traits.divides_by_distance)
      rescaled_ = MetricKernels<T>::Make(pairs, Formula::kAnyPower);
  }

  const MetricKernels<T>& usual() const { return *usual_; }

  // Where pairs need care these take over. Only a metric that divides by the distance has them.
  const MetricKernels<T>* rescaled() const { return rescaled_.get(); }

  WeightsFound WeighAsUsual(const Weighing<T>& pairs) const {
    return usual_->Weigh(pairs, least_distance_);
  }

  // pair_at(j) gives the rows of a pair whose distance is of no use.
  template <class PairAt>
  void WeighRescaled(const Weighing<T>& pairs, const PairAt& pair_at) const {
    Count(Way::kRescaled, pairs.count);
    if (!rescaled_->Weigh(pairs, least_distance_).needs_care) return;
    for (int j = 0; j < pairs.count; ++j) {
      if (pairs.grad[j] == 0 || !math::IsOutOfRange(pairs.dist[j], least_distance_)) continue;
      const RowPair<T> rows = pair_at(j);
      const auto [weight, reference] = math::RescaledNorm<T>(rows, p_).Weigh(pairs.grad[j], p_);
      pairs.weights[j] = weight;
      pairs.references[j] = reference;
      Worked(kHeavyCost * (rows.depth + kPairWork));
    }
  }

  // Weighs pairs in whichever way they need, and returns the kernels that the weights are for.
  template <class PairAt>
  const MetricKernels<T>& Weigh(const Weighing<T>& pairs, const PairAt& pair_at) const {
    if (!WeighAsUsual(pairs).needs_care || !rescaled_) return *usual_;
    WeighRescaled(pairs, pair_at);
    return *rescaled_;
  }

 private:
  double p_;
  T least_distance_;
  std::unique_ptr<const MetricKernels<T>> usual_, rescaled_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

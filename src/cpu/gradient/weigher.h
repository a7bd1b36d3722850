// Turns incoming gradients and distances into the weights of pairs, wherever those come from.
#pragma once

#include "cpu/pairs/metric_kernels.h"

namespace calipers::cpu::CALIPERS_ISA {

// Each array has a value for each of `count` pairs.
template <class T>
struct Weighing {
  const T* grad;
  const T* dist;
  int count;
  T* weights;
  T* references;
};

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

  // Where pairs need care these take over. Null if the metric does not divide by the distance.
  const MetricKernels<T>* rescaled() const { return rescaled_.get(); }

  WeightsFound WeighAsUsual(const Weighing<T>& pairs) const { return WeighFor(*usual_, pairs); }

  // pair_at(j) gives the rows of a pair whose distance is of no use.
  template <class PairAt>
  void WeighRescaled(const Weighing<T>& pairs, const PairAt& pair_at) const {
    Count(Way::kRescaled, pairs.count);
    if (!WeighFor(*rescaled_, pairs).needs_care) return;
    for (int j = 0; j < pairs.count; ++j) {
      if (pairs.grad[j] == 0 || !math::IsOutOfRange(pairs.dist[j], least_distance_)) continue;
      const RowPair<T> rows = pair_at(j);
      const auto [weight, reference] = MetricKernels<T>::WeighRescaled(rows, p_, pairs.grad[j]);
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
  WeightsFound WeighFor(const MetricKernels<T>& kernels, const Weighing<T>& pairs) const {
    return kernels.Weigh(pairs.grad, pairs.dist, pairs.count, least_distance_, pairs.weights,
                         pairs.references);
  }

  double p_;
  T least_distance_;
  std::unique_ptr<const MetricKernels<T>> usual_, rescaled_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

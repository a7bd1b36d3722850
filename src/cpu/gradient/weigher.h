// Turns incoming gradients and distances into the weights of pairs, wherever those come from.
#pragma once

#include "cpu/pairs/metric_kernels.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
struct WeighedBlock {
  const MetricKernels<T>& kernels;  // The weights are meant for these.
  const T* weights;
  const T* references;
  bool needs_remainders;  // What packing rounds away would show in the gradient.
  bool ignores_pairs;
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

  // Ends a block whose rows were weighed as usual. rescale(row) calls WeighRescaled for one.
  template <class Rescale>
  WeighedBlock<T> Conclude(WeightsFound found, int rows, const T* weights, const T* references,
                           const Rescale& rescale) const {
    if (!found.needs_care || !rescaled_)
      return {*usual_, weights, references, found.needs_care, found.ignored};
    for (int row = 0; row < rows; ++row) rescale(row);
    return {*rescaled_, weights, references, false, found.ignored};
  }

 private:
  double p_;
  T least_distance_;
  std::unique_ptr<const MetricKernels<T>> usual_;
  // Where pairs need care these take over. Only a metric that divides by the distance has them.
  std::unique_ptr<const MetricKernels<T>> rescaled_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

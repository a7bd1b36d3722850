// Turns one tile of incoming gradients and distances into the weights of its pairs.
#pragma once

#include "cpu/distance/finisher.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
struct GradientKernels {
  explicit GradientKernels(const Pairs& pairs);

  // Weighs pairs for `rescaled`. pair_at(j) gives the rows of one whose distance is of no use.
  template <class PairAt>
  void WeighRescaled(const T* grad, const T* dist, int count, T* weights, T* scales,
                     const PairAt& pair_at) const {
    if (rescaled->Weigh(grad, dist, count, least_distance, weights, scales)) return;
    for (int j = 0; j < count; ++j) {
      if (!math::IsOutOfRange(dist[j], least_distance)) continue;
      const auto [weight, scale] = RescaledNorm<T>(pair_at(j), p).Weigh(grad[j], p);
      weights[j] = weight;
      scales[j] = scale;
    }
  }

  double p;
  T least_distance;  // Below it, a saved distance has lost digits.
  std::unique_ptr<const MetricKernels<T>> usual;
  // For tiles with distances or weights at the ends of the range; null if there can be none.
  std::unique_ptr<const MetricKernels<T>> rescaled;
};

template <class T>
struct WeighedTile {
  const MetricKernels<T>& kernels;  // What the weights are meant for.
  bool nearly_parallel;             // The rounding of unit rows would show in a cosine's gradient.
};

template <class T>
class PairWeights final : Epilogue<T> {
 public:
  PairWeights(const DistanceBackwardJob& job, const GradientKernels<T>& kernels, Arena& arena,
              Interrupt& interrupt);

  // Rows are padded to kGradientRows, and columns to whole vectors. In an `upper` block only the
  // pairs above the diagonal have weight.
  WeighedTile<T> Load(const Pointers& data, int64_t batch, const Block& block);

  const T* weights() const { return weights_; }
  const T* scales() const { return scales_; }

 private:
  Rows<T> FetchPairs(const Pointers& data, const MatrixLayout& layout, T* scratch) const;
  Rows<T> FetchGradients(const Pointers& data);
  Rows<T> FetchDistances(const Pointers& data);
  bool Take(const Strip<T>& strip) override;
  bool WeighRow(int row, const T* grad, const T* dist);
  void WeighRescaled(Rows<T> grad, Rows<T> dist);

  const DistanceBackwardJob& job_;
  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  bool prefetches_;
  TileLoop<T> loop_;
  Finisher<T> finisher_;
  T* grad_;
  T* dist_;
  T* weights_;
  T* scales_;

  int64_t batch_ = 0;
  Block block_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

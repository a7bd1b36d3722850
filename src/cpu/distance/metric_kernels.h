// All the code that depends on the metric, behind one interface, so that the loops around it are
// compiled once for each float type.
#pragma once

#include <memory>
#include <span>

#include "core/metric.h"
#include "cpu/distance/batch_tiles.h"
#include "cpu/distance/gradient_tiles.h"
#include "cpu/distance/register_tiles.h"

namespace calipers::cpu::CALIPERS_ISA {

struct MetricTraits {
  int cost;
  bool additive;
  bool normalises;
  bool divides_by_distance;
  // Sums below this are in doubt. Their absolute error is far smaller.
  double least_sum;
};

// One pair's gradient for x is to be added to `sums`, which is padded to whole vectors.
template <class T>
struct PairGradient {
  const T* x;
  const T* y;
  T* sums;
  math::PairWeight<T> weight;
};

template <class T>
class MetricKernels {
 public:
  // `depth` is the number of columns.
  static std::unique_ptr<const MetricKernels> Make(Formula formula, double p, int64_t depth);

  explicit MetricKernels(const MetricTraits& traits) : traits_(traits) {}
  virtual ~MetricKernels() = default;

  const MetricTraits& traits() const { return traits_; }

  virtual void SumStrip(const StripTask<T>& task) const = 0;
  virtual void SumBatches(const BatchPoints<T>& points, T* sums) const = 0;

  // The sums of the first `rows` rows of first.x against the first `columns` rows of first.y.
  // `sums` has room for whole vectors.
  virtual void SumPairs(const RowPair<T>& first, int rows, int columns, T* sums,
                        int64_t sums_stride) const = 0;

  // Turns sums into distances, maybe in place. A sum that may have left the range, and a NaN, are
  // in doubt: their places go to `doubts` by ListBits, and their number is returned.
  virtual int Finish(const T* sums, int count, bool trust_zero, T* distances,
                     int64_t* doubts) const = 0;

  // The distances of pairs counted from `first`. Each is right at any scale, and depends on its two
  // rows alone.
  virtual void Measure(const RowPair<T>& first, PairList list, T* distances) const = 0;

  // Fills part of a row of a GradientTask. False if a pair needs care: its distance is infinite or
  // positive but under `least`, or its weight left the range; or for cosine, it is nearly parallel.
  virtual bool Weigh(const T* grad, const T* dist, int count, T least, T* weights,
                     T* scales) const = 0;

  virtual void Backpropagate(const GradientTask<T>& task) const = 0;
  virtual void BackpropagateNarrow(const GradientTask<T>& task) const = 0;
  virtual void BackpropagateBatches(const BatchPoints<T>& points,
                                    const BatchGradients<T>& gradients) const = 0;
  virtual void BackpropagatePairs(std::span<const PairGradient<T>> pairs, int64_t depth) const = 0;

 private:
  MetricTraits traits_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

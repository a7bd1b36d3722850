// All the code that depends on a metric's struct, behind one interface, so that the loops around it
// are compiled once for each float type.
#pragma once

#include <memory>
#include <span>

#include "cpu/pairs/blocks.h"
#include "cpu/pairs/micro/batches.h"
#include "cpu/pairs/micro/gradients.h"
#include "cpu/pairs/micro/packets.h"
#include "cpu/pairs/micro/strips.h"

namespace calipers::cpu::CALIPERS_ISA {

// One pair's gradient for x is to be added to `sums`, which is padded to whole vectors.
template <class T>
struct PairGradient {
  const T* x;
  const T* y;
  T* sums;
  math::PairWeight<T> weight;
};

// Each array has a value for each of `count` pairs.
template <class T>
struct Weighing {
  const T* grad;
  const T* dist;
  int count;
  T* weights;
  T* references;
};

// Whether any of some pairs math::NeedsCare, and whether any has an incoming gradient of 0.
struct WeightsFound {
  bool needs_care, ignored;
};

template <class T>
class MetricKernels {
 public:
  static std::unique_ptr<const MetricKernels> Make(const Pairs& pairs, Formula formula);
  static auto Make(const Pairs& pairs) { return Make(pairs, pairs.formula); }

  virtual ~MetricKernels() = default;

  virtual void SumStrip(const StripTask<T>& task) const = 0;
  virtual void SumBatches(const BatchPoints<T>& points, T* sums) const = 0;

  // Sums the leading rows of first.x against those of first.y. `sums` has room for whole vectors.
  virtual void SumPairs(const RowPair<T>& first, int x_rows, int y_rows, T* sums,
                        int64_t sums_stride) const = 0;

  // These three are for norms, and are explained in micro/packets.h.
  virtual int ScreenPacket(const Columns<T>& packet, const Columns<T>& points, int count,
                           const T* cutoffs, int* listed, T* sums) const = 0;
  virtual void SumPackets(const Columns<T>& points, int count, const Columns<T>& point, T cutoff,
                          T* sums) const = 0;
  virtual void SumToBoxes(const Columns<T>& packet, const T* boxes, T* sums) const = 0;

  // Turns sums into distances, perhaps in place. A sum that may have left the range, and a NaN, are
  // in doubt: their places go to `doubts` by ListBits, and their number is returned.
  virtual int Finish(const T* sums, int count, bool trust_zero, T* distances,
                     int64_t* doubts) const = 0;

  // The same for the rows of a strip, but it does nothing and returns false if any may be in doubt.
  virtual bool FinishIfTrusted(Rows<T> sums, int rows, int count, T* distances,
                               int64_t stride) const = 0;

  // Turns one aligned vector of distances into their math::SumBeyond, perhaps in place.
  virtual void SumsBeyond(const T* distances, T* sums) const = 0;

  // Gives the distances of pairs that are counted from `first`. Each is right at any magnitude, and
  // depends on its two rows alone.
  virtual void Measure(const RowPair<T>& first, PairList list, T* distances) const = 0;

  // Gives pairs their weights and references.
  virtual WeightsFound Weigh(Weighing<T> pairs, T least_distance) const = 0;

  virtual void Backpropagate(const GradientTask<T>& task) const = 0;
  virtual void BackpropagateMasked(const GradientTask<T>& task) const = 0;
  virtual void BackpropagateInPairLanes(const GradientTask<T>& task) const = 0;
  virtual void BackpropagateBatches(const BatchPoints<T>& points,
                                    const BatchGradients<T>& gradients) const = 0;
  virtual void BackpropagatePairs(std::span<const PairGradient<T>> pairs, Range columns) const = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

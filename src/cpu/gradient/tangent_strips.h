// The innermost loops of the tangents. Lanes hold rows of y.
#pragma once

#include "core/monitor.h"
#include "cpu/pairs/strided_matrix.h"
#include "math/tangents.h"

namespace calipers::cpu::CALIPERS_ISA {

using math::Dual;

// A few rows of x against a panel of y. Arrays of pairs have kGradientBlock entries for each row.
template <class T>
struct MovingStrip {
  Rows<T> x, dx;
  const T* panel;  // For each column come `width` values of y, and then as many of dy.
  int width;       // This is a whole number of vectors.
  int64_t depth;
  const T* distances;
  T* tangents;
  const T* grads;  // This is null if no rates are wanted.
  double* x_totals;
  T* y_sums;  // They lie column by column, and are of the rates for x.
};

template <class T>
class StripKernel {
 public:
  virtual ~StripKernel() = default;
  virtual void Run(const MovingStrip<T>& strip, int rows) const = 0;
};

template <class T, class Metric>
class StripKernelOf final : public StripKernel<T> {
  using V = Vec<T>;
  static constexpr int kRows = Metric::kTraits.cost < kHeavyCost ? kGradientRows : 1;

 public:
  explicit StripKernelOf(const Metric& metric) : metric_(metric) {}

  void Run(const MovingStrip<T>& strip, int rows) const override {
    int row = 0;
    for (; row + kRows <= rows; row += kRows) RunRows<kRows>(strip, row);
    for (; kRows > 1 && row < rows; ++row) RunRows<1>(strip, row);
  }

 private:
  template <int kCount>
  HWY_NOINLINE void RunRows(MovingStrip<T> strip, int first) const {
    const Metric metric = metric_;
    // Two vectors at a time share the loads of x, and use whole cache lines of the panel.
    int j = 0;
    if constexpr (kCount > 1) {
      for (; j + kLanes<T> < strip.width; j += 2 * kLanes<T>)
        FindTangents<kCount, 2>(metric, strip, first, j);
    }
    for (; j < strip.width; j += kLanes<T>) FindTangents<kCount, 1>(metric, strip, first, j);
    if constexpr (!Metric::kTraits.piecewise_linear) {
      if (strip.grads) AddRates<kCount>(metric, strip, first);
    }
    Worked(4 * kCount * strip.width * (strip.depth * Metric::kTraits.cost + kPairWork));
  }

  static HWY_INLINE Dual<V> OfX(const MovingStrip<T>& strip, int i, int64_t k) {
    return {hn::Set(Tag<T>(), strip.x[i][k]), hn::Set(Tag<T>(), strip.dx[i][k])};
  }
  static HWY_INLINE Dual<V> OfY(const MovingStrip<T>& strip, int j, int64_t k) {
    const T* const values = strip.panel + 2 * k * strip.width + j;
    return {hn::Load(Tag<T>(), values), hn::Load(Tag<T>(), values + strip.width)};
  }

  template <int kCount, int kVectors>
  static HWY_INLINE void FindTangents(const Metric& metric, const MovingStrip<T>& strip, int first,
                                      int j) {
    const Tag<T> d;
    constexpr int kSums = kCount * kVectors;
    const auto place_of = [&](int n) {
      return (first + n / kVectors) * kGradientBlock + j + n % kVectors * kLanes<T>;
    };
    math::PairWeight<V> pairs[kSums];
    V sums[kSums];
#pragma GCC unroll 8
    for (int n = 0; n < kSums; ++n) {
      pairs[n] = math::WeighTangent(metric, hn::Load(d, strip.distances + place_of(n)));
      hn::Store(sums[n] = hn::Zero(d), d, strip.tangents + place_of(n));
    }
    for (int64_t run = 0; run < strip.depth; run += kRunDepth) {
      for (int64_t k = run; k < std::min(run + kRunDepth, strip.depth); ++k) {
        Dual<V> y[kVectors];
        for (int v = 0; v < kVectors; ++v) y[v] = OfY(strip, j + v * kLanes<T>, k);
#pragma GCC unroll 8
        for (int n = 0; n < kSums; ++n)
          sums[n] = math::AddTangent(metric, sums[n],
                                     OfX(strip, first + n / kVectors, k) - y[n % kVectors],
                                     pairs[n].reference);
      }
#pragma GCC unroll 8
      for (int n = 0; n < kSums; ++n) {
        V total = hn::Load(d, strip.tangents + place_of(n)), lost = hn::Zero(d);
        math::AddCompensated(sums[n], total, lost);
        sums[n] = lost;
        hn::Store(run + kRunDepth < strip.depth ? total : total * pairs[n].weight, d,
                  strip.tangents + place_of(n));
      }
    }
  }

  template <int kCount>
  static HWY_INLINE void AddRates(const Metric& metric, const MovingStrip<T>& strip, int first) {
    const Tag<T> d;
    math::PairWeight<Dual<V>> pairs[kGradientBlock / kLanes<T>][kCount];
    for (int j = 0; j < strip.width; j += kLanes<T>) {
      for (int r = 0; r < kCount; ++r) {
        const int at = (first + r) * kGradientBlock + j;
        pairs[j / kLanes<T>][r] =
            math::WeighRates(metric, hn::Load(d, strip.grads + at),
                             hn::Load(d, strip.distances + at), hn::Load(d, strip.tangents + at));
      }
    }
    for (int64_t k = 0; k < strip.depth; ++k) {
      Dual<V> x[kCount];
      V sums[kCount];
#pragma GCC unroll 4
      for (int r = 0; r < kCount; ++r) {
        x[r] = OfX(strip, first + r, k);
        sums[r] = hn::Zero(d);
      }
      T* const y_sums = strip.y_sums + k * strip.width;
      const auto* weights = pairs;
      for (int j = 0; j < strip.width; j += kLanes<T>, ++weights) {
        const Dual<V> y = OfY(strip, j, k);
        V y_sum = hn::Load(d, y_sums + j);
#pragma GCC unroll 4
        for (int r = 0; r < kCount; ++r) {
          const V rate = math::RateOfGradient(metric, x[r] - y, (*weights)[r]);
          sums[r] += rate;
          y_sum += rate;
        }
        hn::Store(y_sum, d, y_sums + j);
      }
#pragma GCC unroll 4
      for (int r = 0; r < kCount; ++r)
        strip.x_totals[(first + r) * strip.depth + k] += hn::ReduceSum(d, sums[r]);
    }
  }

  Metric metric_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

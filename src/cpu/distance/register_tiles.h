// The innermost loops of the forward and backward passes. They know neither dtypes nor strides.
#pragma once

#include <algorithm>

#include "cpu/distance/blocks.h"
#include "cpu/distance/tuning.h"
#include "math/metrics.h"

namespace calipers::cpu::CALIPERS_ISA {

// A strip of x against packed y, over one chunk of columns. A panel holds kPanelWidth rows of y,
// coordinate by coordinate, so that lanes are pairs and no sum crosses them.
template <class T>
struct StripTask {
  Rows<T> x;
  int rows;
  const T* panels;
  int begin, end;  // The rows of y; `begin` starts a panel.
  int depth;
  T* sums;  // Has room for kStripRows rows of whole vectors.
  int64_t sums_stride;
  bool resume;      // Adds to what `sums` holds.
  const T* scales;  // For each column; may be null.
};

// The step of the direct form.
template <class Metric>
struct Difference {
  static constexpr int kCost = Metric::kCost;
  static constexpr bool kAdditive = Metric::kAdditive;

  template <class V>
  HWY_INLINE V operator()(V sum, V x, V y, int64_t /*column*/) const {
    return metric.Step(sum, x - y);
  }

  Metric metric;
};

template <class T, class Metric>
struct ScaledDifference : Difference<Metric> {
  HWY_INLINE Vec<T> operator()(Vec<T> sum, Vec<T> x, Vec<T> y, int64_t column) const {
    return math::ScaledStep(this->metric, sum, x - y, hn::Set(Tag<T>(), scales[column]));
  }

  const T* scales;
};

// Sums columns [first, last) of a tile in registers. A step may keep them in a type of its own.
template <int kRows, int kVectors, class T, class Step, class Sum>
HWY_INLINE void SumRun(const Step& step, const T* const* x, const T* panel, int64_t first,
                       int64_t last, Sum (&tile)[kRows][kVectors]) {
  const Tag<T> d;
#pragma GCC unroll 24
  for (int t = 0; t < kRows * kVectors; ++t) {
    tile[t / kVectors][t % kVectors] = hn::Zero(hn::DFromV<Sum>());
  }
  int64_t k = first;
  do {
    Vec<T> y[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      y[v] = hn::Load(d, panel + k * kPanelWidth<T> + v * kLanes<T>);
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Vec<T> coordinate = hn::Set(d, x[i][k]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) tile[i][v] = step(tile[i][v], coordinate, y[v], k);
    }
  } while (++k < last);
}

// Stores value(i, v, place) at each vector's place.
template <int kRows, int kVectors, class T, class Value>
HWY_INLINE void StoreTile(T* sums, int64_t stride, const Value& value) {
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i, Advance(sums, stride)) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      hn::Store(value(i, v, sums + v * kLanes<T>), Tag<T>(), sums + v * kLanes<T>);
    }
  }
}

template <int kRows, int kVectors, class T, class Step>
HWY_INLINE void SumTile(const Step& step, const T* const* x, const T* panel, int depth, T* sums,
                        int64_t stride, int64_t column, bool resume) {
  if constexpr (requires { typename Step::Sum; }) {
    typename Step::Sum tile[kRows][kVectors];
    SumRun(step, x, panel, 0, depth, tile);
    StoreTile<kRows, kVectors>(sums + column, stride, [&](int i, int v, T* /*place*/) {
      return step.Decode(tile[i][v], i, column + v * kLanes<T>);
    });
  } else {
    for (int first = 0; first < depth; first += kRunDepth) {
      Vec<T> tile[kRows][kVectors];
      SumRun(step, x, panel, first, std::min(first + kRunDepth, depth), tile);
      if (resume || first > 0) {
        StoreTile<kRows, kVectors>(sums + column, stride, [&](int i, int v, T* place) {
          return math::Combine<Step>(tile[i][v], hn::Load(Tag<T>(), place));
        });
      } else {
        StoreTile<kRows, kVectors>(sums + column, stride,
                                   [&](int i, int v, T* /*place*/) { return tile[i][v]; });
      }
    }
  }
}

template <class T, class Step>
void SumStrip(const Step step, const StripTask<T> task) {
  constexpr int kRows = Step::kCost >= kHeavyCost ? 1 : kStripRows;
  for (int row = 0; row < task.rows; row += kRows) {
    const T* x[kRows];
    for (int i = 0; i < kRows; ++i) x[i] = task.x[std::min(row + i, task.rows - 1)];
    T* const sums = task.sums + row * task.sums_stride;
    int64_t j = task.begin;
    for (; task.end - j > kPanelWidth<T> - kLanes<T>; j += kPanelWidth<T>) {
      SumTile<kRows, kPanelVectors>(step, x, task.panels + j * task.depth, task.depth, sums,
                                    task.sums_stride, j, task.resume);
    }
    for (const T* panel = task.panels + j * task.depth; j < task.end;
         j += kLanes<T>, panel += kLanes<T>) {
      SumTile<kRows, 1>(step, x, panel, task.depth, sums, task.sums_stride, j, task.resume);
    }
  }
}

// Adds a vector of sums to compensated totals, which the `first` call starts. Returns their value.
template <class T>
HWY_INLINE Vec<T> FoldInto(Vec<T> sums, bool first, T* totals, T* errors) {
  const Tag<T> d;
  Vec<T> total = first ? hn::Zero(d) : hn::Load(d, totals);
  Vec<T> error = first ? hn::Zero(d) : hn::Load(d, errors);
  math::AddCompensated(sums, total, error);
  hn::Store(total, d, totals);
  hn::Store(error, d, errors);
  return total + error;
}

template <class T>
inline constexpr int kGradientWidth = kGradientPanelBytes / sizeof(T);

// A tile of pairs over one panel of columns. Here lanes are columns. The arrays of points and
// gradients have kGradientWidth columns, those of pairs kGradientTile.
template <class T>
struct GradientTask {
  const T* weights;
  const T* scales;
  int x_rows;  // A multiple of kGradientRows.
  int y_rows;
  bool upper;  // Pairs left of the diagonal have no weight, and may be skipped.
  int width;
  const T* x;
  const T* y;
  T* grad_x;  // Overwritten.
  T* grad_y;  // Added to; may be null.
};

template <int kVectors, bool kWantsY, class T, class Metric>
HWY_INLINE void BackpropagateRows(const Metric& metric, const GradientTask<T>& task, int64_t row,
                                  int column) {
  const Tag<T> d;
  const auto place = [&](int64_t i, int v) {
    return i * kGradientWidth<T> + column + v * kLanes<T>;
  };
  Vec<T> x[kGradientRows * kVectors];
  Vec<T> grad_x[kGradientRows * kVectors];
#pragma GCC unroll 8
  for (int t = 0; t < kGradientRows * kVectors; ++t) {
    x[t] = hn::Load(d, task.x + place(row + t / kVectors, t % kVectors));
    grad_x[t] = hn::Zero(d);
  }
  for (int64_t j = task.upper ? row : 0; j < task.y_rows; ++j) {
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      const Vec<T> y = hn::Load(d, task.y + place(j, v));
      Vec<T> grad_y = kWantsY ? hn::Load(d, task.grad_y + place(j, v)) : hn::Zero(d);
#pragma GCC unroll 4
      for (int i = 0; i < kGradientRows; ++i) {
        const int t = i * kVectors + v;
        const int64_t pair = (row + i) * kGradientTile + j;
        const Vec<T> weight = hn::Set(d, task.weights[pair]);
        const Vec<T> slope = metric.Slope(x[t] - y, hn::Set(d, task.scales[pair]));
        grad_x[t] = hn::MulAdd(weight, slope, grad_x[t]);
        grad_y = hn::NegMulAdd(weight, slope, grad_y);
      }
      if constexpr (kWantsY) hn::Store(grad_y, d, task.grad_y + place(j, v));
    }
  }
#pragma GCC unroll 8
  for (int t = 0; t < kGradientRows * kVectors; ++t) {
    hn::Store(grad_x[t], d, task.grad_x + place(row + t / kVectors, t % kVectors));
  }
}

template <bool kWantsY, class T, class Metric>
void BackpropagateTile(const Metric metric, const GradientTask<T> task) {
  constexpr int kVectors = Metric::kCost >= kHeavyCost ? 1 : kGradientVectors;
  for (int row = 0; row < task.x_rows; row += kGradientRows) {
    int column = 0;
    if constexpr (kVectors > 1) {
      for (; task.width - column > (kVectors - 1) * kLanes<T>; column += kVectors * kLanes<T>) {
        BackpropagateRows<kVectors, kWantsY>(metric, task, row, column);
      }
    }
    for (; column < task.width; column += kLanes<T>) {
      BackpropagateRows<1, kWantsY>(metric, task, row, column);
    }
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The innermost loops of the forward pass. They know neither dtypes nor strides.
#pragma once

#include <algorithm>

#include "cpu/pairs/strided_matrix.h"
#include "cpu/pairs/tuning.h"
#include "math/terms.h"

namespace calipers::cpu::CALIPERS_ISA {

// A strip of x against packed y, over one chunk of columns. A panel holds kPanelWidth rows of y,
// coordinate by coordinate, so that lanes are pairs and no sum crosses them.
template <class T>
struct StripTask {
  Rows<T> x;
  int rows;
  const T* panels;
  int begin, end;  // These bound the rows of y, and `begin` starts a vector.
  int depth;
  T* sums;  // It has room for kStripRows rows of whole vectors.
  int64_t sums_stride;
  bool resume;      // Whether to add to what `sums` holds.
  const T* scales;  // It has a factor for each column, or is null.
  Matrix target{};  // This is where the results are going, if anywhere.
};

// The step of the direct form.
template <class Metric>
struct MetricStep {
  static constexpr int kCost = Metric::kTraits.cost;
  static constexpr bool kAdditive = Metric::kTraits.additive;

  template <class V>
  HWY_INLINE V operator()(V sum, V x, V y, int64_t /*column*/) const {
    return metric.Step(sum, x, y);
  }

  Metric metric;
};

template <class T, class Metric>
struct ScaledStep : MetricStep<Metric> {
  HWY_INLINE Vec<T> operator()(Vec<T> sum, Vec<T> x, Vec<T> y, int64_t column) const {
    return math::ScaledStep(this->metric, sum, x, y, hn::Set(Tag<T>(), scales[column]));
  }

  const T* scales;
};

// Sums columns [first, last) of a tile in registers.
template <int kRows, int kVectors, class T, class Step>
HWY_INLINE void SumRun(const Step& step, const T* const* x, const T* panel, int64_t first,
                       int64_t last, Vec<T> (&tile)[kRows][kVectors]) {
  const Tag<T> d;
#pragma GCC unroll 24
  for (int t = 0; t < kRows * kVectors; ++t) {
    tile[t / kVectors][t % kVectors] = hn::Zero(d);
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
                        int64_t stride, int64_t j, bool resume) {
  for (int first = 0; first < depth; first += kRunDepth) {
    Vec<T> tile[kRows][kVectors];
    SumRun(step, x, panel, first, std::min(first + kRunDepth, depth), tile);
    if (resume || first > 0) {
      StoreTile<kRows, kVectors>(sums + j, stride, [&](int i, int v, T* place) {
        return math::Combine<Step::kAdditive>(tile[i][v], hn::Load(Tag<T>(), place));
      });
    } else {
      StoreTile<kRows, kVectors>(sums + j, stride,
                                 [&](int i, int v, T* /*place*/) { return tile[i][v]; });
    }
  }
}

// Asks for a tile's part of the output, so that it arrives while the tile is summed.
class TargetPrefetcher {
 public:
  explicit TargetPrefetcher(const Matrix& target)
      : data_(target.data),
        size_(target.data ? SizeOf(target.dtype) : 0),
        stride_(target.row_stride * size_) {}

  template <int kRows>
  HWY_INLINE void Fetch(int64_t i, int64_t j, int count) const {
    for (int64_t at = 0; at < count * size_; at += kCacheLine) {
      const std::byte* line = data_ + i * stride_ + j * size_ + at;
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row, Advance(line, stride_)) __builtin_prefetch(line, 0, 2);
    }
  }

 private:
  const std::byte* data_;
  int64_t size_;
  int64_t stride_;
};

template <class T, class Step>
void SumStrip(const Step step, const StripTask<T> task) {
  constexpr int kRows = Step::kCost >= kHeavyCost ? 1 : kStripRows;
  const TargetPrefetcher target(task.target);
  for (int row = 0; row < task.rows; row += kRows) {
    const T* x[kRows];
    for (int i = 0; i < kRows; ++i) x[i] = task.x[std::min(row + i, task.rows - 1)];
    T* const sums = task.sums + row * task.sums_stride;
    for (int64_t j = task.begin; j < task.end;) {
      const int64_t lane = j % kPanelWidth<T>;
      const T* const panel = task.panels + (j - lane) * task.depth + lane;
      if (lane == 0 && task.end - j > kPanelWidth<T> - kLanes<T>) {
        target.Fetch<kRows>(row, j, kPanelWidth<T>);
        SumTile<kRows, kPanelVectors>(step, x, panel, task.depth, sums, task.sums_stride, j,
                                      task.resume);
        j += kPanelWidth<T>;
      } else {
        SumTile<kRows, 1>(step, x, panel, task.depth, sums, task.sums_stride, j, task.resume);
        j += kLanes<T>;
      }
    }
  }
}

// This gives the same sums for very short rows. Here it is x that stays in the registers.
template <int kDepth, class T, class Metric>
void SumShallowStrip(const Metric metric, const StripTask<T> task) {
  if constexpr (kDepth > 1) {
    if (task.depth < kDepth) return SumShallowStrip<kDepth - 1>(metric, task);
  }
  const Tag<T> d;
  const TargetPrefetcher target(task.target);
  Vec<T> x[kStripRows * kDepth];
#pragma GCC unroll 24
  for (int t = 0; t < kStripRows * kDepth; ++t) {
    x[t] = hn::Set(d, task.x[std::min(t / kDepth, task.rows - 1)][t % kDepth]);
  }
  for (int64_t first = task.begin / kPanelWidth<T> * kPanelWidth<T>; first < task.end;
       first += kPanelWidth<T>) {
    target.Fetch<kStripRows>(0, first, kPanelWidth<T>);
    const T* const panel = task.panels + first * kDepth;
    const int64_t width = std::min<int64_t>(task.end - first, kPanelWidth<T>);
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      Vec<T> y[kDepth];
#pragma GCC unroll 4
      for (int k = 0; k < kDepth; ++k) y[k] = hn::Load(d, panel + k * kPanelWidth<T> + j);
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i) {
        Vec<T> sum = hn::Zero(d);
#pragma GCC unroll 4
        for (int k = 0; k < kDepth; ++k) sum = metric.Step(sum, y[k], x[i * kDepth + k]);
        hn::Store(sum, d, task.sums + i * task.sums_stride + first + j);
      }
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

}  // namespace calipers::cpu::CALIPERS_ISA

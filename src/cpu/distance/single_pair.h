// The direct form for one pair of rows, with lanes across columns. Nothing is packed, and the
// result depends on the values of the two rows alone.
#pragma once

#include <algorithm>

#include "cpu/distance/blocks.h"
#include "cpu/distance/tuning.h"
#include "math/ranges.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
struct RowPair {
  RowPair From(int64_t i, int64_t j) const {
    return {x.From(i), y.From(j), depth, scales, scratch};
  }
  RowPair Swapped() const { return {y, x, depth, scales, scratch}; }

  Matrix x, y;  // The pair is their first rows.
  int64_t depth;
  const T* scales;  // For each column; may be null.
  T* scratch;       // Room for a segment of each row.
};

// step(sum, column, count) adds a vector's worth of columns.
template <class T, class Metric, class Step>
HWY_INLINE Vec<T> SumSegment(int depth, const Step& step) {
  constexpr int kSums = 4;
  Vec<T> sum = hn::Zero(Tag<T>());
  int k = 0;
  if (depth >= kSums * kLanes<T>) {
    Vec<T> sums[kSums] = {sum, sum, sum, sum};
    for (; k + kSums * kLanes<T> <= depth; k += kSums * kLanes<T>) {
#pragma GCC unroll 4
      for (int v = 0; v < kSums; ++v) sums[v] = step(sums[v], k + v * kLanes<T>, kFullVector<T>);
    }
    sum = math::Combine<Metric>(math::Combine<Metric>(sums[0], sums[1]),
                                math::Combine<Metric>(sums[2], sums[3]));
  }
  ForEachVector<T>(depth - k, [&](int64_t at, auto count) { sum = step(sum, k + at, count); });
  return sum;
}

template <class Metric, class T>
HWY_INLINE T CombineLanes(Vec<T> sums) {
  if constexpr (Metric::kAdditive) {
    return hn::ReduceSum(Tag<T>(), sums);
  } else {
    const hn::RebindToSigned<Tag<T>> bits;
    return hwy::BitCastScalar<T>(hn::ReduceMax(bits, hn::BitCast(bits, sums)));
  }
}

// For rows of at most kSegmentDepth columns.
template <class T, class Metric>
HWY_INLINE T SumShortPair(const Metric& metric, const T* x, const T* y, int depth) {
  if constexpr (std::is_same_v<Metric, math::Manhattan>) {
    // Box matchers depend on the ties of a sum from left to right.
    if (depth <= 4) {
      T sum = 0;
      for (int k = 0; k < depth; ++k) sum += std::abs(x[k] - y[k]);
      return sum;
    }
  }
  const Tag<T> d;
  return CombineLanes<Metric, T>(
      SumSegment<T, Metric>(depth, [&](Vec<T> sum, int64_t k, auto count) {
        return metric.Step(sum, LoadUpTo(d, x + k, count) - LoadUpTo(d, y + k, count));
      }));
}

template <class T, class Metric>
T SumScaledPair(const Metric& metric, const T* x, const T* y, const T* scales, int depth) {
  const Tag<T> d;
  return CombineLanes<Metric, T>(
      SumSegment<T, Metric>(depth, [&](Vec<T> sum, int64_t k, auto count) {
        return math::ScaledStep(metric, sum, LoadUpTo(d, x + k, count) - LoadUpTo(d, y + k, count),
                                LoadUpTo(d, scales + k, count));
      }));
}

template <class T, class Metric>
HWY_NOINLINE T SumPair(const Metric metric, const RowPair<T>& pair) {
  Vec<T> total = hn::Zero(Tag<T>());
  Vec<T> error = total;
  for (int64_t k = 0; k < pair.depth; k += kSegmentDepth) {
    const int depth = static_cast<int>(std::min<int64_t>(pair.depth - k, kSegmentDepth));
    const T* const x = FetchRow(pair.x.From(0, k), depth, pair.scratch);
    const T* const y = FetchRow(pair.y.From(0, k), depth, pair.scratch + depth);
    const T sum = pair.scales ? SumScaledPair(metric, x, y, pair.scales + k, depth)
                              : SumShortPair(metric, x, y, depth);
    if (depth == pair.depth) return sum;
    if constexpr (Metric::kAdditive) {
      math::AddCompensated(hn::Set(Tag<T>(), sum), total, error);
    } else {
      total = math::Combine<Metric>(hn::Set(Tag<T>(), sum), total);
    }
  }
  return hn::GetLane(total + error);
}

using math::RescaledNorm;

}  // namespace calipers::cpu::CALIPERS_ISA

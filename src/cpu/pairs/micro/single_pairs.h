// The direct form with lanes across columns, for any pairs of rows. Nothing is packed, and a pair's
// sum depends on the values of its two rows alone.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/pairs/micro/wide_sums.h"
#include "math/ranges.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
inline constexpr int kPairTileWidth = std::min(kLanes<T>, 4);

template <class T>
struct RowPair {
  using Walk = WideWalk<T>;

  // The scratch holds a segment of each row of a strip of x and of a vector's worth of y.
  static int64_t ScratchSize(int64_t depth) {
    return (kStripRows + kLanes<T>)*std::min<int64_t>(depth, kSegmentDepth);
  }

  RowPair From(int64_t i, int64_t j) const {
    return {x.From(i), y.From(j), depth, scales, scratch};
  }
  RowPair Swapped() const { return {y, x, depth, scales, scratch}; }

  Matrix x, y;  // The pair is their first rows.
  int64_t depth;
  const T* scales;  // It has a factor for each column, or is null.
  T* scratch;
};

inline constexpr auto kRowNumbers = [] {
  std::array<int64_t, 256> numbers{};
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<int64_t>(i);
  return numbers;
}();

// Pair n is row x[n] of one set and row y[n] of the other. With x null, all have its first row.
struct PairList {
  PairList Part(int64_t first, int64_t most) const {
    return {x ? x + first : nullptr, y + first, std::min(count - first, most)};
  }
  bool consecutive() const { return y == kRowNumbers.data(); }

  const int64_t* x;
  const int64_t* y;
  int64_t count;
};

// The first row of x, with each of the first rows of y.
inline PairList FirstRows(int64_t count) { return {nullptr, kRowNumbers.data(), count}; }

template <class Metric>
constexpr bool SumsInOrder(int64_t depth) {
  return Metric::kTraits.ordered_depth > 0 && depth <= Metric::kTraits.ordered_depth;
}

// The same columns of any row of a matrix.
template <class T>
class Segments {
 public:
  Segments(const Matrix& points, int64_t column, int depth, T* scratch)
      : points_(points.From(0, column)),
        in_place_(points.Holds<T>()),
        depth_(depth),
        scratch_(scratch) {}

  // If only the first rows are wanted, short or column-major ones are best copied together.
  void Gather(int64_t rows) {
    if (in_place_ || (points_.row_stride != 1 && depth_ > kShortPairDepth)) return;
    CopyBlock(points_, Matrix::Of(scratch_, depth_), rows, depth_);
    points_ = Matrix::Of(scratch_, depth_);
    in_place_ = true;
  }

  // A copy, where one is needed, lasts until its `slot` is used again.
  HWY_INLINE const T* Get(int64_t row, int slot) const {
    if (HWY_LIKELY(in_place_)) return points_.As<T>() + row * points_.row_stride;
    return FetchRow(points_.From(row), depth_, scratch_ + slot * depth_);
  }

  // How far a prefetch should look ahead of a row that is read in place.
  int64_t Ahead() const {
    const int rows = depth_ * sizeof(T) * kPairTileWidth<T> < kPrefetchBytes ? 4 : 1;
    return in_place_ ? rows * kPairTileWidth<T> * points_.row_stride : 0;
  }

 private:
  Matrix points_;
  bool in_place_;
  int depth_;
  T* scratch_;
};

// For each row of a strip, a vector of partial sums for each of a vector's worth of pairs.
template <class T>
using PartialSums = Vec<T>[kStripRows][kLanes<T>];

template <int kRows, int kWidth, class T, class Metric>
HWY_INLINE void SumPairTile(const Metric& metric, const T* const* x, const T* const* y, int depth,
                            int64_t ahead, Vec<T> (*partial)[kLanes<T>], int first) {
  const Tag<T> d;
  Vec<T> tile[kRows * kWidth];
#pragma GCC unroll 12
  for (Vec<T>& sum : tile) sum = hn::Zero(d);
  ForEachVector<T>(depth, [&](int64_t k, auto count) __attribute__((always_inline)) {
    Vec<T> others[kWidth];
#pragma GCC unroll 4
    for (int j = 0; j < kWidth; ++j) {
      others[j] = InRegister(LoadUpTo(d, y[j] + k, count));
      if (ahead != 0) __builtin_prefetch(y[j] + k + ahead);
    }
#pragma GCC unroll 3
    for (int i = 0; i < kRows; ++i) {
      const Vec<T> own = InRegister(LoadUpTo(d, x[i] + k, count));
#pragma GCC unroll 4
      for (int j = 0; j < kWidth; ++j) {
        tile[i * kWidth + j] = metric.Step(tile[i * kWidth + j], own, others[j]);
      }
    }
  });
#pragma GCC unroll 12
  for (int t = 0; t < kRows * kWidth; ++t) partial[t / kWidth][first + t % kWidth] = tile[t];
}

// Rows that several pairs share are loaded once for all of them.
template <class T, class Metric>
HWY_INLINE void SumPairTiles(const Metric& metric, const T* const* x, int rows,
                             const Segments<T>& y, PairList list, int depth,
                             PartialSums<T>& partial) {
  constexpr int kWidth = kPairTileWidth<T>;
  constexpr int kRows = kStripRows / 2;
  constexpr int kWidthOfRows = kHas32Registers ? kWidth : 2;
  // The hardware does not foresee several short rows that are read side by side.
  const int64_t ahead = list.consecutive() ? y.Ahead() : 0;
  for (int n = 0; n < list.count; n += kWidth) {
    const T* others[kWidth];
#pragma GCC unroll 4
    for (int j = 0; j < kWidth; ++j) {
      others[j] = n + j < list.count ? y.Get(list.y[n + j], j) : others[0];
    }
    int i = 0;
    if constexpr (Metric::kTraits.cost == 1) {
      for (; i + kRows <= rows; i += kRows) {
        for (int j = 0; j < kWidth; j += kWidthOfRows) {
          SumPairTile<kRows, kWidthOfRows>(metric, x + i, others + j, depth, i == 0 ? ahead : 0,
                                           partial + i, n + j);
        }
      }
    }
    for (; i < rows; ++i)
      SumPairTile<1, kWidth>(metric, x + i, others, depth, i == 0 ? ahead : 0, partial + i, n);
  }
}

template <class T, class Metric>
HWY_INLINE Vec<T> SumOnePair(const Metric& metric, const T* x, const T* y, const T* scales,
                             int depth) {
  const Tag<T> d;
  if (SumsInOrder<Metric>(depth) && !scales) {
    Vec<T> sum = hn::Zero(d);
    for (int k = 0; k < depth; ++k) sum = metric.Step(sum, hn::Set(d, x[k]), hn::Set(d, y[k]));
    return hn::IfThenElseZero(hn::FirstN(d, 1), sum);
  }
  Vec<T> sum = hn::Zero(d);
  ForEachVector<T>(depth, [&](int64_t k, auto count) {
    const Vec<T> own = LoadUpTo(d, x + k, count);
    const Vec<T> other = LoadUpTo(d, y + k, count);
    sum = scales ? math::ScaledStep(metric, sum, own, other, LoadUpTo(d, scales + k, count))
                 : metric.Step(sum, own, other);
  });
  return sum;
}

template <bool kAdditive, class V>
HWY_INLINE V MergeSums(V left, V right) {
  return math::Combine<kAdditive>(EvenLanes(left, right), OddLanes(left, right));
}

template <class T, bool kAdditive>
HWY_NOINLINE Vec<T> CombinePartialSums(const Vec<T>* partial, int64_t count) {
  return ReduceEach<T>([&](int n) { return n < count ? partial[n] : hn::Zero(Tag<T>()); },
                       MergeSums<kAdditive, Vec<T>>);
}

// Lane n of sums[i] gets pair n of the list, which is at most a vector long, with x moved on by i
// rows. A list that names rows of x takes only one of `rows`.
template <class T, class Metric>
HWY_NOINLINE void SumPairVectors(const Metric& given, const RowPair<T>& first, int rows,
                                 PairList list, Vec<T>* sums) {
  const Metric metric = given;
  const bool in_tiles = Metric::kTraits.cost < kHeavyCost && !list.x && !first.scales &&
                        list.count > 1 && !SumsInOrder<Metric>(first.depth);
  PartialSums<T> partial;
  Vec<T> errors[kStripRows];
  int64_t k = 0;
  do {
    const int depth = static_cast<int>(std::min<int64_t>(first.depth - k, kSegmentDepth));
    Segments<T> x(first.x, k, depth, first.scratch);
    Segments<T> y(first.y, k, depth, first.scratch + kStripRows * depth);
    const T* strip[kStripRows] = {};
    if (!list.x) {
      x.Gather(rows);
      for (int i = 0; i < rows; ++i) strip[i] = x.Get(i, i);
    }
    if (list.consecutive()) y.Gather(list.count);
    if (in_tiles) {
      if constexpr (Metric::kTraits.cost < kHeavyCost)
        SumPairTiles(metric, strip, rows, y, list, depth, partial);
    } else {
      for (int n = 0; n < list.count; ++n) {
        const T* const other = y.Get(list.y[n], 0);
        if (list.x) strip[0] = x.Get(list.x[n], 0);
        for (int i = 0; i < rows; ++i) {
          partial[i][n] =
              SumOnePair(metric, strip[i], other, first.scales ? first.scales + k : nullptr, depth);
        }
      }
    }
    if (k > 0) Worked(rows * list.count * depth * Metric::kTraits.cost);
    for (int i = 0; i < rows; ++i) {
      const Vec<T> sum = CombinePartialSums<T, Metric::kTraits.additive>(partial[i], list.count);
      if (k == 0) {
        sums[i] = sum;
        errors[i] = hn::Zero(Tag<T>());
      } else if constexpr (Metric::kTraits.additive) {
        math::AddCompensated(sum, sums[i], errors[i]);
      } else {
        sums[i] = math::Combine<false>(sum, sums[i]);
      }
    }
  } while ((k += kSegmentDepth) < first.depth);
  if (first.depth <= kSegmentDepth) return;
  for (int i = 0; i < rows; ++i) sums[i] += errors[i];
}

// This gives the same sums for one row of x and a vector's worth of rows of y, where these are too
// short to repay any bookkeeping.
template <class T, class Metric>
HWY_INLINE Vec<T> SumShortPairs(const Metric& metric, const T* x, Rows<T> y, int depth) {
  const Tag<T> d;
  Vec<T> partial[kLanes<T>];
#pragma GCC unroll 16
  for (Vec<T>& sum : partial) sum = hn::Zero(d);
  ForEachVector<T>(depth, [&](int64_t k, auto count) __attribute__((always_inline)) {
    const Vec<T> own = InRegister(LoadUpTo(d, x + k, count));
    const T* other = y.data + k;
#pragma GCC unroll 16
    for (Vec<T>& sum : partial) {
      sum = metric.Step(sum, own, LoadUpTo(d, other, count));
      __builtin_prefetch(reinterpret_cast<const char*>(other) + kPrefetchBytes);
      Advance(other, y.stride);
    }
  });
  return ReduceEach<T>([&](int n) { return partial[n]; },
                       MergeSums<Metric::kTraits.additive, Vec<T>>);
}

// The same for a list of at most a vector's worth of pairs.
template <class T, class Metric>
HWY_INLINE Vec<T> SumShortPairs(const Metric& metric, Rows<T> x, Rows<T> y, PairList list,
                                int depth) {
  const Tag<T> d;
  const int whole = (depth - 1) & -kLanes<T>;
  const auto sum_of = [&](int n) __attribute__((always_inline)) {
    const int64_t pair = std::min<int64_t>(n, list.count - 1);
    const T* const own = list.x ? x[list.x[pair]] : x.data;
    const T* const other = y[list.y[pair]];
    Vec<T> sum = hn::Zero(d);
    for (int k = 0; k < whole; k += kLanes<T>)
      sum = metric.Step(sum, hn::LoadU(d, own + k), hn::LoadU(d, other + k));
    return metric.Step(sum, hn::LoadN(d, own + whole, depth - whole),
                       hn::LoadN(d, other + whole, depth - whole));
  };
  return ReduceEach<T>(sum_of, MergeSums<Metric::kTraits.additive, Vec<T>>);
}

template <class T, class Metric>
T SumPair(const Metric& metric, const RowPair<T>& pair) {
  Vec<T> sum;
  SumPairVectors(metric, pair, 1, FirstRows(1), &sum);
  return hn::GetLane(sum);
}

}  // namespace calipers::cpu::CALIPERS_ISA

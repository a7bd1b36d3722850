// The direct form with lanes across columns, for any pairs of rows. Nothing is packed, and a pair's
// sum depends on the values of its two rows alone.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/distance/blocks.h"
#include "cpu/distance/tuning.h"
#include "math/ranges.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
inline constexpr int kPairTileColumns = std::min(kLanes<T>, 4);

template <class T>
struct RowPair {
  // For a segment of each row of a strip of x and of a vector's worth of y.
  static int64_t ScratchSize(int64_t depth) {
    return (kStripRows + kLanes<T>)*std::min<int64_t>(depth, kSegmentDepth);
  }

  RowPair From(int64_t i, int64_t j) const {
    return {x.From(i), y.From(j), depth, scales, scratch};
  }
  RowPair Swapped() const { return {y, x, depth, scales, scratch}; }

  Matrix x, y;  // The pair is their first rows.
  int64_t depth;
  const T* scales;  // For each column; may be null.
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

// Box matchers depend on the ties of a sum from left to right.
inline constexpr int kMostOrderedDepth = 4;

template <class Metric>
constexpr bool SumsInOrder(int64_t depth) {
  return std::is_same_v<Metric, math::Manhattan> && depth <= kMostOrderedDepth;
}

// For a pair from a list, or from a grid of so many rows of x.
template <class T>
double CyclesOfSinglePair(const Pairs& pairs, int cost, int64_t grid_rows = 0) {
  const auto vectors = static_cast<double>(CeilDiv(pairs.d, kLanes<T>));
  // A single cosine needs three sums in double.
  if (pairs.formula == Formula::kCosine) return 5 * (vectors + kCyclesPerListedPair);
  const bool listed =
      grid_rows == 0 || (pairs.formula == Formula::kManhattan && pairs.d <= kMostOrderedDepth);
  const auto sharing = static_cast<double>(std::clamp<int64_t>(grid_rows, 1, kStripRows));
  return vectors * (cost * kCyclesPerStep + kCyclesPerLoadedVector / sharing) +
         (listed ? kCyclesPerListedPair : kCyclesPerPair);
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

  // From a row that is read in place to the one that should be on its way.
  int64_t Ahead() const {
    const int rows = depth_ * sizeof(T) * kPairTileColumns<T> < kPrefetchBytes ? 4 : 1;
    return in_place_ ? rows * kPairTileColumns<T> * points_.row_stride : 0;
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

template <int kRows, int kColumns, class T, class Metric>
HWY_INLINE void SumPairTile(const Metric& metric, const T* const* x, const T* const* y, int depth,
                            int64_t ahead, Vec<T> (*partial)[kLanes<T>], int column) {
  const Tag<T> d;
  Vec<T> tile[kRows * kColumns];
#pragma GCC unroll 12
  for (Vec<T>& sum : tile) sum = hn::Zero(d);
  ForEachVector<T>(depth, [&](int64_t k, auto count) __attribute__((always_inline)) {
    Vec<T> others[kColumns];
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) {
      others[j] = InRegister(LoadUpTo(d, y[j] + k, count));
      if (ahead != 0) __builtin_prefetch(y[j] + k + ahead);
    }
#pragma GCC unroll 3
    for (int i = 0; i < kRows; ++i) {
      const Vec<T> own = InRegister(LoadUpTo(d, x[i] + k, count));
#pragma GCC unroll 4
      for (int j = 0; j < kColumns; ++j) {
        tile[i * kColumns + j] = metric.Step(tile[i * kColumns + j], own - others[j]);
      }
    }
  });
#pragma GCC unroll 12
  for (int t = 0; t < kRows * kColumns; ++t) partial[t / kColumns][column + t % kColumns] = tile[t];
}

// Rows that several pairs share are loaded once for all of them.
template <class T, class Metric>
HWY_INLINE void SumPairTiles(const Metric& metric, const T* const* x, int rows,
                             const Segments<T>& y, PairList list, int depth,
                             PartialSums<T>& partial) {
  constexpr int kColumns = kPairTileColumns<T>;
  constexpr int kRows = kStripRows / 2;
  constexpr int kColumnsOfRows = kHas32Registers ? kColumns : 2;
  // The hardware does not foresee several short rows that are read side by side.
  const int64_t ahead = list.consecutive() ? y.Ahead() : 0;
  for (int n = 0; n < list.count; n += kColumns) {
    const T* others[kColumns];
#pragma GCC unroll 4
    for (int j = 0; j < kColumns; ++j) {
      others[j] = n + j < list.count ? y.Get(list.y[n + j], j) : others[0];
    }
    int i = 0;
    for (; Metric::kCost == 1 && i + kRows <= rows; i += kRows) {
      for (int j = 0; j < kColumns; j += kColumnsOfRows) {
        SumPairTile<kRows, kColumnsOfRows>(metric, x + i, others + j, depth, i == 0 ? ahead : 0,
                                           partial + i, n + j);
      }
    }
    for (; i < rows; ++i)
      SumPairTile<1, kColumns>(metric, x + i, others, depth, i == 0 ? ahead : 0, partial + i, n);
  }
}

template <class T, class Metric>
HWY_INLINE Vec<T> SumOnePair(const Metric& metric, const T* x, const T* y, const T* scales,
                             int depth) {
  const Tag<T> d;
  if (SumsInOrder<Metric>(depth) && !scales) {
    T sum = 0;
    for (int k = 0; k < depth; ++k) sum += std::abs(x[k] - y[k]);
    return hn::IfThenElseZero(hn::FirstN(d, 1), hn::Set(d, sum));
  }
  Vec<T> sum = hn::Zero(d);
  ForEachVector<T>(depth, [&](int64_t k, auto count) {
    const Vec<T> diff = LoadUpTo(d, x + k, count) - LoadUpTo(d, y + k, count);
    sum = scales ? math::ScaledStep(metric, sum, diff, LoadUpTo(d, scales + k, count))
                 : metric.Step(sum, diff);
  });
  return sum;
}

template <class Metric, class V>
HWY_INLINE V MergeSums(V left, V right) {
  return math::Combine<Metric>(EvenLanes(left, right), OddLanes(left, right));
}

template <class T, bool kAdditive>
HWY_NOINLINE Vec<T> CombinePartialSums(const Vec<T>* partial, int64_t count) {
  using Like = std::conditional_t<kAdditive, math::Euclidean, math::Chebyshev>;
  return ReduceEach<T>([&](int n) { return n < count ? partial[n] : hn::Zero(Tag<T>()); },
                       MergeSums<Like, Vec<T>>);
}

// Lane n of sums[i] gets pair n of the list, which is at most a vector long, with x moved on by i
// rows. A list that names rows of x takes only one of `rows`.
template <class T, class Metric>
HWY_NOINLINE void SumPairVectors(const Metric& given, const RowPair<T>& first, int rows,
                                 PairList list, Vec<T>* sums) {
  const Metric metric = given;
  const bool in_tiles = Metric::kCost < kHeavyCost && !list.x && !first.scales && list.count > 1 &&
                        !SumsInOrder<Metric>(first.depth);
  PartialSums<T> partial;
  Vec<T> errors[kStripRows];
  int64_t k = 0;
  do {
    const int depth = static_cast<int>(std::min<int64_t>(first.depth - k, kSegmentDepth));
    Segments<T> x(first.x, k, depth, first.scratch);
    Segments<T> y(first.y, k, depth, first.scratch + kStripRows * depth);
    if (!list.x) x.Gather(rows);
    if (list.consecutive()) y.Gather(list.count);
    const T* strip[kStripRows] = {};
    for (int i = 0; i < rows && !list.x; ++i) strip[i] = x.Get(i, i);
    if constexpr (Metric::kCost < kHeavyCost) {
      if (in_tiles) SumPairTiles(metric, strip, rows, y, list, depth, partial);
    }
    for (int n = 0; !in_tiles && n < list.count; ++n) {
      const T* const other = y.Get(list.y[n], 0);
      if (list.x) strip[0] = x.Get(list.x[n], 0);
      for (int i = 0; i < rows; ++i) {
        partial[i][n] =
            SumOnePair(metric, strip[i], other, first.scales ? first.scales + k : nullptr, depth);
      }
    }
    for (int i = 0; i < rows; ++i) {
      const Vec<T> sum = CombinePartialSums<T, Metric::kAdditive>(partial[i], list.count);
      if (k == 0) {
        sums[i] = sum;
        errors[i] = hn::Zero(Tag<T>());
      } else if constexpr (Metric::kAdditive) {
        math::AddCompensated(sum, sums[i], errors[i]);
      } else {
        sums[i] = math::Combine<Metric>(sum, sums[i]);
      }
    }
  } while ((k += kSegmentDepth) < first.depth);
  for (int i = 0; first.depth > kSegmentDepth && i < rows; ++i) sums[i] += errors[i];
}

// The same sums for one row of x and a vector's worth of rows of y, where these are too short to
// repay any bookkeeping.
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
      sum = metric.Step(sum, own - LoadUpTo(d, other, count));
      __builtin_prefetch(reinterpret_cast<const char*>(other) + kPrefetchBytes);
      Advance(other, y.stride);
    }
  });
  return ReduceEach<T>([&](int n) { return partial[n]; }, MergeSums<Metric, Vec<T>>);
}

template <class T, class Metric>
T SumPair(const Metric& metric, const RowPair<T>& pair) {
  Vec<T> sum;
  SumPairVectors(metric, pair, 1, {nullptr, kRowNumbers.data(), 1}, &sum);
  return hn::GetLane(sum);
}

using math::RescaledNorm;

}  // namespace calipers::cpu::CALIPERS_ISA

// Turns sums into distances that keep the error bound, by measuring again, singly, each pair whose
// sum cancelled or left the range.
#pragma once

#include "cpu/pairs/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
T SmallestNonZero(const T* values, int64_t count) {
  const Tag<T> d;
  Vec<T> smallest = hn::Inf(d);
  ForEachVector<T>(count, [&](int64_t c, auto lanes) {
    const Vec<T> size = hn::Abs(LoadUpTo(d, values + c, lanes));
    smallest = hn::Min(smallest, hn::IfThenElse(size > hn::Zero(d), size, hn::Inf(d)));
  });
  return hn::ReduceMin(d, smallest);
}

// Whether no term of a sum can have underflowed, given the smallest size of a non-zero coordinate.
// Two different numbers are at least half an epsilon of the smaller non-zero one apart.
template <class T>
bool NoTermVanishes(T smallest, double p) {
  using Limits = std::numeric_limits<T>;
  return std::pow(double{smallest} * Limits::epsilon() / 2, p) >= Limits::min();
}

template <class T>
class Repairer {
 public:
  Repairer(const MetricKernels<T>& kernels, const TileLoop<T>& loop, const Pairs& pairs,
           int most_y_rows, Arena& arena)
      : kernels_(kernels),
        loop_(loop),
        pairs_(pairs),
        doubts_(arena.Take<int64_t>(most_y_rows + kOverrunPadding)),
        measured_(arena.Take<T>(most_y_rows)) {}

  void Start(const Block& block) {
    block_ = block;
    trust_zero_ = false;
    zeros_until_scan_ = block.x.rows + block.y.rows;
  }

  // Finishes a row of the block from row `begin` of y on, where both arrays start.
  void Finish(int row, int begin, const T* sums, T* distances) {
    const int doubts =
        kernels_.Finish(sums, block_.y.rows - begin, trust_zero_, distances, doubts_);
    if (doubts == 0) return;
    const bool own_point = loop_.IsSelf() && begin + doubts_[0] == block_.DiagonalOf(row);
    if (doubts == 1 && own_point && distances[doubts_[0]] == 0) return;
    kernels_.Measure(loop_.Pair(block_.x.row + row, block_.y.row + begin),
                     {nullptr, doubts_, doubts}, measured_);
    Count(Way::kRepaired, doubts);
    for (int n = 0; n < doubts; ++n) {
      distances[doubts_[n]] = measured_[n];
      // Padding and duplicates give many zeros, which one look at the points can clear at once.
      if (measured_[n] == 0 && --zeros_until_scan_ == 0) trust_zero_ = ZerosAreExact();
    }
  }

  // Finishes a whole strip, perhaps in place.
  void Finish(const Strip<T>& strip, T* distances, int64_t stride) {
    const Rows<T> sums = {strip.values, strip.stride};
    if (kernels_.FinishIfTrusted(sums, strip.rows, block_.y.rows, distances, stride)) return;
    for (int i = 0; i < strip.rows; ++i) Finish(strip.row + i, 0, sums[i], distances + i * stride);
  }

 private:
  bool ZerosAreExact() const {
    const RowPair<T> first = loop_.Pair(block_.x.row, block_.y.row);
    if (first.scales || !PacksAsGiven(pairs_)) return false;
    T smallest = std::numeric_limits<T>::infinity();
    for (int i = 0; i < block_.x.rows + block_.y.rows; ++i) {
      const Matrix row = i < block_.x.rows ? first.x.From(i) : first.y.From(i - block_.x.rows);
      for (int64_t k = 0; k < first.depth; k += kSegmentDepth) {
        const int64_t depth = std::min<int64_t>(first.depth - k, kSegmentDepth);
        const T* const values = FetchRow(row.From(0, k), depth, first.scratch);
        smallest = std::min(smallest, SmallestNonZero(values, depth));
        Worked(depth);
      }
    }
    return NoTermVanishes(smallest, pairs_.p);
  }

  const MetricKernels<T>& kernels_;
  const TileLoop<T>& loop_;
  const Pairs& pairs_;
  int64_t* doubts_;
  T* measured_;
  Block block_{};
  bool trust_zero_ = false;
  int zeros_until_scan_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

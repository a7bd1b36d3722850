// Turns a strip's sums into distances that keep the error bound, by measuring again, singly, each
// pair whose sum cancelled or left the range.
#pragma once

#include <cmath>

#include "cpu/distance/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Finisher {
 public:
  Finisher(const MetricKernels<T>& kernels, const TileLoop<T>& loop, double p, int block_columns,
           Arena& arena)
      : kernels_(kernels),
        loop_(loop),
        p_(p),
        doubts_(arena.Take<int64_t>(block_columns + kUnaskedLanes)),
        measured_(arena.Take<T>(block_columns)) {}

  void Start(const Block& block) {
    block_ = block;
    trust_zero_ = false;
    zeros_until_scan_ = block.rows + block.columns;
  }

  // Makes sums of dot products. False if the strip is better done in the direct form.
  bool Expand(const Strip<T>& strip) const {
    if (strip.product == nullptr) return true;
    const int begin = block_.FirstColumn(strip.row) / kLanes<T> * kLanes<T>;
    int cancelled = 0;
    for (int i = 0; i < strip.rows; ++i) {
      cancelled += strip.product->Expand(strip.row + i, begin, block_.columns,
                                         strip.sums + i * strip.stride);
    }
    return cancelled * kPairsPerRepair <= strip.rows * block_.columns;
  }

  // Finishes a row of the block from column `begin` on, where both arrays start.
  void Finish(int row, int begin, const T* sums, T* distances) {
    const int doubts =
        kernels_.Finish(sums, block_.columns - begin, trust_zero_, distances, doubts_);
    if (doubts == 0) return;
    kernels_.Measure(loop_.Pair(block_.i + row, block_.j + begin), {nullptr, doubts_, doubts},
                     measured_);
    for (int n = 0; n < doubts; ++n) {
      distances[doubts_[n]] = measured_[n];
      // Padding and duplicates give many zeros, which one look at the points can clear at once.
      if (measured_[n] == 0 && --zeros_until_scan_ == 0) trust_zero_ = NoTermVanishes();
    }
  }

 private:
  // Two different numbers are at least half an epsilon of the smaller non-zero one apart.
  bool NoTermVanishes() const {
    using Limits = std::numeric_limits<T>;
    const RowPair<T> first = loop_.Pair(block_.i, block_.j);
    if (first.scales || kernels_.traits().normalises) return false;
    const T smallest = std::min(SmallestNonZero(first, first.x, block_.rows),
                                SmallestNonZero(first, first.y, block_.columns));
    return std::pow(double{smallest} * Limits::epsilon() / 2, p_) >= Limits::min();
  }

  static T SmallestNonZero(const RowPair<T>& pair, const Matrix& points, int rows) {
    const Tag<T> d;
    Vec<T> smallest = hn::Inf(d);
    for (int i = 0; i < rows; ++i) {
      for (int64_t k = 0; k < pair.depth; k += kSegmentDepth) {
        const int64_t depth = std::min<int64_t>(pair.depth - k, kSegmentDepth);
        const T* const values = FetchRow(points.From(i, k), depth, pair.scratch);
        ForEachVector<T>(depth, [&](int64_t c, auto count) {
          const Vec<T> size = hn::Abs(LoadUpTo(d, values + c, count));
          smallest = hn::Min(smallest, hn::IfThenElse(size > hn::Zero(d), size, hn::Inf(d)));
        });
      }
    }
    return hn::ReduceMin(d, smallest);
  }

  const MetricKernels<T>& kernels_;
  const TileLoop<T>& loop_;
  double p_;
  int64_t* doubts_;
  T* measured_;
  Block block_{};
  bool trust_zero_ = false;
  int zeros_until_scan_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

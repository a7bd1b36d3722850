// Turns a strip's sums into distances that keep the error bound, by measuring again, singly, each
// pair whose sum cancelled or left the range.
#pragma once

#include <cmath>

#include "cpu/distance/tile_loop.h"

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

// Whether a sum of 0 means equal rows, given the smallest size of their non-zero coordinates. Two
// different numbers are at least half an epsilon of the smaller non-zero one apart.
template <class T>
bool NoTermVanishes(T smallest, double p) {
  using Limits = std::numeric_limits<T>;
  return std::pow(double{smallest} * Limits::epsilon() / 2, p) >= Limits::min();
}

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
      const int row = strip.row + i;
      T* const sums = strip.sums + i * strip.stride;
      cancelled += strip.product->Expand(row, begin, block_.columns, sums);
      const int64_t own = OwnColumn(row);
      if (own >= 0 && own < block_.columns && std::isfinite(strip.product->x_norm(row))) {
        sums[own] = 0;
      }
    }
    return cancelled * kPairsPerRepair <= strip.rows * block_.columns;
  }

  // Finishes a row of the block from column `begin` on, where both arrays start.
  void Finish(int row, int begin, const T* sums, T* distances) {
    const int doubts =
        kernels_.Finish(sums, block_.columns - begin, trust_zero_, distances, doubts_);
    if (doubts == 0) return;
    if (doubts == 1 && begin + doubts_[0] == OwnColumn(row) && distances[doubts_[0]] == 0) return;
    kernels_.Measure(loop_.Pair(block_.i + row, block_.j + begin), {nullptr, doubts_, doubts},
                     measured_);
    for (int n = 0; n < doubts; ++n) {
      distances[doubts_[n]] = measured_[n];
      // Padding and duplicates give many zeros, which one look at the points can clear at once.
      if (measured_[n] == 0 && --zeros_until_scan_ == 0) trust_zero_ = ZerosAreExact();
    }
  }

 private:
  // Where a row meets itself, if the two sets are one; else negative.
  int64_t OwnColumn(int row) const { return loop_.IsSelf() ? block_.i + row - block_.j : -1; }

  bool ZerosAreExact() const {
    const RowPair<T> first = loop_.Pair(block_.i, block_.j);
    if (first.scales || kernels_.traits().normalises) return false;
    T smallest = std::numeric_limits<T>::infinity();
    for (int i = 0; i < block_.rows + block_.columns; ++i) {
      const Matrix row = i < block_.rows ? first.x.From(i) : first.y.From(i - block_.rows);
      for (int64_t k = 0; k < first.depth; k += kSegmentDepth) {
        const int64_t depth = std::min<int64_t>(first.depth - k, kSegmentDepth);
        const T* const values = FetchRow(row.From(0, k), depth, first.scratch);
        smallest = std::min(smallest, SmallestNonZero(values, depth));
      }
    }
    return NoTermVanishes(smallest, p_);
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

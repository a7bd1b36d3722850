// One worker's gradients of blocks whose incoming gradients and distances are stored.
#pragma once

#include "cpu/gradient/block_weights.h"
#include "cpu/gradient/totals.h"

namespace calipers::cpu::CALIPERS_ISA {

// Those of y are null if it wants no gradient, and those of x for a set against itself.
template <class T>
using BothTotals = std::array<const GradientTotals<T>*, 2>;

template <class T>
class BlockGradients {
 public:
  BlockGradients(const DistanceBackwardJob& job, const GradientRoute& route,
                 const Weigher<T>& weigher, const Pointers& data, const BothTotals<T>& totals,
                 Arena& arena)
      : pairs_(job.pairs),
        data_(data),
        totals_(totals),
        weights_(job, route.remeasuring, weigher, data, arena),
        slopes_(pairs_, route.pairs_in_lanes, totals[kY] != nullptr, arena) {}

  void Run(const std::array<Share, 2>& shares, Range columns) {
    const bool self = pairs_.pairing != Pairing::kCross;
    ForEachBlock(GradientPiecesOf(pairs_.x), shares[kX].pieces, GradientPiecesOf(pairs_.y),
                 shares[kY].pieces, [&](Block block) {
                   block.upper = self && block.x.row == block.y.row;
                   if (!self || block.x.row <= block.y.row) RunBlock(block, shares, columns);
                 });
  }

 private:
  void RunBlock(const Block& block, const std::array<Share, 2>& shares, Range columns) {
    const Piece x = block.x, y = block.y;
    const int64_t batch = pairs_.x.BatchOf(x.batch, y.batch % pairs_.y.lone_batches);
    slopes_.Run(weights_.Load(batch, block), block,
                Matrix::Of(data_, pairs_, pairs_.x.points, batch).From(x.row),
                Matrix::Of(data_, pairs_, pairs_.y.points, batch).From(y.row), columns,
                [&](int64_t column, int width, Rows<T> of_x, Rows<T> of_y) {
                  totals_[kX]->Add(x, shares[kX].replica, column, width, of_x);
                  if (totals_[kY]) totals_[kY]->Add(y, shares[kY].replica, column, width, of_y);
                });
  }

  const Pairs& pairs_;
  const Pointers& data_;
  BothTotals<T> totals_;
  BlockWeights<T> weights_;
  BlockSlopes<T> slopes_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

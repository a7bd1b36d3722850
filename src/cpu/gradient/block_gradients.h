// One worker's gradients of blocks. It weighs the pairs, and then takes a few columns at a time.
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
        pairs_in_lanes_(route.pairs_in_lanes),
        weights_(job, route.remeasuring, weigher, data, arena),
        x_packer_(pairs_, kGradientBlock, arena),
        y_packer_(pairs_, kGradientBlock, arena),
        x_(TakeRows(pairs_.x, arena)),
        y_(TakeRows(pairs_.y, arena)),
        grad_x_(TakeRows(pairs_.x, arena)),
        grad_y_(TakeRows(pairs_.y, arena)),
        y_columns_(arena.Take<T>(pairs_in_lanes_ ? pairs_.depth * kGradientBlock : 0)),
        grad_y_columns_(arena.Take<T>(pairs_in_lanes_ ? pairs_.depth * kGradientBlock : 0)) {}

  void Run(const std::array<Share, 2>& shares, Range columns) {
    const bool self = pairs_.pairing != Pairing::kCross;
    ForEachBlock(GradientPiecesOf(pairs_.x), shares[kX].pieces, GradientPiecesOf(pairs_.y),
                 shares[kY].pieces, [&](Block block) {
                   block.upper = self && block.x.row == block.y.row;
                   if (!self || block.x.row <= block.y.row) RunBlock(block, shares, columns);
                 });
  }

 private:
  static constexpr int kWidth = kGradientWidth<T>;

  static T* TakeRows(const Side& side, Arena& arena) {
    return arena.Take<T>(std::min<int64_t>(RoundUp(side.rows, kGradientRows), kGradientBlock) *
                         kWidth);
  }

  void RunBlock(const Block& block, const std::array<Share, 2>& shares, Range columns) {
    const Piece x = block.x, y = block.y;
    const int64_t batch = pairs_.x.BatchOf(x.batch, y.batch % pairs_.y.lone_batches);
    const WeighedBlock<T> weighed = weights_.Load(batch, block);
    const int padded_rows = static_cast<int>(RoundUp(x.rows, kGradientRows));
    const Matrix x_points = Matrix::Of(data_, pairs_, pairs_.x.points, batch).From(x.row);
    const Matrix y_points = Matrix::Of(data_, pairs_, pairs_.y.points, batch).From(y.row);
    x_packer_.Prepare(x_points, x.rows);
    y_packer_.Prepare(y_points, y.rows);
    masked_ = false;
    for (int64_t k = columns.begin; k < columns.end; k += kWidth) {
      const int width = static_cast<int>(std::min<int64_t>(columns.end - k, kWidth));
      // The gradient is linear in rows that packing rounds, so their remainders can follow them.
      for (const UnitPart part : {UnitPart::kRounded, UnitPart::kRemainder}) {
        if (part == UnitPart::kRemainder && !weighed.needs_remainders) break;
        Pack(x_packer_, x_points.From(0, k), x.rows, padded_rows, width, part, x_);
        Pack(y_packer_, y_points.From(0, k), y.rows, y.rows, width, part, y_);
        const int64_t next = std::min<int64_t>(columns.end - k - width, kWidth);
        PrefetchBlock(x_points.From(0, k + width), x.rows, next);
        PrefetchBlock(y_points.From(0, k + width), y.rows, next);
        const int64_t stride =
            Backpropagate(weighed, {weighed.weights, weighed.references, padded_rows, y.rows,
                                    block.upper, width, x_, y_, grad_x_, grad_y_});
        totals_[kX]->Add(x, shares[kX].replica, k, width, {grad_x_, stride});
        if (totals_[kY]) totals_[kY]->Add(y, shares[kY].replica, k, width, {grad_y_, stride});
      }
      Worked(int64_t{x.rows} * y.rows * kWidth * pairs_.traits.cost + kWorkPerBatch);
    }
    if (columns.begin > 0) return;  // The other bands have the same pairs.
    Count(pairs_in_lanes_ ? Way::kPairLanes : Way::kColumnLanes, x.rows * y.rows);
    Count(Way::kNearlyParallel, weighed.needs_remainders ? x.rows * y.rows : 0);
    Count(Way::kMasked, masked_ ? x.rows * y.rows : 0);
  }

  // Returns the stride of both gradients. A weight of 0 times a slope that is NaN or infinite would
  // spoil them, so whenever they are not finite they are computed again, with such pairs masked.
  int64_t Backpropagate(const WeighedBlock<T>& weighed, const GradientTask<T>& task) {
    const MetricKernels<T>& kernels = weighed.kernels;
    const int64_t stride =
        pairs_in_lanes_ ? InPairLanes(kernels, task) : InColumnLanes(kernels, task);
    if (!weighed.ignores_pairs) return stride;
    // If the slopes of y are minus those of x, whatever spoils one side spoils the other too.
    const bool checks_y = totals_[kY] && !pairs_.traits.of_differences;
    if (AreFinite(grad_x_, task.x_rows, task.width, stride) &&
        (!checks_y || AreFinite(grad_y_, task.y_rows, task.width, stride))) {
      return stride;
    }
    masked_ = true;
    std::fill_n(grad_y_, task.y_rows * kWidth, T{0});
    kernels.BackpropagateMasked(task);
    return kWidth;
  }

  int64_t InColumnLanes(const MetricKernels<T>& kernels, GradientTask<T> task) const {
    if (totals_[kY]) std::fill_n(grad_y_, task.y_rows * kWidth, T{0});
    if (!totals_[kY]) task.grad_y = nullptr;
    kernels.Backpropagate(task);
    return kWidth;
  }

  int64_t InPairLanes(const MetricKernels<T>& kernels, GradientTask<T> task) const {
    std::fill_n(y_columns_, task.width * kGradientBlock, T{0});
    std::fill_n(grad_y_columns_, task.width * kGradientBlock, T{0});
    CopyBlock(Matrix::Of(y_, kWidth), Matrix::Of(y_columns_, kGradientBlock).Transposed(),
              task.y_rows, task.width);
    task.y = y_columns_;
    task.grad_y = grad_y_columns_;
    kernels.BackpropagateInPairLanes(task);
    if (totals_[kY]) {
      CopyBlock(Matrix::Of(grad_y_columns_, kGradientBlock).Transposed(),
                Matrix::Of(grad_y_, task.width), task.y_rows, task.width);
    }
    return task.width;
  }

  static bool AreFinite(const T* values, int64_t rows, int64_t width, int64_t stride) {
    const Tag<T> d;
    Vec<T> spoilt = hn::Zero(d);
    ForEachInRows<T>(rows, width, stride == width, [&](int64_t i, int64_t c, auto count) {
      spoilt = hn::Or(spoilt, LoadUpTo(d, values + i * stride + c, count) * hn::Zero(d));
    });
    return hn::AllFalse(d, hn::IsNaN(spoilt));
  }

  static void Pack(const Packer<T>& packer, const Matrix& points, int rows, int padded_rows,
                   int width, UnitPart part, T* to) {
    const int first_cleared = width % kLanes<T> == 0 ? rows : 0;
    std::fill(to + first_cleared * kWidth, to + padded_rows * kWidth, T{0});
    packer.Copy(points, 0, rows, width, to, kWidth, part);
  }

  const Pairs& pairs_;
  const Pointers& data_;
  BothTotals<T> totals_;
  bool pairs_in_lanes_;
  BlockWeights<T> weights_;
  Packer<T> x_packer_, y_packer_;
  T *x_, *y_, *grad_x_, *grad_y_, *y_columns_, *grad_y_columns_;
  bool masked_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

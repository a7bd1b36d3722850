// Takes the weights of a block's pairs through the slopes, a few columns at a time. It does not
// know whether the weights were stored or recomputed, nor where the gradients are added up.
#pragma once

#include "cpu/gradient/compensated_rows.h"
#include "cpu/gradient/weigher.h"
#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

// Whether lanes should be rows of y, because the columns would leave many of them empty.
template <class T>
bool TakesPairLanes(const Pairs& pairs) {
  const int64_t depth = pairs.depth, n = std::min<int64_t>(pairs.y.rows, kGradientBlock);
  const bool pays =
      pairs.x.rows >= kMinPairLaneRows &&
      depth * (RoundUp(n, kLanes<T>) + kPairsPerLaneReduction) < RoundUp(depth, kLanes<T>) * n;
  return depth <= kGradientWidth<T> && Takes(Way::kPairLanes, pays);
}

template <class T>
class BlockSlopes {
 public:
  BlockSlopes(const Pairs& pairs, bool pairs_in_lanes, bool wants_y, Arena& arena)
      : pairs_(pairs),
        pairs_in_lanes_(pairs_in_lanes),
        wants_y_(wants_y),
        x_packer_(pairs_, kGradientBlock, arena),
        y_packer_(pairs_, kGradientBlock, arena),
        x_(TakeRows(pairs_.x, arena)),
        y_(TakeRows(pairs_.y, arena)),
        grad_x_(TakeRows(pairs_.x, arena)),
        grad_y_(TakeRows(pairs_.y, arena)),
        x_columns_(arena.Take<T>(pairs_in_lanes_ ? pairs_.depth * kGradientBlock : 0)),
        y_columns_(arena.Take<T>(pairs_in_lanes_ ? pairs_.depth * kGradientBlock : 0)),
        grad_y_columns_(arena.Take<T>(pairs_in_lanes_ ? pairs_.depth * kGradientBlock : 0)) {}

  // The points start at the block's rows. add(first column, width, of_x, of_y) gets the gradients
  // of the packed rows.
  template <class Add>
  void Run(const WeighedBlock<T>& weighed, const Block& block, const Matrix& x_points,
           const Matrix& y_points, Range columns, const Add& add) {
    const Piece x = block.x, y = block.y;
    const int padded_rows = static_cast<int>(RoundUp(x.rows, kGradientRows));
    x_packer_.Prepare(x_points, x.rows);
    y_packer_.Prepare(y_points, y.rows);
    masked_ = false;
    for (int64_t k = columns.begin; k < columns.end; k += kWidth) {
      const int width = static_cast<int>(std::min<int64_t>(columns.end - k, kWidth));
      // The gradient is linear in rows that packing rounds, so their remainders can follow them.
      for (const UnitPart part : {UnitPart::kRounded, UnitPart::kRemainder}) {
        if (part == UnitPart::kRemainder && !weighed.needs_remainders) break;
        const Unpacked of_x = {x_packer_, x_points.From(0, k), x.rows, width, part, x_};
        const Unpacked of_y = {y_packer_, y_points.From(0, k), y.rows, width, part, y_};
        const int64_t next = std::min<int64_t>(columns.end - k - width, kWidth);
        PrefetchBlock(x_points.From(0, k + width), x.rows, next);
        PrefetchBlock(y_points.From(0, k + width), y.rows, next);
        const int64_t stride = Backpropagate(weighed,
                                             {weighed.weights, weighed.references, padded_rows,
                                              y.rows, block.upper, width, x_, y_, grad_x_, grad_y_},
                                             of_x, of_y);
        add(k, width, Rows<T>{grad_x_, stride}, Rows<T>{grad_y_, stride});
      }
      Worked(int64_t{x.rows} * y.rows * kWidth * pairs_.traits.cost + kWorkPerBatch);
    }
    if (columns.begin > 0) return;  // The other bands have the same pairs.
    Count(pairs_in_lanes_ ? Way::kPairLanes : Way::kColumnLanes, x.rows * y.rows);
    Count(Way::kNearlyParallel, weighed.needs_remainders ? x.rows * y.rows : 0);
    Count(Way::kMasked, masked_ ? x.rows * y.rows : 0);
  }

 private:
  static constexpr int kWidth = kGradientWidth<T>;

  // Some columns of one side's rows. Whatever pads them when they are packed is 0.
  struct Unpacked {
    void PackRows(int padded_rows) const {
      const int first_cleared = width % kLanes<T> == 0 ? rows : 0;
      std::fill(packed + first_cleared * kWidth, packed + padded_rows * kWidth, T{0});
      packer.Copy(points, 0, rows, width, packed, kWidth, part);
    }
    void PackColumns(T* columns) const {
      for (int k = 0; k < width; ++k) {
        for (int j = rows & -kLanes<T>; j < RoundUp(rows, std::max(kLanes<T>, kGradientRows));
             j += kLanes<T>)
          hn::Store(hn::Zero(Tag<T>()), Tag<T>(), columns + k * kGradientBlock + j);
      }
      if (packer.rounds()) packer.Copy(points, 0, rows, width, packed, kWidth, part);
      CopyBlock(packer.rounds() ? Matrix::Of(packed, kWidth) : points,
                Matrix::Of(columns, kGradientBlock).Transposed(), rows, width);
    }

    const Packer<T>& packer;
    Matrix points;
    int rows, width;
    UnitPart part;
    T* packed;
  };

  static T* TakeRows(const Side& side, Arena& arena) {
    return arena.Take<T>(std::min<int64_t>(RoundUp(side.rows, kGradientRows), kGradientBlock) *
                         kWidth);
  }

  // Returns the stride of both gradients. A weight of 0 times a slope that is NaN or infinite would
  // spoil them, so whenever they are not finite they are computed again, with such pairs masked.
  int64_t Backpropagate(const WeighedBlock<T>& weighed, const GradientTask<T>& task,
                        const Unpacked& x, const Unpacked& y) {
    const MetricKernels<T>& kernels = weighed.kernels;
    const auto pack_rows = [&] {
      x.PackRows(task.x_rows);
      y.PackRows(task.y_rows);
    };
    if (!pairs_in_lanes_) pack_rows();
    const int64_t stride =
        pairs_in_lanes_ ? InPairLanes(kernels, task, x, y) : InColumnLanes(kernels, task);
    if (!weighed.ignores_pairs) return stride;
    // If the slopes of y are minus those of x, whatever spoils one side spoils the other too.
    const bool checks_y = wants_y_ && !pairs_.traits.of_differences;
    if (AreFinite(grad_x_, task.x_rows, task.width, stride) &&
        (!checks_y || AreFinite(grad_y_, task.y_rows, task.width, stride))) {
      return stride;
    }
    masked_ = true;
    if (pairs_in_lanes_) pack_rows();
    std::fill_n(grad_y_, task.y_rows * kWidth, T{0});
    kernels.BackpropagateMasked(task);
    return kWidth;
  }

  int64_t InColumnLanes(const MetricKernels<T>& kernels, GradientTask<T> task) const {
    if (wants_y_) std::fill_n(grad_y_, task.y_rows * kWidth, T{0});
    if (!wants_y_) task.grad_y = nullptr;
    kernels.Backpropagate(task);
    return kWidth;
  }

  int64_t InPairLanes(const MetricKernels<T>& kernels, GradientTask<T> task, const Unpacked& x,
                      const Unpacked& y) const {
    x.PackColumns(x_columns_);
    y.PackColumns(y_columns_);
    std::fill_n(grad_y_columns_, task.width * kGradientBlock, T{0});
    task.x = x_columns_;
    task.y = y_columns_;
    task.grad_y = grad_y_columns_;
    kernels.BackpropagateInPairLanes(task);
    if (wants_y_) {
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

  const Pairs& pairs_;
  bool pairs_in_lanes_, wants_y_;
  Packer<T> x_packer_, y_packer_;
  T *x_, *y_, *grad_x_, *grad_y_, *x_columns_, *y_columns_, *grad_y_columns_;
  bool masked_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

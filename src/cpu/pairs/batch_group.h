// Batches so tiny that turning from one to the next would cost more than their pairs do. A group of
// them is transposed, so that each has a lane.
#pragma once

#include "cpu/pairs/driver.h"
#include "cpu/pairs/metric_kernels.h"
#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int64_t ValuesPerBatch(const Pairs& pairs) {
  return (pairs.x.rows + pairs.y.rows) * pairs.depth + pairs.x.rows * pairs.y.rows;
}

// All sums are then short enough to be added plainly.
inline bool TakesBatchLanes(const Pairs& pairs) {
  const int64_t m = pairs.x.rows, n = pairs.y.rows, depth = pairs.depth;
  return pairs.batches() > 1 && pairs.pairing != Pairing::kCondensed && PacksAsGiven(pairs) &&
         std::min({m, n, depth}) > 0 && std::max({m, n, depth}) <= kRunDepth &&
         (m + n) * depth <= kMostLaneCoordinates && m * n <= kMostLanePairs &&
         Takes(Way::kBatchLanes, pairs.batches() >= kMinLaneBatches);
}

template <class T>
class Group {
 public:
  static int64_t MostBatches(const Pairs& pairs) {
    const int64_t vectors = kLaneVectors / ValuesPerBatch(pairs);
    return std::clamp<int64_t>(vectors, 1, CeilDiv(pairs.batches(), kLanes<T>)) * kLanes<T>;
  }

  Group(const Pointers& data, const Pairs& pairs, int64_t number)
      : data_(data),
        pairs_(pairs),
        first_(number * MostBatches(pairs)),
        count_(std::min(pairs.batches() - first_, MostBatches(pairs))),
        width_(RoundUp(count_, kLanes<T>)) {}

  int64_t width() const { return width_; }

  // The padding gets zeros.
  void Load(const MatrixLayout& layout, int64_t rows, int64_t columns, T* lanes) const {
    if (count_ < width_) std::fill_n(lanes, rows * columns * width_, T{0});
    ForEachPiece(layout, rows, columns, lanes, CopyBlock);
  }

  void Store(T* lanes, const MatrixLayout& layout, int64_t rows, int64_t columns) const {
    ForEachPiece(layout, rows, columns, lanes,
                 [](const Matrix& operand, const Matrix& part, int64_t values, int64_t batches) {
                   CopyBlock(part, operand, values, batches);
                 });
  }

 private:
  // Calls copy(operand, lanes, values, batches) for pieces that are matrices on both sides.
  template <class Copy>
  void ForEachPiece(const MatrixLayout& layout, int64_t rows, int64_t columns, T* lanes,
                    const Copy& copy) const {
    const int64_t stride = layout.batch_strides.FromBack(0);
    int64_t even = 1;  // So many batches lie that far apart.
    for (int axis = pairs_.batch_shape.rank() - 1;
         axis >= 0 && layout.batch_strides[axis] == even * stride; --axis) {
      even *= pairs_.batch_shape[axis];
    }
    const bool flat = layout.row_stride == columns * layout.column_stride;
    for (int64_t lane = 0, count = 0; lane < count_; lane += count) {
      count = std::min(count_ - lane, even - (first_ + lane) % even);
      const Matrix batch = Matrix::Of(data_, pairs_, layout, first_ + lane);
      for (int64_t i = 0; i < (flat ? 1 : rows); ++i) {
        copy(Matrix{batch.From(i).data, batch.dtype, batch.column_stride, stride},
             Matrix::Of(lanes + i * columns * width_ + lane, width_),
             flat ? rows * columns : columns, count);
      }
    }
  }

  const Pointers& data_;
  const Pairs& pairs_;
  int64_t first_, count_, width_;
};

template <class T, class Value = T>
Value* TakeLanes(const Pairs& pairs, int64_t values, Arena& arena) {
  return arena.Take<Value>(values * Group<T>::MostBatches(pairs));
}

// Calls Worker(job, kernels, arena).Run(group) for each group.
template <class T, class Worker, class Job, class Kernels>
void RunInBatchLanes(Driver& driver, const Job& job, const Kernels& kernels) {
  const Pairs& pairs = job.pairs;
  const int64_t work = kWorkPerCopiedValue * ValuesPerBatch(pairs) +
                       pairs.x.rows * pairs.y.rows * pairs.depth * pairs.traits.cost;
  driver.Run(
      {static_cast<double>(pairs.batches()) * static_cast<double>(work),
       CeilDiv(pairs.batches(), Group<T>::MostBatches(pairs))},
      [&](Arena& arena) { return Worker(job, kernels, arena); },
      [&](const Worker& worker, int64_t task) {
        worker.Run(Group<T>(driver.data(), pairs, task));
      });
  driver.Count(Way::kBatchLanes, pairs.count());
}

// A group's points in lanes.
template <class T>
class GroupPoints {
 public:
  GroupPoints(const Pairs& pairs, Arena& arena)
      : pairs_(pairs),
        x_(TakeLanes<T>(pairs, pairs.x.rows * pairs.depth, arena)),
        y_(pairs.pairing == Pairing::kCross ? TakeLanes<T>(pairs, pairs.y.rows * pairs.depth, arena)
                                            : x_),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs.depth))) {}

  BatchPoints<T> Load(const Group<T>& group) const {
    group.Load(pairs_.x.points, pairs_.x.rows, pairs_.depth, x_);
    if (y_ != x_) group.Load(pairs_.y.points, pairs_.y.rows, pairs_.depth, y_);
    return {pairs_.x.rows, pairs_.y.rows, pairs_.depth, group.width(), x_, y_};
  }

  // Gives the rows of the pair at a place in the lanes.
  RowPair<T> PairAt(const Group<T>& group, int64_t place) const {
    const int64_t width = group.width();
    const auto row = [&](T* set, int64_t i) {
      return Matrix::Of(set + i * pairs_.depth * width + place % width, width).Transposed();
    };
    const int64_t pair = place / width;
    return {row(x_, pair / pairs_.y.rows), row(y_, pair % pairs_.y.rows), pairs_.depth, nullptr,
            scratch_};
  }

 private:
  const Pairs& pairs_;
  T* x_;
  T* y_;
  T* scratch_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

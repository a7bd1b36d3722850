// One thread's way through backward tiles: weigh the pairs, then take the columns panel by panel.
#pragma once

#include "cpu/distance/backward_plan.h"
#include "cpu/distance/pair_weights.h"
#include "cpu/distance/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class BackwardWorker {
 public:
  BackwardWorker(const BackwardPlan& plan, const GradientKernels<T>& kernels, Arena& arena,
                 Interrupt& interrupt)
      : plan_(plan),
        pairs_(plan.job.pairs),
        interrupt_(interrupt),
        weights_(plan.job, kernels, arena, interrupt),
        narrow_(IsNarrow<T>(pairs_)),
        x_(TakePanel(pairs_.m, arena)),
        y_(TakePanel(pairs_.n, arena)),
        grad_x_(TakePanel(pairs_.m, arena)),
        grad_y_(TakePanel(pairs_.n, arena)),
        y_columns_(arena.Take<T>(narrow_ ? pairs_.d * kGradientTile : 0)),
        grad_y_columns_(arena.Take<T>(narrow_ ? pairs_.d * kGradientTile : 0)) {
    if (kernels.usual->traits().normalises) {
      x_units_.emplace(arena, kGradientTile);
      y_units_.emplace(arena, kGradientTile);
    }
  }

  void Run(const Pointers& data, const SharedState<T>& state, int64_t shared,
           const std::array<TileRange, 2>& ranges, ColumnRange columns) {
    const int64_t first_batch = shared * pairs_.x_batches * pairs_.y_batches;
    for (int64_t a = ranges[kX].begin; a < ranges[kX].end; ++a) {
      const RowTile x = plan_.sides[kX].Tile(pairs_, shared, a);
      for (int64_t b = std::max(ranges[kY].begin, plan_.self() ? a : 0); b < ranges[kY].end; ++b) {
        if (b > ranges[kY].begin && interrupt_.Requested()) return;
        const RowTile y = plan_.sides[kY].Tile(pairs_, shared, b);
        RunTile(data, state, x.batch + y.batch - first_batch, {x, y}, ranges, columns);
      }
    }
  }

  bool Interrupted() { return interrupt_.Requested(); }

 private:
  static T* TakePanel(int64_t rows, Arena& arena) {
    return arena.Take<T>(std::min<int64_t>(RoundUp(rows, kGradientRows), kGradientTile) *
                         kGradientWidth<T>);
  }

  void RunTile(const Pointers& data, const SharedState<T>& state, int64_t batch,
               const std::array<RowTile, 2>& tiles, const std::array<TileRange, 2>& ranges,
               ColumnRange columns) {
    const auto& [x, y] = tiles;
    const bool diagonal = plan_.self() && x.row == y.row;
    const WeighedTile<T> tile =
        weights_.Load(data, batch, {x.row, y.row, x.rows, y.rows, diagonal});
    const std::optional<GradientTotals<T>>& y_totals = state.totals[plan_.self() ? kX : kY];
    const int padded_rows = static_cast<int>(RoundUp(x.rows, kGradientRows));
    const Matrix x_points = Matrix::Of(data, pairs_, pairs_.x, batch).From(x.row);
    const Matrix y_points = Matrix::Of(data, pairs_, pairs_.y, batch).From(y.row);
    if (x_units_) x_units_->Measure(x_points, x.rows, pairs_.d);
    if (y_units_) y_units_->Measure(y_points, y.rows, pairs_.d);
    for (int64_t k = columns.begin; k < columns.end; k += kGradientWidth<T>) {
      if (k % kSegmentDepth == 0 && k > 0 && interrupt_.Requested()) return;
      const int width = static_cast<int>(std::min<int64_t>(columns.end - k, kGradientWidth<T>));
      // A cosine's gradient is linear in the unit rows, so their rounding errors can go through it
      // too.
      for (const UnitPart part : {UnitPart::kRounded, UnitPart::kRemainder}) {
        if (part == UnitPart::kRemainder && !tile.nearly_parallel) break;
        Pack(x_points.From(0, k), x.rows, padded_rows, width, x_units_, part, x_);
        Pack(y_points.From(0, k), y.rows, y.rows, width, y_units_, part, y_);
        const int64_t next = std::min<int64_t>(columns.end - k - width, kGradientWidth<T>);
        PrefetchBlock(x_points.From(0, k + width), x.rows, next);
        PrefetchBlock(y_points.From(0, k + width), y.rows, next);
        const GradientTask<T> task = {weights_.weights(),
                                      weights_.scales(),
                                      padded_rows,
                                      y.rows,
                                      diagonal,
                                      width,
                                      x_,
                                      y_,
                                      grad_x_,
                                      y_totals ? grad_y_ : nullptr};
        const int64_t stride = Backpropagate(tile.kernels, task);
        state.totals[kX]->Add(data, x, ranges[kX].replica, k, width, {grad_x_, stride});
        if (y_totals) y_totals->Add(data, y, ranges[kY].replica, k, width, {grad_y_, stride});
      }
    }
  }

  // Returns the stride of both gradients.
  int64_t Backpropagate(const MetricKernels<T>& kernels, GradientTask<T> task) const {
    const bool wants_y = task.grad_y != nullptr;
    if (!narrow_) {
      if (wants_y) std::fill_n(grad_y_, task.y_rows * kGradientWidth<T>, T{0});
      kernels.Backpropagate(task);
      return kGradientWidth<T>;
    }
    std::fill_n(y_columns_, task.width * kGradientTile, T{0});
    std::fill_n(grad_y_columns_, task.width * kGradientTile, T{0});
    CopyBlock(Matrix::Of(y_, kGradientWidth<T>), Matrix::Of(y_columns_, kGradientTile).Transposed(),
              task.y_rows, task.width);
    task.y = y_columns_;
    task.grad_y = grad_y_columns_;
    kernels.BackpropagateNarrow(task);
    if (wants_y) {
      CopyBlock(Matrix::Of(grad_y_columns_, kGradientTile).Transposed(),
                Matrix::Of(grad_y_, task.width), task.y_rows, task.width);
    }
    return task.width;
  }

  static void Pack(const Matrix& points, int rows, int padded_rows, int width,
                   const std::optional<UnitScales<T>>& units, UnitPart part, T* panel) {
    const int first_cleared = width % kLanes<T> == 0 ? rows : 0;
    std::fill(panel + first_cleared * kGradientWidth<T>, panel + padded_rows * kGradientWidth<T>,
              T{0});
    CopyBlock(points, Matrix::Of(panel, kGradientWidth<T>), rows, width);
    for (int i = 0; units && i < rows; ++i) {
      T* const row = panel + i * kGradientWidth<T>;
      Normalise(row, width, (*units)[i], row, part);
    }
  }

  const BackwardPlan& plan_;
  const Pairs& pairs_;
  Interrupt& interrupt_;
  PairWeights<T> weights_;
  bool narrow_;
  T* x_;
  T* y_;
  T* grad_x_;
  T* grad_y_;
  T* y_columns_;
  T* grad_y_columns_;
  std::optional<UnitScales<T>> x_units_, y_units_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

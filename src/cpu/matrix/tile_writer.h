// Writes blocks of exact distances to a matrix, to its mirror image, or to its condensed form.
#pragma once

#include "cpu/pairs/exact_tiles.h"
#include "cpu/pairs/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class TileWriter {
 public:
  TileWriter(const DistanceJob& job, const MetricKernels<T>& kernels, const Tiling& tiling,
             Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        may_mirror_(tiling.keeps_sums),
        prefetches_(job.out.column_stride == 1 && !MatrixFitsCache(pairs_)),
        tiles_(*this, kernels, tiling, pairs_, arena) {}

  void Write(const Pointers& data, const Block& block) {
    if (block.y.batch != batch_) StartBatch(data, block.y.batch);
    block_ = {block.x, block.y, mirrors_ || condensed()};
    if (block_.FirstOfY(0) == block_.y.rows) return;
    tiles_.Run(block_);
    if (mirrors_) Mirror();
  }

  void Take(const ExactStrip<T>& strip) {
    const bool in_place = out_.Holds<T>() && !mirrors_;
    Matrix whole;
    for (int i = 0; i < strip.rows(); ++i) {
      const int row = strip.row() + i;
      const int begin = block_.FirstOfY(condensed() ? row + 1 : row);
      if (begin == block_.y.rows) break;
      const Matrix out = OutputAt(row, begin);
      if (in_place) {
        strip.Write(i, begin, out.As<T>());
        continue;
      }
      const Matrix kept = strip.Keep(i, begin);
      if (block_.upper) CopyBlock(kept, out, 1, block_.y.rows - begin);
      if (i == 0) whole = kept;
    }
    if (in_place || block_.upper) return;
    CopyBlock(whole, OutputAt(strip.row(), 0), strip.rows(), block_.y.rows);
  }

  Matrix Target(int row) const {
    if (!prefetches_) return {};
    Matrix target = OutputAt(row, 0);
    // Condensed rows get ever shorter, but the stride of the first is near enough for a prefetch.
    if (condensed()) target.row_stride = pairs_.y.rows - block_.x.row - row;
    return target;
  }

 private:
  bool condensed() const { return pairs_.pairing == Pairing::kCondensed; }

  void StartBatch(const Pointers& data, int64_t batch) {
    batch_ = batch;
    const Matrix x = Matrix::Of(data, pairs_, pairs_.x.points, batch);
    const Matrix y = Matrix::Of(data, pairs_, pairs_.y.points, batch);
    out_ = Matrix::Of(data, pairs_, job_.out, batch);
    // A copy of x counts too: autocast and dtype conversions make one for each argument.
    mirrors_ = may_mirror_ && SameBlock(x, y, pairs_.x.rows, pairs_.depth);
    tiles_.SetPoints(mirrors_ ? y : x, pairs_.x.rows, y, pairs_.y.rows,
                     job_.scales ? static_cast<const T*>(data[*job_.scales]) : nullptr);
  }

  Matrix OutputAt(int i, int j) const {
    return out_.Shifted(pairs_.PairOffset(job_.out, block_.x.row + i, block_.y.row + j));
  }

  // Copies the block's pairs above the diagonal to their places below it.
  void Mirror() {
    const Piece x = block_.x, y = block_.y;
    const Matrix mirror = out_.Transposed().From(x.row, y.row);
    int64_t copied = 0;
    const auto copy = [&](int i, int rows, int begin, int end) {
      if (rows == 0 || begin == end) return;
      CopyBlock(tiles_.kept().From(i, begin), mirror.From(i, begin), rows, end - begin);
      copied += rows * (end - begin);
    };
    // The rows before `clear` lie wholly above the diagonal.
    const int clear = static_cast<int>(std::clamp<int64_t>(y.row - x.row, 0, x.rows));
    copy(0, clear, 0, y.rows);
    for (int row = clear; row < x.rows; row += kLanes<T>) {
      const int rows = std::min(x.rows - row, kLanes<T>);
      const int split = block_.FirstOfY(row + rows);
      copy(row, rows, split, y.rows);
      for (int i = row; i < row + rows; ++i) copy(i, 1, block_.FirstOfY(i + 1), split);
    }
    Count(Way::kMirrored, copied);
  }

  const DistanceJob& job_;
  const Pairs& pairs_;
  bool may_mirror_;
  bool prefetches_;
  ExactTiles<T, TileWriter> tiles_;

  int64_t batch_ = -1;
  Matrix out_;
  bool mirrors_ = false;
  Block block_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

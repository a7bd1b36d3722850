// The weights of one block of pairs, from the caller's matrices of gradients and distances.
#pragma once

#include "cpu/gradient/route.h"
#include "cpu/gradient/weigher.h"
#include "cpu/pairs/exact_tiles.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class BlockWeights {
 public:
  BlockWeights(const DistanceBackwardJob& job, Form remeasuring, const Weigher<T>& weigher,
               const Pointers& data, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        weigher_(weigher),
        data_(data),
        past_diagonal_(pairs_.pairing == Pairing::kCondensed || pairs_.traits.positive_terms ? 1
                                                                                             : 0),
        tiles_(*this, weigher.usual(), {remeasuring, kGradientBlock, kGradientBlock, false}, pairs_,
               arena) {
    const int64_t rows = std::min<int64_t>(RoundUp(pairs_.x.rows, kGradientRows), kGradientBlock);
    for (T** values : {&grad_, &dist_, &weights_, &references_})
      *values = arena.Take<T>(rows * kGradientBlock);
  }

  // The rows of x are padded to kGradientRows, and those of y to whole vectors. Padding has no
  // weight, and neither have the pairs that an `upper` block does not need.
  WeighedBlock<T> Load(int64_t batch, const Block& block) {
    batch_ = batch;
    block_ = block;
    tiles_.SetPoints(Matrix::Of(data_, pairs_, pairs_.x.points, batch), pairs_.x.rows,
                     Matrix::Of(data_, pairs_, pairs_.y.points, batch), pairs_.y.rows);
    const Rows<T> grad = FetchGradients();
    const Rows<T> dist = FetchDistances();
    const auto weighing = [&](int row, int begin) {
      const int at = row * kGradientBlock + begin;
      return Weighing<T>{grad[row] + begin, dist[row] + begin, block.y.rows - begin, weights_ + at,
                         references_ + at};
    };
    // A block's rows are too short for the hardware to foresee.
    const int prefetched = MatrixFitsCache(pairs_) ? 0 : block.x.rows - kPrefetchRows;
    WeightsFound found = {.needs_care = false, .ignored = block.upper};
    for (int row = 0; row < RoundUp(block.x.rows, kGradientRows); ++row) {
      if (row < prefetched) {
        for (int j = 0; j < block.y.rows; j += kCacheLine / sizeof(T)) {
          __builtin_prefetch(grad[row + kPrefetchRows] + j);
          __builtin_prefetch(dist[row + kPrefetchRows] + j);
        }
      }
      const int begin = row < block.x.rows ? FirstWeighed(row) : block.y.rows;
      ClearAround(row, begin);
      if (begin == block.y.rows) continue;
      const auto [needs_care, ignored] = weigher_.WeighAsUsual(weighing(row, begin));
      found = {found.needs_care || needs_care, found.ignored || ignored};
    }
    return weigher_.Conclude(found, block.x.rows, weights_, references_, [&](int row) {
      const int begin = FirstWeighed(row);
      weigher_.WeighRescaled(weighing(row, begin), [&](int j) {
        return tiles_.Pair(block.x.row + row, block.y.row + begin + j);
      });
    });
  }

  // These two make it a consumer of the distances that are measured again.
  void Take(const ExactStrip<T>& strip) {
    for (int i = 0; i < strip.rows(); ++i) {
      const int begin = FirstWeighed(strip.row() + i);
      strip.Write(i, begin, dist_ + (strip.row() + i) * kGradientBlock + begin);
    }
  }
  Matrix Target(int /*row*/) const { return {}; }

 private:
  int FirstWeighed(int row) const { return block_.FirstOfY(row + past_diagonal_); }

  // Only the entries from FirstWeighed on are meaningful.
  Rows<T> FetchPairs(const MatrixLayout& layout, T* scratch) const {
    const auto& [x, y, upper] = block_;
    const Matrix all = Matrix::Of(data_, pairs_, layout, batch_);
    if (pairs_.pairing != Pairing::kCondensed) {
      return Fetch(all.From(x.row, y.row), x.rows, y.rows, scratch, kGradientBlock);
    }
    for (int row = 0; row < x.rows; ++row) {
      const int begin = FirstWeighed(row);
      if (begin == y.rows) break;
      CopyBlock(all.Shifted(pairs_.PairOffset(layout, x.row + row, y.row + begin)),
                Matrix::Of(scratch + row * kGradientBlock + begin, 0), 1, y.rows - begin);
    }
    return {scratch, kGradientBlock};
  }

  Rows<T> FetchGradients() {
    if (pairs_.pairing != Pairing::kSelf) return FetchPairs(job_.grad, grad_);
    // Each pair off the diagonal stands for its mirror image too.
    const Rows<T> grad = FetchPairs(job_.grad, weights_);
    const Matrix mirror = Matrix::Of(data_, pairs_, job_.grad, batch_).Transposed();
    CopyBlock(mirror.From(block_.x.row, block_.y.row), Matrix::Of(grad_, kGradientBlock),
              block_.x.rows, block_.y.rows);
    const Tag<T> d;
    for (int row = 0; row < block_.x.rows; ++row) {
      T* const sums = grad_ + row * kGradientBlock;
      ForEachVector<T>(block_.y.rows, [&](int64_t j, auto count) {
        hn::Store(LoadUpTo(d, sums + j, count) + LoadUpTo(d, grad[row] + j, count), d, sums + j);
      });
      if (block_.upper && past_diagonal_ == 0) sums[row] = grad[row][row];
    }
    return {grad_, kGradientBlock};
  }

  Rows<T> FetchDistances() {
    if (!math::Remeasures(pairs_)) return FetchPairs(job_.dist, dist_);
    tiles_.Run(block_);
    return {dist_, kGradientBlock};
  }

  // Clears a row's vectors that will be filled only in part, and those of its tile before them.
  void ClearAround(int row, int begin) const {
    const Tag<T> d;
    const auto clear = [&](int j) {
      hn::Store(hn::Zero(d), d, weights_ + row * kGradientBlock + j);
      hn::Store(hn::Zero(d), d, references_ + row * kGradientBlock + j);
    };
    const int skipped = block_.FirstOfY(row / kGradientRows * kGradientRows);
    for (int j = skipped / kLanes<T> * kLanes<T>; j < begin; j += kLanes<T>) clear(j);
    if (block_.y.rows % kLanes<T> != 0) clear(block_.y.rows / kLanes<T> * kLanes<T>);
  }

  const DistanceBackwardJob& job_;
  const Pairs& pairs_;
  const Weigher<T>& weigher_;
  const Pointers& data_;
  int past_diagonal_;  // This is 1 if a point and itself pass on no gradient, and else 0.
  ExactTiles<T, BlockWeights> tiles_;
  T *grad_, *dist_, *weights_, *references_;

  int64_t batch_ = 0;
  Block block_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

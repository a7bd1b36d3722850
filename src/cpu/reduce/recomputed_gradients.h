// The gradients of one piece of a pass's own side. A pair's weight comes from a fresh tile of
// distances, and goes through the same slopes as a stored one.
#pragma once

#include "cpu/pairs/exact_tiles.h"
#include "cpu/reduce/pass.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class RecomputedGradients {
 public:
  RecomputedGradients(const Pass<T>& pass, Arena& arena)
      : pass_(pass),
        depth_(pass.pairs.depth),
        slopes_(pass.pairs, pass.route.pairs_in_lanes, false, arena),
        totals_(
            arena.Take<T>(pass.gradient ? CheckedProduct(pass.route.tiling.x_rows, depth_) : 0)),
        errors_(arena.Take<T>(pass.gradient ? pass.route.tiling.x_rows * depth_ : 0)),
        terms_(arena.Take<T>(kStripRows * kGradientBlock)) {
    const int64_t rows = RoundUp(pass.route.tiling.x_rows, kGradientRows);
    for (T** tile : {&distances_, &pulls_, &weights_, &references_})
      *tile = arena.Take<T>(rows * kGradientBlock);
  }

  // `moments` is null, or has one sum for each scale.
  void Start(const WeightedBatch<T>& own, const WeightedBatch<T>& other, const Units<T>& units,
             const Piece& piece, double* moments) {
    own_ = &own;
    other_ = &other;
    units_ = &units;
    piece_ = piece;
    moments_ = moments;
    for (T* sums : {totals_, errors_}) Fill(sums, pass_.gradient ? piece.rows * depth_ : 0, T{0});
  }

  // Weighs a strip against `count` points from a position on, and gives its terms.
  Rows<T> Weigh(const ExactStrip<T>& strip, int64_t position, int count) {
    const int first = strip.row() * kGradientBlock;
    TermStrip<T> terms = {{distances_ + first, kGradientBlock},
                          strip.rows(),
                          count,
                          units_->factor(),
                          other_->offsets() + position,
                          {}};
    const auto is_left_out = [&](int i) {
      return terms.own_offsets[i] == -std::numeric_limits<T>::infinity();
    };
    for (int i = 0, at = first; i < strip.rows(); ++i, at += kGradientBlock) {
      const int64_t own = piece_.row + strip.row() + i;
      strip.Write(i, 0, distances_ + at);
      terms.own_offsets[i] = own_->offsets()[own];
      MultiplyValues(own_->table + own, own_->stride, {other_->table + position, other_->stride},
                     is_left_out(i) ? 0 : own_->width, count, pulls_ + at);
    }
    const T moment = pass_.terms.Weigh(terms, terms_, pulls_ + first);
    for (int i = 0; i < strip.rows(); ++i) {
      if (is_left_out(i)) std::fill_n(terms_ + i * kGradientBlock, count, T{0});
    }
    if (moments_ && pass_.job.scale_count == 1) *moments_ += moment;
    return {terms_, kGradientBlock};
  }

  // Ends a block whose strips have been weighed. `first` is its first pair.
  void Backpropagate(const Block& block, const RowPair<T>& first) {
    if (moments_ && pass_.job.scale_count != 1) AddMomentsOfColumns(block, first);
    if (!pass_.gradient) return;
    slopes_.Run(WeighBlock(block, first), block, first.x, first.y, {0, depth_},
                [&](int64_t column, int width, Rows<T> terms, Rows<T> /*of the other side*/) {
                  AddCompensatedRows(terms, block.x.rows, width,
                                     Matrix::Of(totals_ + column, depth_), errors_ + column);
                });
  }

  void Read(int row, T* gradient) const {
    for (int64_t k = 0, at = row * depth_; k < depth_; ++k, ++at)
      gradient[k] = units_->PointGradient(totals_[at] + errors_[at], k);
  }

 private:
  WeighedBlock<T> WeighBlock(const Block& block, const RowPair<T>& first) const {
    const Tag<T> d;
    const Weigher<T>& weigher = *pass_.weigher;
    const int padded_rows = static_cast<int>(RoundUp(block.x.rows, kGradientRows));
    if (SlopesAreOfSquares(pass_.job)) {
      // The pulls are the weights, but for a factor of 2 that the units apply.
      std::fill(pulls_ + block.x.rows * kGradientBlock, pulls_ + padded_rows * kGradientBlock,
                T{0});
      return {weigher.usual(), pulls_, pulls_, false, true};
    }
    const auto weighing = [&](int row) {
      const int at = row * kGradientBlock;
      return Weighing<T>{pulls_ + at, distances_ + at, block.y.rows, weights_ + at,
                         references_ + at};
    };
    WeightsFound found = {};
    for (int row = 0; row < padded_rows; ++row) {
      const int last = row * kGradientBlock + ((block.y.rows - 1) & -kLanes<T>);
      for (int at = row < block.x.rows ? last : row * kGradientBlock; at <= last; at += kLanes<T>) {
        hn::Store(hn::Zero(d), d, weights_ + at);
        hn::Store(hn::Zero(d), d, references_ + at);
      }
      if (row >= block.x.rows) continue;
      const auto [needs_care, ignored] = weigher.WeighAsUsual(weighing(row));
      found = {found.needs_care || needs_care, found.ignored || ignored};
    }
    return weigher.Conclude(found, block.x.rows, weights_, references_, [&](int row) {
      weigher.WeighRescaled(weighing(row), [&](int j) { return first.From(row, j); });
    });
  }

  // The sum over the pairs of each column's share in r^2, times their weights. Taking it from the
  // points' gradients instead would cancel.
  void AddMomentsOfColumns(const Block& block, const RowPair<T>& first) const {
    const Tag<T> d;
    HWY_ALIGN T own[kGradientBlock], others[kGradientBlock];
    for (int64_t k = 0; k < depth_; ++k) {
      CopyBlock(first.x.From(0, k).Transposed(), Matrix::Of(own, 0), 1, block.x.rows);
      CopyBlock(first.y.From(0, k).Transposed(), Matrix::Of(others, 0), 1, block.y.rows);
      const Vec<T> scale = hn::Set(d, first.scales[k]);
      ForEachVector<T>(block.y.rows, [&](int64_t j, auto count) {
        const Vec<T> y = LoadUpTo(d, others + j, count);
        Vec<T> sum = hn::Zero(d), other = sum;
        for (int i = 0; i < block.x.rows; ++i) {
          const Vec<T> weight = hn::Load(d, pulls_ + i * kGradientBlock + j);
          const Vec<T> gap = (hn::Set(d, own[i]) - y) * scale;
          sum = std::exchange(other,
                              sum + hn::IfThenZeroElse(weight == hn::Zero(d), weight * gap * gap));
        }
        moments_[k] += hn::ReduceSum(d, sum + other);
      });
      Worked(int64_t{2} * block.x.rows * block.y.rows);
    }
  }

  const Pass<T>& pass_;
  int64_t depth_;
  BlockSlopes<T> slopes_;
  T* totals_;
  T* errors_;
  T* terms_;
  // These are for each pair of a block. A pull is the gradient of its distance, up to the units.
  T *distances_, *pulls_, *weights_, *references_;

  const WeightedBatch<T>*own_ = nullptr, *other_ = nullptr;
  const Units<T>* units_ = nullptr;
  Piece piece_{};
  double* moments_ = nullptr;
};

}  // namespace calipers::cpu::CALIPERS_ISA

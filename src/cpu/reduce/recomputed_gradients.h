// The gradients of one piece of a pass's own side, and what it adds to a partner's. A pair's weight
// comes from a fresh tile of distances, and goes through the same slopes as a stored one.
#pragma once

#include "cpu/pairs/exact_tiles.h"
#include "cpu/reduce/partner_totals.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class RecomputedGradients {
 public:
  RecomputedGradients(const Pass<T>& pass, Arena& arena)
      : pass_(pass),
        partner_(pass.partner),
        depth_(pass.pairs.depth),
        slopes_(pass.pairs, pass.route.pairs_in_lanes, partner_ && partner_->wants_gradient(),
                arena),
        totals_(
            arena.Take<T>(pass.gradient ? CheckedProduct(pass.route.tiling.x_rows, depth_) : 0)),
        errors_(arena.Take<T>(pass.gradient ? pass.route.tiling.x_rows * depth_ : 0)),
        terms_(arena.Take<T>(kStripRows * kGradientBlock)),
        partner_sums_(arena.Take<T>(CheckedProduct(PartnerColumns(), kGradientBlock))) {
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

  void StartBlock() const { Fill(partner_sums_, PartnerColumns() * kGradientBlock, T{0}); }

  // Weighs a strip against `count` points from a position on, and gives its terms.
  Rows<T> Weigh(const ExactStrip<T>& strip, int64_t position, int count) {
    const int first = strip.row() * kGradientBlock, rows = strip.rows();
    const int64_t own = piece_.row + strip.row();
    const T *const own_offsets = own_->offsets() + own, *const offsets =
                                                            other_->offsets() + position;
    const bool in_logs = pass_.job.in_logs();
    T* const pulls = pulls_ + first;
    strip.WriteAll(distances_ + first, kGradientBlock);
    TermStrip<T> pairs = {{distances_ + first, kGradientBlock}, rows, count, units_->factor()};
    if (in_logs) {
      FindExponents(pairs, offsets, terms_);
      for (int i = 0; i < rows; ++i) pairs.shifts[i] = -own_offsets[i];
    }
    pass_.terms.Evaluate(pairs, terms_, pulls);
    FindPulls(pairs,
              {{own_->table + own, own_->stride},
               {other_->table + position, other_->stride},
               own_->width},
              offsets, terms_, pulls);
    for (int i = 0; i < rows; ++i) {
      if (own_offsets[i] != -std::numeric_limits<T>::infinity()) continue;
      for (T* values : {terms_, pulls}) std::fill_n(values + i * kGradientBlock, count, T{0});
    }
    // A single scale's gradient is made of the pulls times r^2, or for logsumexp the distance.
    if (moments_ && pass_.job.scale_count == 1) {
      *moments_ += SumMoments<T>(
          {{distances_ + first, kGradientBlock}, rows, count, in_logs ? 1 : units_->factor()},
          pulls, !in_logs && pass_.pairs.traits.norm_degree == 1);
    }
    const Rows<T> terms = {terms_, kGradientBlock};
    for (int64_t c = 0; c < PartnerColumns(); ++c)
      AddMirroredProducts(terms, rows, count, own_->Column(c) + own,
                          partner_sums_ + c * kGradientBlock);
    return terms;
  }

  // Ends a block whose strips have been weighed. `first` is its first pair.
  void Backpropagate(const Block& block, const RowPair<T>& first) {
    if (moments_ && pass_.job.scale_count != 1) AddMomentsOfColumns(block, first);
    const bool of_partner = partner_ && partner_->wants_gradient();
    if (pass_.gradient || of_partner) {
      slopes_.Run(WeighBlock(block, first), block, first.x, first.y, {0, depth_},
                  [&](int64_t column, int width, Rows<T> of_own, Rows<T> of_other) {
                    if (pass_.gradient)
                      AddCompensatedRows(of_own, block.x.rows, width,
                                         Matrix::Of(totals_ + column, depth_), errors_ + column);
                    if (of_partner) partner_->AddGradients(block, column, width, of_other);
                  });
    }
    if (partner_) partner_->Conclude(block, {partner_sums_, kGradientBlock});
  }

  void Read(int row, T* gradient) const {
    for (int64_t k = 0, at = row * depth_; k < depth_; ++k, ++at)
      gradient[k] = units_->PointGradient(totals_[at] + errors_[at], k);
  }

 private:
  int64_t PartnerColumns() const { return partner_ ? partner_->sum_columns() : 0; }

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
  const PartnerTotals<T>* partner_;
  int64_t depth_;
  BlockSlopes<T> slopes_;
  T* totals_;
  T* errors_;
  T* terms_;
  T* partner_sums_;  // These are of one block, column by column.
  // These are for each pair of a block. A pull is the gradient of its distance, up to the units.
  T *distances_, *pulls_, *weights_, *references_;

  const WeightedBatch<T>*own_ = nullptr, *other_ = nullptr;
  const Units<T>* units_ = nullptr;
  Piece piece_{};
  double* moments_ = nullptr;
};

}  // namespace calipers::cpu::CALIPERS_ISA

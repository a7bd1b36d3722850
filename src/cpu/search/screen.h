// Scans blocks of pairs, and offers their keys to the shortlists of either side.
#pragma once

#include "cpu/search/candidates.h"
#include "cpu/search/shortlists.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Screen {
 public:
  // A side that does not search has no lists.
  Screen(const MetricKernels<T>& kernels, const Pairs& pairs, const Tiling& tiling, int64_t k,
         int x_lists, int y_lists, Arena& arena)
      : tiling_(tiling),
        k_(k),
        tiles_(*this, kernels, tiling, pairs, arena),
        hits_(arena.Take<int64_t>(tiling.y_rows + kLanes<T> + kOverrunPadding)),
        y_top_(arena.Take<TopTwo<K>>(y_lists > 0 ? CeilDiv(tiling.y_rows, kLanes<T>) : 0)) {
    if (x_lists > 0) of_x_.emplace(kernels, pairs, tiling.form, x_lists, k, arena);
    if (y_lists > 0) of_y_.emplace(kernels, pairs, tiling.form, y_lists, k, arena);
  }

  void SetPoints(const Candidates& candidates) {
    candidates_ = candidates;
    tiles_.SetPoints(candidates.x, candidates.x_length, candidates.y, candidates.y_length);
  }

  // The lists of y last through several scans, whose rows of x start at `first_of_x`.
  void StartY(const Piece& y, int64_t first_of_x) {
    of_y_->Reset(tiles_.Pair(0, y.row).Swapped(), y.rows, first_of_x);
  }

  // Starts lists for a piece of x, and lets its first `real_rows` meet some rows of y.
  void Scan(const Piece& x, int real_rows, Range y_rows) {
    if (of_x_) of_x_->Reset(tiles_.Pair(x.row, 0), x.rows, y_rows.begin);
    if (real_rows == 0) return;
    const Pieces pieces = {std::max<int64_t>(y_rows.end - y_rows.begin, 0), tiling_.y_rows};
    blocks_seen_ = 0;
    ForEachBlock(
        {real_rows, real_rows}, {0, 1}, pieces, {0, pieces.per_batch()}, [&](const Block& block) {
          first_y_list_ = static_cast<int>(block.y.row);
          block_ = {{x.batch, x.row, real_rows},
                    {x.batch, y_rows.begin + block.y.row, block.y.rows}};
          if (of_y_)
            std::uninitialized_fill_n(y_top_, CeilDiv(block.y.rows, kLanes<T>), TopTwo<K>());
          tiles_.Run(block_);
          if (of_y_) OfferTopOfY();
          ++blocks_seen_;
        });
  }

  Nearest<T> ConcludeX(int lists) { return of_x_->Conclude(lists); }
  Nearest<T> ConcludeY(int lists) { return of_y_->Conclude(lists); }

  // These three make it a consumer of estimates.
  void AllowForX(int row, int rows, const T* norms, T most_y_norm, const Blur<T>& blur) {
    if (of_x_) of_x_->cutoffs().Allow(row, rows, norms, most_y_norm, blur);
  }
  void AllowForY(const T* norms, T most_x_norm, const Blur<T>& blur) {
    if (of_y_) of_y_->cutoffs().Allow(first_y_list_, block_.y.rows, norms, most_x_norm, blur);
  }
  HWY_NOINLINE void Take(const EstimatedStrip<T>& strip) {
    HideNonCandidates(strip);
    if (of_y_) return of_x_ ? FollowTopTwo<true, true>(strip) : FollowTopTwo<false, true>(strip);
    if (k_ == 1 && blocks_seen_ < kBlocksWithHits) return FollowTopTwo<true, false>(strip);
    const bool takes_all = blocks_seen_ == 0 && !candidates_.excludes_self && !candidates_.mask &&
                           of_x_->HasRoomFor(block_.y.rows);
    for (int i = 0; i < strip.rows; ++i) {
      if (takes_all) {
        of_x_->OfferFirst(strip.row + i, strip[i], block_.y.row, block_.y.rows);
      } else {
        ScreenRow(strip.row + i, strip[i]);
      }
    }
  }

 private:
  using K = Key<T>;
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroup = kGroupVectors * kLanes<T>;

  static_assert(kWideBlockRowBytes / sizeof(T) <= TopTwo<K>::kPlaces);
  static_assert(kMostBlockRows <= TopTwo<K>::kPlaces);

  HWY_INLINE void HideNonCandidates(const Strip<T>& strip) const {
    const Tag<T> d;
    const T last = hwy::BitCastScalar<T>(kLastKey<T>);
    const int rest = block_.y.rows % kLanes<T>;
    if (rest != 0) {
      for (int i = 0; i < strip.rows; ++i) {
        T* const tail = strip[i] + block_.y.rows - rest;
        hn::Store(hn::IfThenElse(hn::FirstN(d, rest), hn::Load(d, tail), hn::Set(d, last)), d,
                  tail);
      }
    }
    if (candidates_.excludes_self) {
      for (int i = 0; i < strip.rows; ++i) {
        const int64_t own = candidates_.OwnPointOf(block_.x.row + strip.row + i) - block_.y.row;
        if (own >= 0 && own < block_.y.rows) strip[i][own] = last;
      }
    }
    if (candidates_.mask) {
      for (int j = 0; j < block_.y.rows; ++j) {
        if (!candidates_.IsMasked(block_.y.row + j)) continue;
        for (int i = 0; i < strip.rows; ++i) strip[i][j] = last;
      }
    }
    if (k_ > 1) return;
    for (int i = strip.rows; i < kStripRows; ++i)
      std::fill_n(strip[i], RoundUp(block_.y.rows, kLanes<T>), last);
  }

  // For k = 1 a point's two smallest keys say which candidate leads, and whether it has a rival.
  template <bool kOfX, bool kOfY>
  HWY_INLINE void FollowTopTwo(const Strip<T> strip) {
    const Tag<K> d;
    TopTwo<K> x_top[kStripRows];
    TopTwo<K>* y_top = y_top_;
    Vec<K> places = hn::Iota(d, 0);
    for (int64_t j = 0, end = block_.y.rows; j < end; j += kLanes<T>) {
      TopTwo<K> top;
      if constexpr (kOfY) top = *y_top;
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i) {
        const Vec<K> keys = LoadKeys(strip[i] + j);
        if constexpr (kOfX) x_top[i].Add(keys, places);
        if constexpr (kOfY) top.Add(keys, hn::Set(d, strip.row + i));
      }
      if constexpr (kOfY) *y_top++ = top;
      places += hn::Set(d, kLanes<T>);
    }
    if constexpr (!kOfX) return;
#pragma GCC unroll 3
    for (int first = 0; first < kStripRows; first += kLanes<T>) {
      if (first >= strip.rows) break;
      const TopTwo<K> top = ReduceEach<T>(
          [&](int i) { return first + i < kStripRows ? x_top[first + i] : TopTwo<K>(); },
          TopTwo<K>::Merge);
      ForEachBit(of_x_->OfferTopTwo(strip.row + first, strip.rows - first, top, block_.y.row),
                 [&](int i) { ScreenRow(strip.row + first + i, strip[first + i]); });
    }
  }

  // Where the block's keys are not kept, a point with a rival gets all of the block's rows of x.
  void OfferTopOfY() {
    const Rows<T> kept = {tiles_.kept().template As<T>(), tiles_.kept().row_stride};
    for (int first = 0; first < block_.y.rows; first += kLanes<T>) {
      const int list = first_y_list_ + first;
      ForEachBit(
          of_y_->OfferTopTwo(list, block_.y.rows - first, y_top_[first / kLanes<T>], block_.x.row),
          [&](int lane) {
            for (int i = 0; i < block_.x.rows; ++i) {
              const K key = tiling_.keeps_sums ? KeyOf(kept[i][first + lane]) : 0;
              if (key <= of_y_->cutoffs()[list + lane])
                of_y_->Offer(list + lane, key, block_.x.row + i);
            }
          });
    }
  }

  // Calls body(v, j) for each vector of the group that starts at `first`.
  template <class Body>
  HWY_INLINE void ForEachInGroup(int first, const Body& body) const {
    if (first + kGroup <= block_.y.rows) {
#pragma GCC unroll 4
      for (int v = 0; v < kGroupVectors; ++v) body(v, first + v * kLanes<T>);
    } else {
#pragma GCC unroll 4
      for (int v = 0; v < kGroupVectors; ++v) {
        if (first + v * kLanes<T> < block_.y.rows) body(v, first + v * kLanes<T>);
      }
    }
  }

  // Looks at each key once, at one instruction a vector, and again only if some are within the
  // cutoff.
  HWY_NOINLINE void ScreenRow(int row, const T* values) {
    const Tag<K> d;
    Cutoffs<T>& cutoffs = of_x_->cutoffs();
    const int y_rows = block_.y.rows;
    const int64_t k = k_;
    const Vec<K> last = hn::Set(d, kLastKey<T>);
    Vec<K> minima[kGroupVectors] = {last, last, last, last};
    for (int first = 0; first < y_rows; first += kGroup) {
      ForEachInGroup(first,
                     [&](int v, int j) { minima[v] = hn::Min(minima[v], LoadKeys(values + j)); });
    }
    const Vec<K> least = hn::Min(hn::Min(minima[0], minima[1]), hn::Min(minima[2], minima[3]));
    Vec<K> cutoff = hn::Set(d, cutoffs[row]);
    if (hn::AllFalse(d, least <= cutoff)) return;

    HWY_ALIGN K keys[kGroup];
    int64_t within = 0;
    for (int v = 0; v < kGroupVectors; ++v) {
      hn::Store(minima[v], d, keys + v * kLanes<T>);
      within += hn::CountTrue(d, minima[v] <= cutoff);
    }
    if (k == 1) {
      cutoffs.Tighten(row, hn::ReduceMin(d, least));
    } else if (3 * k <= 2 * kGroup) {
      // The minima belong to different candidates, so their k-th smallest bounds that of all.
      if (within > k + k / 2) cutoffs.Tighten(row, BoundOfSmallest<T>(keys, kGroup, k));
    } else if (within == kGroup && y_rows > 2 * k) {
      cutoffs.Tighten(row, BoundOfSmallest<T>(reinterpret_cast<const K*>(values), y_rows, k));
    }

    cutoff = hn::Set(d, cutoffs[row]);
    int64_t* const hits = hits_;
    int count = 0;
    for (int first = 0; first < y_rows; first += kGroup) {
      uint64_t bits = 0;
      ForEachInGroup(first, [&](int v, int j) {
        bits |= BitsOf(d, LoadKeys(values + j) <= cutoff) << (v * kLanes<T>);
      });
      count += ListBits(bits, first, hits + count);
    }
    // With no cutoff yet, the hidden rows of y are among them.
    if (cutoffs[row] == kLastKey<T>) {
      const auto hidden = [&](int64_t j) {
        return !candidates_.Admit(block_.x.row + row, block_.y.row + j);
      };
      count = std::remove_if(hits, hits + y_rows, hidden) - hits;
    }
    of_x_->Offer(row, values, block_.y.row, std::span(hits, count));
  }

  const Tiling& tiling_;
  int64_t k_;
  EstimatedTiles<T, Screen> tiles_;
  std::optional<Shortlists<T>> of_x_, of_y_;
  int64_t* hits_;
  TopTwo<K>* y_top_;

  Candidates candidates_;
  Block block_{};
  int first_y_list_ = 0;
  int64_t blocks_seen_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Scans blocks of pairs, and offers their keys to the shortlists of either side.
#pragma once

#include "cpu/search/repeats.h"
#include "cpu/search/route.h"
#include "cpu/search/shortlists.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Screen {
 public:
  // A side that does not search has no lists.
  Screen(const MetricKernels<T>& kernels, const Pairs& pairs, const SearchRoute& route, int64_t k,
         int x_lists, int y_lists, Arena& arena)
      : route_(route),
        depth_(pairs.depth),
        k_(k),
        tiles_(*this, kernels, route.tiling, route.finer, route.reads_codes, pairs, arena),
        grid_(pairs),
        hits_(arena.Take<int64_t>(route.tiling.y_rows + kOverrunPadding)),
        seeds_(arena.Take<int64_t>(route.tiling.y_rows + kOverrunPadding)),
        y_top_(arena.Take<TopTwo<K>>(y_lists > 0 ? CeilDiv(route.tiling.y_rows, kLanes<T>) : 0)) {
    if (x_lists > 0) {
      of_x_.emplace(kernels, pairs, grid_, x_lists, k, pairs.y.rows, arena);
      y_repeats_.emplace(pairs, pairs.y.rows, arena);
    }
    if (y_lists > 0) {
      of_y_.emplace(kernels, pairs, grid_, y_lists, k, pairs.x.rows, arena);
      x_repeats_.emplace(pairs, pairs.x.rows, arena);
    }
  }
  Screen(const Screen&) = delete;

  // `coded_y` is as for IntegerForm.
  void SetPoints(const Candidates& candidates, std::byte* coded_y) {
    candidates_ = candidates;
    tiles_.SetPoints(candidates.x, candidates.x_length, candidates.y, candidates.y_length, coded_y);
    grid_.SetPoints(candidates, scratch());
  }

  // The lists of y last through several scans, which take these rows of x in order.
  void StartY(const Piece& y, Range x_rows) {
    of_y_->Reset(candidates_.Swapped(), scratch(), depth_, y.row, y.rows, x_rows);
    x_repeats_->Reset(candidates_.x, k_, scratch());
  }

  // Starts lists for a piece of x, and lets its first `real_rows` meet some rows of y.
  void Scan(const Piece& x, int real_rows, Range y_rows) {
    if (of_x_) {
      of_x_->Reset(candidates_, scratch(), depth_, x.row, x.rows, y_rows);
      y_repeats_->Reset(candidates_.y, k_ + candidates_.excludes_self, scratch());
    }
    if (real_rows == 0) return;
    x_rows_ = RowSet(real_rows);
    if (of_y_) x_repeats_->StartBlock(of_y_->ties());
    const Pieces pieces = {std::max<int64_t>(y_rows.end - y_rows.begin, 0), route_.tiling.y_rows};

    for (int64_t number = 0; number < pieces.per_batch(); ++number) {
      const Piece y = pieces[number];
      first_y_list_ = static_cast<int>(y.row);
      block_ = {{x.batch, x.row, real_rows}, {x.batch, y_rows.begin + y.row, y.rows}};
      ScanBlock();
    }
  }

  Nearest<T> ConcludeX(int lists) { return Conclude(*of_x_, lists); }
  Nearest<T> ConcludeY(int lists) { return Conclude(*of_y_, lists); }

  // This makes it a consumer of estimates.
  HWY_NOINLINE void Take(const EstimatedStrip<T>& strip) {
    if (!of_x_) return FollowTopTwo<false, true>(strip);
    if (y_repeats_->Thin(y_rows_, block_.y.row, of_x_->ties(), block_.x.rows)) hides_ = true;
    if (of_y_ && !hides_) {
      FollowTopTwo<true, true>(strip);
    } else {
      if (of_y_) FollowTopTwo<false, true>(strip);
      if (!of_y_ && k_ == 1) {
        FollowTopTwo<true, false>(strip);
      } else {
        for (int i = 0; i < strip.rows; ++i) {
          if (strip.near[i] != 0) ScreenRow(strip.row + i, strip[i], strip.near[i]);
        }
      }
    }
    tiles_.MeasuredInVain(of_x_->TakeMeasuredInVain());
  }

 private:
  using K = Key<T>;
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroup = kGroupVectors * kLanes<T>;

  static_assert(RowSet::kMostRows <= TopTwo<K>::kPlaces);

  T* scratch() const { return tiles_.Pair(0, 0).scratch; }

  void ScanBlock() {
    y_rows_ = RowSet(candidates_, block_.y);
    const int admitted = y_rows_.Size();
    if (admitted == 0) return Worked(block_.y.rows);
    hides_ = admitted < block_.y.rows;
    if (of_x_) y_repeats_->StartBlock(of_x_->ties());
    if (of_y_) std::uninitialized_fill_n(y_top_, CeilDiv(block_.y.rows, kLanes<T>), TopTwo<K>());
    tiles_.Run(block_, of_x_ ? of_x_->cutoffs().data() : nullptr);
    if (route_.reads_codes) Count(Way::kIndex, block_.x.rows * block_.y.rows);
    if (of_y_) OfferTopOfY();
  }

  Nearest<T> Conclude(Shortlists<T>& lists, int count) {
    const Nearest<T> nearest = lists.Conclude(count);
    tiles_.MeasuredInVain(lists.TakeMeasuredInVain());
    return nearest;
  }

  // This may lie outside the block.
  int64_t OwnPlaceOf(int row) const {
    return candidates_.OwnPointOf(block_.x.row + row) - block_.y.row;
  }

  // Gives the last key to the padding, and if the lists of y have no need of them, to all other
  // rows of y that are no candidates.
  HWY_INLINE void HideNonCandidates(int row, T* keys, bool only_padding) const {
    const Tag<T> d;
    const T last = hwy::BitCastScalar<T>(kLastKey<T>);
    if (const int rest = block_.y.rows % kLanes<T>; rest != 0) {
      T* const tail = keys + block_.y.rows - rest;
      hn::Store(hn::IfThenElse(hn::FirstN(d, rest), hn::Load(d, tail), hn::Set(d, last)), d, tail);
    }
    if (only_padding) return;
    if (hides_) y_rows_.HideOthers(keys);
    if (const int64_t own = OwnPlaceOf(row); own >= 0 && own < block_.y.rows) keys[own] = last;
  }

  // For k = 1 a point's two smallest keys say which candidate leads, and whether it has a rival.
  template <bool kOfX, bool kOfY>
  HWY_NOINLINE void FollowTopTwo(const EstimatedStrip<T>& strip) {
    const Tag<K> d;
    const int y_rows = block_.y.rows, row = strip.row;
    Stretches stretches = kOfY ? AllStretches(y_rows) : 0;
    for (const Stretches near : strip.near) stretches |= near;
    if (stretches == 0) return;
    if constexpr (kOfX) {
      for (int i = 0; i < strip.rows; ++i) HideNonCandidates(row + i, strip[i], kOfY);
    }
    for (int i = strip.rows; i < kStripRows; ++i)
      std::fill_n(strip[i], RoundUp(y_rows, kLanes<T>), hwy::BitCastScalar<T>(kLastKey<T>));
    const Rows<T> values = {strip.values, strip.stride};
    TopTwo<K>* const y_top = y_top_;
    TopTwo<K> running[kStripRows];
    for (; stretches != 0; stretches &= stretches - 1) {
      const int first = std::countr_zero(stretches) * kStretchRows;
      for (int64_t j = first, end = std::min(first + kStretchRows, y_rows); j < end;
           j += kLanes<T>) {
        const Vec<K> places = hn::Iota(d, j);
        TopTwo<K> top;
        if constexpr (kOfY) top = y_top[j / kLanes<T>];
#pragma GCC unroll 6
        for (int i = 0; i < kStripRows; ++i) {
          const Vec<K> keys = LoadKeys(values[i] + j);
          if constexpr (kOfX) running[i].Add(keys, places);
          if constexpr (kOfY) top.Add(keys, hn::Set(d, row + i));
        }
        if constexpr (kOfY) y_top[j / kLanes<T>] = top;
      }
    }
    if constexpr (kOfX) {
      // An array that is passed on would be stored at each step above.
      TopTwo<K> x_top[kStripRows];
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i)
        x_top[i] = {InRegister(running[i].first), InRegister(running[i].second)};
      OfferTopOfX(strip, x_top);
    }
  }

  HWY_NOINLINE void OfferTopOfX(const EstimatedStrip<T>& strip, const TopTwo<K>* x_top) {
#pragma GCC unroll 3
    for (int first = 0; first < kStripRows; first += kLanes<T>) {
      if (first >= strip.rows) break;
      const TopTwo<K> top = ReduceEach<T>(
          [&](int i) { return first + i < kStripRows ? x_top[first + i] : TopTwo<K>(); },
          TopTwo<K>::Merge);
      ForEachBit(of_x_->SeedEach(strip.row + first, strip.rows - first, top, block_.y.row),
                 [&](int i) {
                   const int row = strip.row + first + i;
                   const int64_t leader = hn::ExtractLane(TopTwo<K>::Place(top.first), i);
                   OfferRow(row, strip[first + i], strip.near[first + i], {&leader, 1});
                 });
    }
  }

  void OfferTopOfY() {
    for (int first = 0; first < block_.y.rows; first += kLanes<T>) {
      const TopTwo<K>& top = y_top_[first / kLanes<T>];
      const uint64_t contested =
          of_y_->SeedEach(first_y_list_ + first, block_.y.rows - first, top, block_.x.row);
      if (contested != 0) OfferRivalsOfY(first, contested, TopTwo<K>::Place(top.first));
    }
    tiles_.MeasuredInVain(of_y_->TakeMeasuredInVain());
  }

  // Takes some lanes of the vector of rows of y from `first` on. Where the block's keys are not
  // kept, each gets all of the block's rows of x.
  HWY_NOINLINE void OfferRivalsOfY(int first, uint64_t contested, Vec<K> leaders) {
    static constexpr std::array<K, kLanes<K>> kZeros = {};
    const Tag<K> d;
    const int list = first_y_list_ + first;
    const bool kept = route_.tiling.keeps_sums;
    const Rows<K> keys = {kept ? tiles_.kept().template As<K>() + first : kZeros.data(),
                          kept ? tiles_.kept().row_stride : 0};
    x_repeats_->Thin(x_rows_, block_.x.row, of_y_->ties(), block_.y.rows);
    const auto lanes = hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&contested));
    // The strips that have a rival are listed first, which takes no branch. A kept block has whole
    // strips.
    int16_t strips[kMostBlockRows / kStripRows + 1];
    int count = 0;
    const Vec<K> cutoffs = hn::IfThenElseZero(lanes, of_y_->cutoffs().From(list));
    for (int row = 0, end = block_.x.rows; row < end; row += kStripRows) {
      Vec<K> least = hn::LoadU(d, keys[row]);
#pragma GCC unroll 6
      for (int i = 1; i < kStripRows; ++i) least = hn::Min(least, hn::LoadU(d, keys[row + i]));
      strips[count] = static_cast<int16_t>(row);
      count += !hn::AllFalse(d, least < cutoffs);
    }
    for (const int row : std::span(strips, count)) {
      // There are at most 16 lanes, so the bits of half a strip fit a word.
      constexpr int kHalf = kStripRows / 2;
      for (int half = row; half < row + kStripRows; half += kHalf) {
        const Vec<K> current = hn::Min(cutoffs, of_y_->cutoffs().From(list));
        uint64_t rivals = 0;
#pragma GCC unroll 3
        for (int i = 0; i < kHalf; ++i) {
          rivals |= BitsOf(d, hn::And(hn::LoadU(d, keys[half + i]) < current,
                                      leaders != hn::Set(d, half + i)))
                    << i * kLanes<K>;
        }
        ForEachBit(rivals, [&](int bit) {
          const int i = half + bit / kLanes<K>, lane = bit % kLanes<K>;
          if (i < block_.x.rows && x_rows_.Has(i))
            of_y_->Offer(list + lane, keys[i][lane], block_.x.row + i);
        });
      }
    }
    Worked(block_.x.rows * kLanes<T>);
  }

  // Offers the keys under a row's cutoff, but for those of the seeds.
  HWY_NOINLINE void OfferRow(int row, const T* keys, Stretches near,
                             std::span<const int64_t> seeds) {
    RowSet rows = y_rows_.Without(OwnPlaceOf(row));
    for (const int64_t seed : seeds) rows.Remove(seed);
    const int count = rows.ListUnder(near, keys, of_x_->cutoffs()[row], hits_);
    of_x_->Offer(row, keys, block_.y.row, std::span(hits_, count));
  }

  // If many keys are under the cutoff, the likeliest are measured first, which lowers it.
  HWY_NOINLINE void ScreenRow(int row, T* keys, Stretches near) {
    const Cutoffs<T>& cutoffs = of_x_->cutoffs();
    const RowSet rows = y_rows_.Without(OwnPlaceOf(row));
    if (!cutoffs.IsWidest(row) || block_.y.rows <= 2 * k_ + kSpareCandidates) {
      const int count = rows.ListUnder(near, keys, cutoffs[row], hits_);
      if (count <= of_x_->many())
        return of_x_->Offer(row, keys, block_.y.row, std::span(hits_, count));
    }
    // The lists of y may still need the keys, and the seeds are then only less well chosen.
    HideNonCandidates(row, keys, of_y_.has_value());
    const K cutoff = std::min<K>(BoundOfNearest(keys), std::max<K>(cutoffs[row], 1) - 1) + 1;
    // Equal keys would make any number of seeds.
    const std::span seeds(seeds_,
                          std::min<int64_t>(rows.ListUnder(near, keys, cutoff, seeds_), 2 * k_));
    of_x_->Seed(row, block_.y.row, seeds);
    OfferRow(row, keys, near, seeds);
  }

  // Gives a value that at least k of a row's keys do not exceed, and few more.
  K BoundOfNearest(const T* keys) const {
    const int y_rows = block_.y.rows;
    if (3 * k_ > kGroup || y_rows <= kGroup)
      return BoundOfSmallest<T>(reinterpret_cast<const K*>(keys), y_rows, k_);
    // The minima belong to different candidates, so their k-th smallest bounds that of all.
    const Tag<K> d;
    HWY_ALIGN K minima[kGroup];
    for (int v = 0; v < kGroup; v += kLanes<T>) {
      Vec<K> least = LoadKeys(keys + v);
      for (int j = v + kGroup; j < y_rows; j += kGroup) least = hn::Min(least, LoadKeys(keys + j));
      hn::Store(least, d, minima + v);
    }
    return BoundOfSmallest<T>(minima, kGroup, k_);
  }

  const SearchRoute& route_;
  int64_t depth_;
  int64_t k_;
  EstimatedTiles<T, Screen> tiles_;
  Grid<T> grid_;
  std::optional<Shortlists<T>> of_x_, of_y_;
  std::optional<Repeats<T>> x_repeats_, y_repeats_;
  int64_t* hits_;
  int64_t* seeds_;
  TopTwo<K>* y_top_;

  Candidates candidates_;
  Block block_{};
  RowSet x_rows_, y_rows_;  // These are the block's rows that may be found.
  bool hides_ = false;      // Whether those may not be all rows of y.
  int first_y_list_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

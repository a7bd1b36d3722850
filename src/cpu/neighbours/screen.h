// The epilogue of a search. It looks at each sum once, at one instruction a vector, and returns to
// a row or a column only if its minimum is within the shortlist's limit.
#pragma once

#include "cpu/distance/tile_loop.h"
#include "cpu/neighbours/shortlists.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Screen final : public Epilogue<T> {
 public:
  // `columns` is null unless the rows of y search too; the tiling then keeps its sums.
  Screen(Shortlists<T>& rows, Shortlists<T>* columns, bool exclude_self, const Tiling& tiling,
         Arena& arena)
      : rows_(rows),
        columns_(columns),
        exclude_self_(exclude_self),
        column_leaders_(arena.Take<Leaders<K>>(columns ? CeilDiv(tiling.columns, kLanes<T>) : 0)) {}

  // The block's rows are lists 0 on of `rows`, and its columns lists `first_column_list` on.
  void Run(TileLoop<T>& loop, const Block& block, int first_column_list) {
    blocks_seen_ = block.i == block_.i && block.j > block_.j ? blocks_seen_ + 1 : 0;
    block_ = block;
    first_column_list_ = first_column_list;
    rows_taken_ = 0;
    if (columns_)
      std::uninitialized_fill_n(column_leaders_, CeilDiv(block.columns, kLanes<T>), Leaders<K>());
    loop.Run(block, *this);
    // An interrupted block has no sums to look at.
    if (columns_ && rows_taken_ == block.rows) ScreenColumns(loop.sums());
  }

 private:
  using K = Key<T>;
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroup = kGroupVectors * kLanes<T>;

  static_assert(kShortRowBlockBytes / sizeof(T) <= Leaders<K>::kPlaceBits + 1);

  bool Take(const Strip<T>& strip) override {
    if (strip.product && !BoundProducts(strip)) return false;
    const bool expects_hits = rows_.k() == 1 && blocks_seen_ < kBlocksWithHits;
    for (int i = 0; i < strip.rows; ++i) {
      T* const sums = strip.sums + i * strip.stride;
      HideNonCandidates(strip.row + i, sums);
      if (!expects_hits || !OfferLeader(strip.row + i, sums)) ScreenRow(strip.row + i, sums);
    }
    if (columns_) FollowColumns(strip);
    rows_taken_ += strip.rows;
    return true;
  }

  // Turns dot products into lower bounds of the sums. False if a norm is NaN or might overflow.
  bool BoundProducts(const Strip<T>& strip) {
    constexpr T kLargest = std::numeric_limits<T>::max() / 8;
    const Tag<T> d;
    const T* const y_norms = strip.product->y_norms();
    if (strip.row == 0) {
      sound_columns_ =
          std::all_of(y_norms, y_norms + block_.columns, [](T norm) { return norm < kLargest; });
      for (int j = 0; columns_ && sound_columns_ && j < block_.columns; ++j) {
        columns_->AllowForProducts(first_column_list_ + j, y_norms[j]);
      }
    }
    if (!sound_columns_) return false;
    const Vec<T> shrink = hn::Set(d, 1 - KeyMargin<T>::kProductError);
    for (int i = 0; i < strip.rows; ++i) {
      const T norm = strip.product->x_norm(strip.row + i);
      if (!(norm < kLargest)) return false;
      rows_.AllowForProducts(strip.row + i, norm);
      const Vec<T> x = shrink * hn::Set(d, norm);
      T* const sums = strip.sums + i * strip.stride;
      for (int j = 0; j < block_.columns; j += kLanes<T>) {
        const Vec<T> norms = hn::MulAdd(shrink, hn::Load(d, y_norms + j), x);
        const Vec<T> bound = hn::NegMulAdd(hn::Set(d, 2), hn::Load(d, sums + j), norms);
        hn::Store(hn::ZeroIfNegative(bound), d, sums + j);
      }
    }
    return true;
  }

  // Calls body(v, j) for each vector of the group that starts at `first`.
  template <class Body>
  HWY_INLINE void ForEachInGroup(int first, const Body& body) const {
    if (first + kGroup <= block_.columns) {
#pragma GCC unroll 4
      for (int v = 0; v < kGroupVectors; ++v) body(v, first + v * kLanes<T>);
    } else {
#pragma GCC unroll 4
      for (int v = 0; v < kGroupVectors; ++v) {
        if (first + v * kLanes<T> < block_.columns) body(v, first + v * kLanes<T>);
      }
    }
  }

  int64_t SelfColumn(int row) const { return exclude_self_ ? block_.i + row - block_.j : -1; }

  HWY_INLINE void HideNonCandidates(int row, T* sums) const {
    const Tag<T> d;
    const T last = hwy::BitCastScalar<T>(kLastKey<T>);
    if (const int rest = block_.columns % kLanes<T>; rest != 0) {
      T* const tail = sums + block_.columns - rest;
      hn::Store(hn::IfThenElse(hn::FirstN(d, rest), hn::Load(d, tail), hn::Set(d, last)), d, tail);
    }
    if (const int64_t self = SelfColumn(row); self >= 0 && self < block_.columns) sums[self] = last;
  }

  // False, with nothing offered, if the row's nearest candidate has a close rival.
  HWY_INLINE bool OfferLeader(int row, const T* sums) {
    const Tag<K> d;
    Leaders<K> leaders;
    Vec<K> places = hn::Iota(d, 0);
#pragma GCC unroll 4
    for (int j = 0, columns = block_.columns; j < columns; j += kLanes<T>) {
      leaders.Add(LoadKeys(sums + j), places);
      places += hn::Set(d, kLanes<T>);
    }
    const Vec<K> best = hn::MinOfLanes(d, leaders.first);
    const Vec<K> rivals = hn::IfThenElse(leaders.first == best, leaders.second, leaders.first);
    const auto j = static_cast<int64_t>(hn::GetLane(best) & Leaders<K>::kPlaceBits);
    const K key = KeyOf(sums[j]);
    rows_.Tighten(row, key);
    if (!hn::AllFalse(d, Leaders<K>::MayBeWithin(rivals, hn::Set(d, rows_.limits()[row]))))
      return false;
    rows_.OfferNearest(row, key, block_.j + j);
    return true;
  }

  HWY_NOINLINE void ScreenRow(int row, const T* sums) {
    const Tag<K> d;
    const int columns = block_.columns;
    const int64_t self = SelfColumn(row);
    const Vec<K> last = hn::Set(d, kLastKey<T>);
    Vec<K> minima[kGroupVectors] = {last, last, last, last};
    for (int first = 0; first < columns; first += kGroup) {
      ForEachInGroup(first,
                     [&](int v, int j) { minima[v] = hn::Min(minima[v], LoadKeys(sums + j)); });
    }
    const Vec<K> least = hn::Min(hn::Min(minima[0], minima[1]), hn::Min(minima[2], minima[3]));
    Vec<K> limit = hn::Set(d, rows_.limits()[row]);
    if (hn::AllFalse(d, least <= limit)) return;

    // The minima belong to different candidates, so their k-th smallest bounds that of all.
    if (rows_.k() == 1) {
      rows_.Tighten(row, hn::ReduceMin(d, least));
    } else {
      HWY_ALIGN K keys[kGroup];
      int64_t within = 0;
      for (int v = 0; v < kGroupVectors; ++v) {
        hn::Store(minima[v], d, keys + v * kLanes<T>);
        within += hn::CountTrue(d, minima[v] <= limit);
      }
      if (within > rows_.k()) rows_.Tighten(row, BoundOfSmallest(keys, kGroup, rows_.k()));
    }

    for (int first = 0; first < columns; first += kGroup) {
      limit = hn::Set(d, rows_.limits()[row]);
      uint64_t hits = 0;
      ForEachInGroup(first, [&](int v, int j) {
        hits |= BitsOf(d, LoadKeys(sums + j) <= limit) << (v * kLanes<T>);
      });
      for (; hits != 0; hits &= hits - 1) {
        const int j = first + std::countr_zero(hits);
        if (j < columns && j != self) rows_.Offer(row, KeyOf(sums[j]), block_.j + j);
      }
    }
  }

  void FollowColumns(const Strip<T> strip) {
    Leaders<K>* all = column_leaders_;
    const auto follow = [&](auto rows) {
      for (int j = 0, columns = block_.columns; j < columns; j += kLanes<T>, ++all) {
        Leaders<K> leaders = *all;
#pragma GCC unroll 6
        for (int i = 0; i < rows; ++i) {
          leaders.Add(LoadKeys(strip.sums + i * strip.stride + j),
                      hn::Set(Tag<K>(), strip.row + i));
        }
        *all = leaders;
      }
    };
    strip.rows == kStripRows ? follow(std::integral_constant<int, kStripRows>())
                             : follow(strip.rows);
  }

  void ScreenColumns(const Matrix& kept) {
    const Tag<K> d;
    const Rows<T> sums = {kept.As<T>(), kept.row_stride};
    for (int first = 0; first < block_.columns; first += kLanes<T>) {
      const Leaders<K>& leaders = column_leaders_[first / kLanes<T>];
      const int list = first_column_list_ + first;
      HWY_ALIGN K best[kLanes<T>];
      HWY_ALIGN K rivals[kLanes<T>];
      hn::Store(leaders.first, d, best);
      hn::Store(leaders.second, d, rivals);
      const auto hits =
          Leaders<K>::MayBeWithin(leaders.first, hn::LoadU(d, columns_->limits() + list));
      ForEachTrue(d, hn::And(hits, hn::FirstN(d, block_.columns - first)), [&](int lane) {
        const auto key_of = [&](int64_t row) { return KeyOf(sums[row][first + lane]); };
        const auto row = static_cast<int64_t>(best[lane] & Leaders<K>::kPlaceBits);
        columns_->Tighten(list + lane, key_of(row));
        const K limit = columns_->limits()[list + lane];
        if (rivals[lane] > (limit | Leaders<K>::kPlaceBits)) {
          return columns_->OfferNearest(list + lane, key_of(row), block_.i + row);
        }
        for (int i = 0; i < block_.rows; ++i) {
          if (key_of(i) <= limit) columns_->Offer(list + lane, key_of(i), block_.i + i);
        }
      });
    }
  }

  Shortlists<T>& rows_;
  Shortlists<T>* columns_;
  bool exclude_self_;
  Leaders<K>* column_leaders_;

  Block block_{};
  int first_column_list_ = 0;
  int64_t blocks_seen_ = 0;
  int rows_taken_ = 0;
  bool sound_columns_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

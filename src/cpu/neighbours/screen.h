// The epilogue of a search: it offers a block's sums to the shortlists.
#pragma once

#include "cpu/distance/tile_loop.h"
#include "cpu/neighbours/shortlists.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Screen final : public Epilogue<T> {
 public:
  // The lists of a set that does not search are null.
  Screen(Shortlists<T>* rows, Shortlists<T>* columns, bool exclude_self, const Tiling& tiling,
         Arena& arena)
      : rows_(rows),
        columns_(columns),
        k_((rows ? rows : columns)->k()),
        exclude_self_(exclude_self),
        keeps_sums_(tiling.keeps_sums),
        hits_(arena.Take<int64_t>(tiling.columns + kLanes<T> + kUnaskedLanes)),
        column_leaders_(arena.Take<Leaders<K>>(columns ? CeilDiv(tiling.columns, kLanes<T>) : 0)) {}

  // The block's rows are lists 0 on of `rows`, and its columns lists `first_column_list` on.
  void Run(TileLoop<T>& loop, const Block& block, int first_column_list) {
    blocks_seen_ = first_column_list == 0 ? 0 : blocks_seen_ + 1;
    block_ = block;
    first_column_list_ = first_column_list;
    rows_taken_ = 0;
    if constexpr (std::is_same_v<T, float>) {
      if (const IntegerForm* form = loop.Encode(block)) {
        if (rows_) rows_->limits().AllowForIntegers(0, block.rows, form->x_norms(), *form);
        if (columns_) {
          columns_->limits().AllowForIntegers(first_column_list, block.columns, form->y_norms(),
                                              *form);
        }
      }
    }
    if (columns_) {
      std::uninitialized_fill_n(column_leaders_, CeilDiv(block.columns, kLanes<T>), Leaders<K>());
    }
    loop.Run(block, *this);
    // An interrupted block has no sums to look at.
    if (columns_ && rows_taken_ == block.rows) OfferColumnLeaders(loop.sums());
  }

 private:
  using K = Key<T>;
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroup = kGroupVectors * kLanes<T>;

  static_assert(kWideBlockRowBytes / sizeof(T) <= Leaders<K>::kPlaces);
  static_assert(kMostBlockRows <= Leaders<K>::kPlaces);

  bool Take(const Strip<T>& strip) override {
    if (strip.product && !BoundProducts(strip)) return false;
    HideNonCandidates(strip);
    if (!rows_) {
      FollowLeaders<false, true>(strip);
    } else if (columns_) {
      FollowLeaders<true, true>(strip);
    } else if (k_ == 1 && blocks_seen_ < kBlocksWithHits) {
      FollowLeaders<true, false>(strip);
    } else if (blocks_seen_ == 0 && !exclude_self_ && rows_->HasRoomFor(block_.columns)) {
      for (int i = 0; i < strip.rows; ++i) {
        rows_->OfferFirst(strip.row + i, strip.sums + i * strip.stride, block_.j, block_.columns);
      }
    } else {
      for (int i = 0; i < strip.rows; ++i) ScreenRow(strip.row + i, strip.sums + i * strip.stride);
    }
    rows_taken_ += strip.rows;
    return true;
  }

  // Turns dot products into lower bounds of the sums. False if a norm is NaN or might overflow.
  bool BoundProducts(const Strip<T>& strip) {
    constexpr T kLargest = std::numeric_limits<T>::max() / 8;
    // Of 2 x.y, as a share of |x|^2 + |y|^2.
    constexpr T kError = (sizeof(T) == 4 ? 64 : 256) * std::numeric_limits<T>::epsilon();
    const Tag<T> d;
    const T* const y_norms = strip.product->y_norms();
    if (strip.row == 0) {
      sound_columns_ =
          std::all_of(y_norms, y_norms + block_.columns, [](T norm) { return norm < kLargest; });
      for (int j = 0; columns_ && sound_columns_ && j < block_.columns; ++j) {
        columns_->limits().AllowForProducts(first_column_list_ + j, y_norms[j], kError);
      }
    }
    if (!sound_columns_) return false;
    const Vec<T> shrink = hn::Set(d, 1 - kError);
    for (int i = 0; i < strip.rows; ++i) {
      const T norm = strip.product->x_norm(strip.row + i);
      if (!(norm < kLargest)) return false;
      if (rows_) rows_->limits().AllowForProducts(strip.row + i, norm, kError);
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

  // The column that is a row's own point, or -1.
  int SelfColumn(int row) const {
    const int64_t column = block_.i + row - block_.j;
    return exclude_self_ && column >= 0 && column < block_.columns ? static_cast<int>(column) : -1;
  }

  HWY_INLINE void HideNonCandidates(const Strip<T>& strip) const {
    const Tag<T> d;
    const T last = hwy::BitCastScalar<T>(kLastKey<T>);
    const int rest = block_.columns % kLanes<T>;
    for (int i = 0; rest != 0 && i < strip.rows; ++i) {
      T* const tail = strip.sums + i * strip.stride + block_.columns - rest;
      hn::Store(hn::IfThenElse(hn::FirstN(d, rest), hn::Load(d, tail), hn::Set(d, last)), d, tail);
    }
    for (int i = 0; exclude_self_ && i < strip.rows; ++i) {
      const int self = SelfColumn(strip.row + i);
      if (self >= 0) strip.sums[i * strip.stride + self] = last;
    }
    for (int i = strip.rows; k_ == 1 && i < kStripRows; ++i) {
      std::fill_n(strip.sums + i * strip.stride, RoundUp(block_.columns, kLanes<T>), last);
    }
  }

  template <bool kOfRows, bool kOfColumns>
  HWY_INLINE void FollowLeaders(const Strip<T> strip) {
    const Tag<K> d;
    Leaders<K> rows[kStripRows];
    Leaders<K>* column = column_leaders_;
    Vec<K> places = hn::Iota(d, 0);
    for (int64_t j = 0, columns = block_.columns; j < columns; j += kLanes<T>) {
      Leaders<K> leaders;
      if constexpr (kOfColumns) leaders = *column;
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i) {
        const Vec<K> keys = LoadKeys(strip.sums + i * strip.stride + j);
        if constexpr (kOfRows) rows[i].Add(keys, places);
        if constexpr (kOfColumns) leaders.Add(keys, hn::Set(d, strip.row + i));
      }
      if constexpr (kOfColumns) *column++ = leaders;
      places += hn::Set(d, kLanes<T>);
    }
#pragma GCC unroll 3
    for (int first = 0; first < (kOfRows ? kStripRows : 0); first += kLanes<T>) {
      if (first >= strip.rows) break;
      const Leaders<K> leaders = ReduceEach<T>(
          [&](int i) { return first + i < kStripRows ? rows[first + i] : Leaders<K>(); },
          Leaders<K>::Merge);
      ForEachBit(rows_->OfferLeaders(strip.row + first, strip.rows - first, leaders, block_.j),
                 [&](int i) {
                   ScreenRow(strip.row + first + i, strip.sums + (first + i) * strip.stride);
                 });
    }
  }

  void OfferColumnLeaders(const Matrix& kept) {
    const Rows<T> sums = {kept.As<T>(), kept.row_stride};
    for (int first = 0; first < block_.columns; first += kLanes<T>) {
      const int list = first_column_list_ + first;
      const Leaders<K>& leaders = column_leaders_[first / kLanes<T>];
      ForEachBit(columns_->OfferLeaders(list, block_.columns - first, leaders, block_.i),
                 [&](int lane) {
                   for (int i = 0; i < block_.rows; ++i) {
                     const K key = keeps_sums_ ? KeyOf(sums[i][first + lane]) : 0;
                     if (key <= columns_->limits()[list + lane])
                       columns_->Offer(list + lane, key, block_.i + i);
                   }
                 });
    }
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

  // Looks at each sum once, at one instruction a vector, and again only if some are within the
  // limit.
  HWY_NOINLINE void ScreenRow(int row, const T* sums) {
    const Tag<K> d;
    Limits<T>& limits = rows_->limits();
    const int columns = block_.columns;
    const int64_t k = k_;
    const Vec<K> last = hn::Set(d, kLastKey<T>);
    Vec<K> minima[kGroupVectors] = {last, last, last, last};
    for (int first = 0; first < columns; first += kGroup) {
      ForEachInGroup(first,
                     [&](int v, int j) { minima[v] = hn::Min(minima[v], LoadKeys(sums + j)); });
    }
    const Vec<K> least = hn::Min(hn::Min(minima[0], minima[1]), hn::Min(minima[2], minima[3]));
    Vec<K> limit = hn::Set(d, limits[row]);
    if (hn::AllFalse(d, least <= limit)) return;

    HWY_ALIGN K keys[kGroup];
    int64_t within = 0;
    for (int v = 0; v < kGroupVectors; ++v) {
      hn::Store(minima[v], d, keys + v * kLanes<T>);
      within += hn::CountTrue(d, minima[v] <= limit);
    }
    if (k == 1) {
      limits.Tighten(row, hn::ReduceMin(d, least));
    } else if (3 * k <= 2 * kGroup) {
      // The minima belong to different candidates, so their k-th smallest bounds that of all.
      if (within > k + k / 2) limits.Tighten(row, BoundOfSmallest<T>(keys, kGroup, k));
    } else if (within == kGroup && columns > 2 * k) {
      limits.Tighten(row, BoundOfSmallest<T>(reinterpret_cast<const K*>(sums), columns, k));
    }

    limit = hn::Set(d, limits[row]);
    int64_t* const hits = hits_;
    int count = 0;
    for (int first = 0; first < columns; first += kGroup) {
      uint64_t bits = 0;
      ForEachInGroup(first, [&](int v, int j) {
        bits |= BitsOf(d, LoadKeys(sums + j) <= limit) << (v * kLanes<T>);
      });
      count += ListBits(bits, first, hits + count);
    }
    // With no limit yet, the hidden columns are among them.
    if (limits[row] == kLastKey<T>)
      count = std::remove(hits, hits + columns, SelfColumn(row)) - hits;
    rows_->Offer(row, sums, block_.j, std::span(hits, count));
  }

  Shortlists<T>* rows_;
  Shortlists<T>* columns_;
  int64_t k_;
  bool exclude_self_;
  bool keeps_sums_;
  int64_t* hits_;
  Leaders<K>* column_leaders_;

  Block block_{};
  int first_column_list_ = 0;
  int64_t blocks_seen_ = 0;
  int rows_taken_ = 0;
  bool sound_columns_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

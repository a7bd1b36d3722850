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
        minima_stride_(RoundUp(tiling.columns, kLanes<T>)),
        strip_minima_(
            arena.Take<K>(columns ? CeilDiv(tiling.rows, kStripRows) * minima_stride_ : 0)) {}

  // The block's rows are lists 0 on of `rows`, and its columns lists `first_column_list` on.
  void Run(TileLoop<T>& loop, const Block& block, int first_column_list) {
    block_ = block;
    first_column_list_ = first_column_list;
    rows_taken_ = 0;
    loop.Run(block, *this);
    // An interrupted block has no sums to look at.
    if (columns_ && rows_taken_ == block.rows) ScreenColumns(loop.sums());
  }

 private:
  using K = Key<T>;
  static constexpr int kGroupVectors = 4;
  static constexpr int kGroup = kGroupVectors * kLanes<T>;

  bool Take(const Strip<T>& strip) override {
    if (strip.product && !BoundProducts(strip)) return false;
    for (int i = 0; i < strip.rows; ++i) {
      ScreenRow(strip.row + i, strip.sums + i * strip.stride);
    }
    if (columns_) KeepColumnMinima(strip);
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

  HWY_INLINE void ScreenRow(int row, T* sums) {
    const Tag<K> d;
    const int columns = block_.columns;
    const Vec<K> last = hn::Set(d, kLastKey<T>);
    if (columns % kLanes<T> != 0) {
      T* const tail = sums + columns / kLanes<T> * kLanes<T>;
      const Vec<K> padded =
          hn::IfThenElse(hn::FirstN(d, columns % kLanes<T>), LoadKeys(tail), last);
      hn::Store(hn::BitCast(Tag<T>(), padded), Tag<T>(), tail);
    }
    const int64_t self = exclude_self_ ? block_.i + row - block_.j : -1;
    if (self >= 0 && self < columns) sums[self] = hwy::BitCastScalar<T>(kLastKey<T>);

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

  void KeepColumnMinima(const Strip<T>& strip) {
    K* const minima = strip_minima_ + strip.row / kStripRows * minima_stride_;
    const T* rows[kStripRows];
    for (int i = 0; i < kStripRows; ++i)
      rows[i] = strip.sums + std::min(i, strip.rows - 1) * strip.stride;
    for (int j = 0, columns = block_.columns; j < columns; j += kLanes<T>) {
      Vec<K> least = LoadKeys(rows[0] + j);
      for (int i = 1; i < kStripRows; ++i) least = hn::Min(least, LoadKeys(rows[i] + j));
      hn::Store(least, Tag<K>(), minima + j);
    }
  }

  void ScreenColumns(const Matrix& kept) {
    const Tag<K> d;
    const Rows<T> sums = {kept.As<T>(), kept.row_stride};
    const int strips = static_cast<int>(CeilDiv(block_.rows, kStripRows));
    for (int j = 0; j < block_.columns; j += kLanes<T>) {
      const int list = first_column_list_ + j;
      const auto minima = [&](int strip) {
        return hn::Load(d, strip_minima_ + strip * minima_stride_ + j);
      };
      Vec<K> least = minima(0);
      for (int strip = 1; strip < strips; ++strip) least = hn::Min(least, minima(strip));
      const auto open = hn::And(least <= hn::LoadU(d, columns_->limits() + list),
                                hn::FirstN(d, block_.columns - j));
      if (hn::AllFalse(d, open)) continue;
      HWY_ALIGN K keys[kLanes<T>];
      hn::Store(least, d, keys);
      ForEachTrue(d, open, [&](int lane) { columns_->Tighten(list + lane, keys[lane]); });

      const Vec<K> limits = hn::LoadU(d, columns_->limits() + list);
      uint64_t hit_strips = 0;
      for (int strip = 0; strip < strips; ++strip) {
        hit_strips |= uint64_t{!hn::AllFalse(d, hn::And(minima(strip) <= limits, open))} << strip;
      }
      for (; hit_strips != 0; hit_strips &= hit_strips - 1) {
        const int first = std::countr_zero(hit_strips) * kStripRows;
        // Three rows at a time fit the bits.
        for (int row = first; row < std::min(first + kStripRows, block_.rows); row += 3) {
          uint64_t hits = 0;
          for (int i = 0; i < std::min(3, block_.rows - row); ++i) {
            hits |= BitsOf(d, hn::And(LoadKeys(sums[row + i] + j) <= limits, open))
                    << (i * kLanes<T>);
          }
          for (; hits != 0; hits &= hits - 1) {
            const int i = row + std::countr_zero(hits) / kLanes<T>;
            const int lane = std::countr_zero(hits) % kLanes<T>;
            columns_->Offer(list + lane, KeyOf(sums[i][j + lane]), block_.i + i);
          }
        }
      }
    }
  }

  Shortlists<T>& rows_;
  Shortlists<T>* columns_;
  bool exclude_self_;
  int64_t minima_stride_;
  K* strip_minima_;

  Block block_{};
  int first_column_list_ = 0;
  int rows_taken_ = 0;
  bool sound_columns_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// A set of the rows of one side of a block, with a bit for each.
#pragma once

#include <array>

#include "cpu/search/candidates.h"
#include "cpu/search/select.h"

namespace calipers::cpu::CALIPERS_ISA {

class RowSet {
 public:
  static constexpr int kMostRows = 1024;
  static_assert(kWideBlockRowBytes / sizeof(float) <= kMostRows && kMostBlockRows <= kMostRows);

  // Takes the first rows.
  explicit RowSet(int rows = 0) { Fill(rows); }

  // Takes the rows of a piece of y that the mask leaves.
  RowSet(const Candidates& candidates, const Piece& y) {
    Fill(y.rows);
    if (!candidates.mask) return;
    const Tag<uint8_t> d;
    for (int j = 0; j < y.rows; j += kLanes<uint8_t>) {
      const int count = std::min(y.rows - j, kLanes<uint8_t>);
      if (candidates.mask_stride == 1) {
        const auto masked = hn::LoadN(d, candidates.mask + y.row + j, count) == hn::Zero(d);
        words_[j / kStretchRows] &= ~(BitsOf(d, masked) << j % kStretchRows);
      } else {
        for (int row = j; row < j + count; ++row) {
          if (candidates.IsMasked(y.row + row)) Remove(row);
        }
      }
    }
  }

  // This is the number of rows that it could hold.
  int rows() const { return rows_; }

  int Size() const {
    int size = 0;
    for (int word = 0; word * kStretchRows < rows_; ++word) size += std::popcount(words_[word]);
    return size;
  }

  bool Has(int row) const { return (words_[row / kStretchRows] >> row % kStretchRows & 1) != 0; }

  // In these two the row may lie outside.
  void Remove(int64_t row) {
    if (row >= 0 && row < rows_) words_[row / kStretchRows] &= ~(uint64_t{1} << row % kStretchRows);
  }

  RowSet Without(int64_t row) const {
    RowSet rest = *this;
    rest.Remove(row);
    return rest;
  }

  // Lists in order those of its rows in some stretches whose keys are under the cutoff, and counts
  // them. It may overwrite kOverrunPadding more entries.
  template <class T>
  HWY_INLINE int ListUnder(Stretches stretches, const T* keys, Key<T> cutoff, int64_t* list) const {
    const Tag<Key<T>> d;
    const Vec<Key<T>> bound = hn::Set(d, cutoff);
    const int rows = rows_;
    int count = 0;
    ForEachBit(stretches, [&](int stretch) {
      const int first = stretch * kStretchRows;
      uint64_t bits = 0;
      const auto look = [&](int j) { bits |= BitsOf(d, LoadKeys(keys + first + j) < bound) << j; };
      if (first + kStretchRows <= rows) {
#pragma GCC unroll 16
        for (int j = 0; j < kStretchRows; j += kLanes<T>) look(j);
      } else {
        for (int j = 0; first + j < rows; j += kLanes<T>) look(j);
      }
      count += ListBits(bits & words_[stretch], first, list + count);
    });
    return count;
  }

  // Gives the other rows the last key, up to a whole vector.
  template <class T>
  HWY_INLINE void HideOthers(T* keys) const {
    const Tag<T> d;
    const Vec<T> last = hn::BitCast(d, hn::Set(Tag<Key<T>>(), kLastKey<T>));
    for (int first = 0, word = 0; first < rows_; first += kStretchRows, ++word) {
      if (words_[word] == ~uint64_t{0}) continue;
      for (int j = 0; j < kStretchRows && first + j < rows_; j += kLanes<T>) {
        const uint64_t bits = words_[word] >> j;
        const auto kept = hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&bits));
        hn::Store(hn::IfThenElse(kept, hn::Load(d, keys + first + j), last), d, keys + first + j);
      }
    }
  }

 private:
  void Fill(int rows) {
    rows_ = rows;
    words_.fill(~uint64_t{0});
    if (rows % kStretchRows != 0)
      words_[rows / kStretchRows] >>= kStretchRows - rows % kStretchRows;
  }

  std::array<uint64_t, kMostRows / kStretchRows> words_;  // There is one for each stretch.
  int rows_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

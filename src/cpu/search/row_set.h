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
        words_[j / kWordRows] &= ~(BitsOf(d, masked) << j % kWordRows);
      } else {
        for (int row = j; row < j + count; ++row) {
          if (candidates.IsMasked(y.row + row)) Remove(row);
        }
      }
    }
  }

  // Takes those of `among` whose keys are under the cutoff. Whole vectors of keys may be read.
  template <class T>
  HWY_INLINE RowSet(const RowSet& among, const T* keys, Key<T> cutoff) : rows_(among.rows_) {
    const Tag<Key<T>> d;
    const Vec<Key<T>> bound = hn::Set(d, cutoff);
    const int rows = rows_;
    for (int first = 0, word = 0; first < rows; first += kWordRows, ++word) {
      uint64_t bits = 0;
      if (first + kWordRows <= rows) {
#pragma GCC unroll 16
        for (int j = 0; j < kWordRows; j += kLanes<T>)
          bits |= BitsOf(d, LoadKeys(keys + first + j) < bound) << j;
      } else {
        for (int j = 0; first + j < rows; j += kLanes<T>)
          bits |= BitsOf(d, LoadKeys(keys + first + j) < bound) << j;
      }
      words_[word] = bits &= among.words_[word];
      used_ |= static_cast<uint32_t>(bits != 0) << word;
    }
  }

  // This is the number of rows that it could hold.
  int rows() const { return rows_; }

  int Size() const {
    int size = 0;
    for (int word = 0; word * kWordRows < rows_; ++word) size += std::popcount(words_[word]);
    return size;
  }

  bool Has(int row) const { return (words_[row / kWordRows] >> row % kWordRows & 1) != 0; }

  // The row may lie outside.
  void Remove(int64_t row) {
    if (row >= 0 && row < rows_) words_[row / kWordRows] &= ~(uint64_t{1} << row % kWordRows);
  }

  // Lists the rows in order, and counts them. It may overwrite kOverrunPadding more entries.
  HWY_INLINE int List(int64_t* list) const {
    int count = 0;
    ForEachBit(used_,
               [&](int word) { count += ListBits(words_[word], word * kWordRows, list + count); });
    return count;
  }

  // Gives the other rows the last key, up to a whole vector.
  template <class T>
  HWY_INLINE void HideOthers(T* keys) const {
    const Tag<T> d;
    const Vec<T> last = hn::BitCast(d, hn::Set(Tag<Key<T>>(), kLastKey<T>));
    for (int first = 0, word = 0; first < rows_; first += kWordRows, ++word) {
      if (words_[word] == ~uint64_t{0}) continue;
      for (int j = 0; j < kWordRows && first + j < rows_; j += kLanes<T>) {
        const uint64_t bits = words_[word] >> j;
        const auto kept = hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(&bits));
        hn::Store(hn::IfThenElse(kept, hn::Load(d, keys + first + j), last), d, keys + first + j);
      }
    }
  }

 private:
  static constexpr int kWordRows = 64;

  void Fill(int rows) {
    rows_ = rows;
    words_.fill(~uint64_t{0});
    if (rows % kWordRows != 0) words_[rows / kWordRows] >>= kWordRows - rows % kWordRows;
    used_ = (uint32_t{1} << CeilDiv(rows, kWordRows)) - 1;
  }

  std::array<uint64_t, kMostRows / kWordRows> words_;  // Only those that hold rows are set.
  int rows_ = 0;
  uint32_t used_ = 0;  // It has a bit for each word that may not be 0.
};

// Whether any of a row's keys is under the cutoff, at one instruction a vector. The padding of the
// last vector counts too.
template <class T>
HWY_INLINE bool AnyKeyUnder(const T* keys, int count, Key<T> cutoff) {
  const Tag<Key<T>> d;
  constexpr int kStep = kLanes<T>;
  Vec<Key<T>> least = hn::Set(d, kLastKey<T>), other = least;
  int j = 0;
  for (; j + 4 * kStep <= count; j += 4 * kStep) {
    least = hn::Min(least, hn::Min(LoadKeys(keys + j), LoadKeys(keys + j + kStep)));
    other = hn::Min(other, hn::Min(LoadKeys(keys + j + 2 * kStep), LoadKeys(keys + j + 3 * kStep)));
  }
  for (; j < count; j += kStep) least = hn::Min(least, LoadKeys(keys + j));
  return !hn::AllFalse(d, hn::Min(least, other) < hn::Set(d, cutoff));
}

}  // namespace calipers::cpu::CALIPERS_ISA

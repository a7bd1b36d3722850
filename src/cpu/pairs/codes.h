// Rounds rows to 8 bits a column. A row, less the centre, is about its step times its codes, and
// what rounding took from it is kept as a length, so that estimates from codes have a bound.
//
// For products each row has a step of its own. Gaps between codes need one step for all rows, and a
// value past the last code is first moved to it, which widens no gap.
#pragma once

#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

inline bool AllowsCodes(const Pairs& pairs) {
  return (pairs.traits.sums_squares || pairs.traits.sums_products || pairs.traits.sums_gaps) &&
         pairs.depth > 0 && pairs.depth <= kMaxIntegerDepth;
}

// Codes count from the centre, which is padded with zeros to a whole vector. If all rows have one
// step, the last code lies `reach` from it.
template <class T>
struct CodeOrigin {
  const T* centre;
  T reach;
};

// What is known of each of some coded rows. A row that has no codes has a step and an error of 0,
// and a size that puts all of its pairs either first or last.
struct RowFacts {
  RowFacts From(int64_t row) const { return {steps + row, errors + row, sizes + row}; }

  float* steps;
  float* errors;  // The coded row lies no farther than this from the true one.
  // This is the coded row's squared length, or for the inner product its length. For gaps it is
  // minus the sum of what rounding took, and the error is 0.
  float* sizes;
};

// Rows of y are coded in groups, which are the same for every instruction set. A word is four codes
// of one row, each raised by 128. A group has the first word of each row, then the second and so
// on, and then its RowFacts. Words are typed as floats, which is what CopyBlock moves. Gaps are
// summed eight at a time, so for them each two words of a row lie side by side.
struct CodeLayout {
  static constexpr int kGroupRows = 16;
  static constexpr int kFacts = 3;
  static constexpr int kRaise = 128;

  explicit CodeLayout(const Pairs& pairs)
      : words(static_cast<int>(RoundUp(pairs.depth, pairs.traits.sums_gaps ? 8 : 4) / 4)) {}

  int64_t SizeOfRows(int64_t rows) const {
    return RoundUp(rows, kCodedPanelRows) * (words + kFacts);
  }
  int64_t PlaceOf(int64_t row) const {
    return (row & -kGroupRows) * (words + kFacts) + (row & (kGroupRows - 1));
  }
  int64_t PlaceOfTwoWords(int64_t row) const { return PlaceOf(row) + (row & (kGroupRows - 1)); }
  // They reach from the row at this place to the end of its group.
  RowFacts FactsAt(float* place) const {
    float* const steps = place + words * kGroupRows;
    return {steps, steps + kGroupRows, steps + 2 * kGroupRows};
  }

  int words;  // A row has so many.
};

// A whole coded y, in memory that need not be aligned to vectors: the reach, the centre, and then
// the groups.
class CodedSet {
 public:
  static int64_t BytesFor(const Pairs& pairs) {
    return OriginBytes(pairs) +
           CheckedProduct(CodeLayout(pairs).SizeOfRows(pairs.y.rows), sizeof(float));
  }

  CodedSet(std::byte* memory, const Pairs& pairs)
      : memory_(memory), origin_bytes_(OriginBytes(pairs)), layout_(pairs) {}

  template <class T>
  CodeOrigin<T> origin() const {
    return {reinterpret_cast<T*>(memory_ + kCacheLine), *reinterpret_cast<T*>(memory_)};
  }
  template <class T>
  void SetOrigin(const CodeOrigin<T>& origin, int64_t depth) const {
    std::fill_n(memory_, origin_bytes_, std::byte{0});
    *reinterpret_cast<T*>(memory_) = origin.reach;
    std::copy_n(origin.centre, depth, reinterpret_cast<T*>(memory_ + kCacheLine));
  }
  float* groups(int64_t row = 0) const {
    return reinterpret_cast<float*>(memory_ + origin_bytes_) + layout_.PlaceOf(row);
  }

 private:
  static int64_t OriginBytes(const Pairs& pairs) {
    return kCacheLine + RoundUp(pairs.depth * SizeOf(AccumulatorOf(pairs.dtype)), kCacheLine);
  }

  std::byte* memory_;
  int64_t origin_bytes_;
  CodeLayout layout_;
};

template <class T>
class Coder {
 public:
  Coder(const Pairs& pairs, Arena& arena);

  // Rows of x lie so many words apart.
  int64_t stride() const { return stride_; }

  // Gives rows of x signed codes, and the sum of each row's. The facts are written in whole
  // vectors. Two codes that share half a word add up to at most 128 if the products are to pass
  // through 16 bits. For gaps, codes are raised like those of y, and have no sums.
  void CodeRows(const Matrix& points, int rows, const CodeOrigin<T>& origin, float* codes,
                const RowFacts& facts, int32_t* sums) const;

  // Writes rows of y as groups, up to a multiple of kCodedPanelRows.
  void CodeGroups(const Matrix& points, int rows, const CodeOrigin<T>& origin, float* groups) const;

  // AVX2 adds two products of bytes in 16 bits, and saturates.
  static constexpr bool kAddsIn16Bits =
      HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3&& HWY_TARGET <= HWY_SSSE3;

 private:
  // Takes at most a vector of floats' worth of rows.
  template <bool kOfX>
  void CodeSome(const Matrix& points, int rows, const T* centre, float* codes,
                const RowFacts& facts, int32_t* sums) const;
  void CodeSomeForGaps(const Matrix& points, int rows, const CodeOrigin<T>& origin, float* codes,
                       const RowFacts& facts) const;
  float SizeWithoutCodes(const Matrix& row) const;

  int64_t depth_;
  int64_t stride_;
  CodeLayout layout_;
  bool of_products_, of_gaps_;
  Packer<T> packer_;
  T* fetched_;
  float* ungrouped_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

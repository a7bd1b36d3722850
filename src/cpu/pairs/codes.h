// Rounds rows to 8 bits a column. A row, less the centre, is about its step times its codes, and
// what rounding took from it is kept as a length, so that estimates from codes have a bound.
#pragma once

#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

inline bool AllowsCodes(const Pairs& pairs) {
  return (pairs.traits.sums_squares || pairs.traits.sums_products) && pairs.depth > 0 &&
         pairs.depth <= kMaxIntegerDepth;
}

// What is known of each of some coded rows. A row that has no codes has a step and an error of 0,
// and a size that puts all of its pairs either first or last.
struct RowFacts {
  RowFacts From(int64_t row) const { return {steps + row, errors + row, sizes + row}; }

  float* steps;
  float* errors;  // The coded row lies no farther than this from the true one.
  float* sizes;   // This is the coded row's squared length, or for the inner product its length.
};

// Rows of y are coded in groups, which are the same for every instruction set. A word is four codes
// of one row, each raised by 128. A group has the first word of each row, then the second and so
// on, and then its RowFacts. Words are typed as floats, which is what CopyBlock moves.
struct CodeLayout {
  static constexpr int kGroupRows = 16;
  static constexpr int kFacts = 3;
  static constexpr int kRaise = 128;

  explicit CodeLayout(int64_t depth = 0) : words(static_cast<int>(CeilDiv(depth, 4))) {}

  int64_t SizeOfRows(int64_t rows) const {
    return RoundUp(rows, kCodedPanelRows) * (words + kFacts);
  }
  int64_t PlaceOf(int64_t row) const {
    return (row & -kGroupRows) * (words + kFacts) + (row & (kGroupRows - 1));
  }
  // They reach from the row at this place to the end of its group.
  RowFacts FactsAt(float* place) const {
    float* const steps = place + words * kGroupRows;
    return {steps, steps + kGroupRows, steps + 2 * kGroupRows};
  }

  int words;  // A row has so many.
};

// A whole coded y, in memory that need not be aligned to vectors: the centre, and then the groups.
class CodedSet {
 public:
  static int64_t BytesFor(const Pairs& pairs) {
    return CentreBytes(pairs) +
           CheckedProduct(CodeLayout(pairs.depth).SizeOfRows(pairs.y.rows), sizeof(float));
  }

  CodedSet() = default;
  CodedSet(std::byte* memory, const Pairs& pairs)
      : memory_(memory), centre_bytes_(CentreBytes(pairs)), layout_(pairs.depth) {}

  template <class T>
  T* centre() const {
    return reinterpret_cast<T*>(memory_);
  }
  float* groups(int64_t row = 0) const {
    return reinterpret_cast<float*>(memory_ + centre_bytes_) + layout_.PlaceOf(row);
  }

 private:
  static int64_t CentreBytes(const Pairs& pairs) {
    return RoundUp(pairs.depth * SizeOf(AccumulatorOf(pairs.dtype)), kCacheLine);
  }

  std::byte* memory_ = nullptr;
  int64_t centre_bytes_ = 0;
  CodeLayout layout_;
};

// A centre is padded with zeros to a whole vector.
template <class T>
class Coder {
 public:
  Coder(const Pairs& pairs, Arena& arena);

  // Rows of x lie so many words apart.
  int64_t stride() const { return stride_; }

  // Gives rows of x signed codes, and the sum of each row's. The facts are written in whole
  // vectors. Two codes that share half a word add up to at most 128 if the products are to pass
  // through 16 bits.
  void CodeRows(const Matrix& points, int rows, const T* centre, float* codes,
                const RowFacts& facts, int32_t* sums) const;

  // Writes rows of y as groups, up to a multiple of kCodedPanelRows.
  void CodeGroups(const Matrix& points, int rows, const T* centre, float* groups) const;

  // AVX2 adds two products of bytes in 16 bits, and saturates.
  static constexpr bool kAddsIn16Bits =
      HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3&& HWY_TARGET <= HWY_SSSE3;

 private:
  // Takes at most a vector of floats' worth of rows.
  template <bool kOfX>
  void CodeSome(const Matrix& points, int rows, const T* centre, float* codes,
                const RowFacts& facts, int32_t* sums) const;
  float SizeWithoutCodes(const Matrix& row) const;

  int64_t depth_;
  int64_t stride_;
  bool of_products_;
  Packer<T> packer_;
  T* fetched_;
  float* ungrouped_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Bounds on squared distances, inner products or sums of gaps from 8-bit codes.
//
// Coding moves two rows by at most their errors a and b. Their coded distance E is then at most
// D + a + b, so that for any share s in (0, 1)
//
//   D^2 >= (1 - s) E^2 - 2 (a^2 + b^2) / s.
//
// This needs no root, and is as sharp as the triangle inequality where s = (a + b) / D. Any s is
// right, and so it can follow the distances of the neighbours that have been found.
//
// An inner product exceeds that of the coded rows by at most |x| b + a |coded y|. A sum of gaps
// falls short of that of the coded rows by at most the sums of what rounding took from both.
#pragma once

#include <optional>

#include "cpu/pairs/centre.h"
#include "cpu/pairs/codes.h"
#include "cpu/pairs/keys.h"

namespace calipers::cpu::CALIPERS_ISA {

// Whether this processor has the form at all, and whether it multiplies codes faster than floats.
bool IntegersRun();
bool IntegersBeatFloats();

template <class T>
class IntegerForm {
 public:
  // If it `reads_codes`, SetPoints is always given those of y.
  IntegerForm(const Pairs& pairs, const Tiling& tiling, bool reads_codes, Arena& arena);

  // `coded_y` is null, or the memory of a CodedSet.
  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n, std::byte* coded_y);

  void StartBlock(const Block& block);

  // Writes the keys of a strip of the block, up to a multiple of kCodedPanelRows. `cutoffs` is
  // null, or has one for each row of the block.
  EstimatedStrip<T> Estimate(const Strip<T>& strip, const Key<T>* cutoffs) const;

  // Sharpens later bounds near the cutoffs of the block's rows.
  void AimAt(const Key<T>* cutoffs);

 private:
  const Pairs& pairs_;
  CodeLayout layout_;
  Coder<T> coder_;
  std::optional<Centre<T>> own_centre_;
  float* x_codes_;
  RowFacts x_facts_;
  int32_t* x_sums_;
  float* own_groups_;

  Matrix x_, y_;
  CodeOrigin<T> origin_{};
  std::optional<CodedSet> coded_y_;
  Block block_{};  // Its rows are the ones that are coded.
  float* groups_ = nullptr;
  float share_ = kUsualCodingError;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// The point that both sets are centred on before their rows are multiplied, and a look at how close
// their pairs are beside the norms that remain.
#pragma once

#include <array>

#include "core/workspace.h"
#include "cpu/distance/blocks.h"
#include "cpu/distance/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// Whether a formula's sum is a squared Euclidean distance.
inline bool SumsSquares(Formula formula) {
  return formula == Formula::kEuclidean || formula == Formula::kSquaredEuclidean ||
         formula == Formula::kCosine;
}

template <class T>
class Centre {
 public:
  Centre(Arena& arena, const Pairs& pairs);

  // Takes the per-column median of a sample of y: unlike the mean, it ignores outliers and keeps
  // whole numbers whole.
  void Choose(const Matrix& x, int64_t m, const Matrix& y, int64_t n);

  // Whether enough sampled pairs have D^2 > share (|x|^2 + |y|^2) + least for the others to be
  // measured singly.
  bool Separates(T share, T least) const;

  // Aligned, and padded with zeros to a whole vector.
  const T* values() const { return values_; }

 private:
  int64_t depth_;
  bool normalises_;
  T* values_;
  T* samples_;
  std::array<T, kCentreSamples> squares_{};
  std::array<T, kCentreSamples> norms_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

// The point that both sets are centred on before their rows are multiplied, and a look at how close
// their pairs are beside the norms that remain.
#pragma once

#include <array>

#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Centre {
 public:
  Centre(const Pairs& pairs, Arena& arena);

  // Takes the per-column median of a sample of y: unlike the mean, it ignores outliers and keeps
  // whole numbers whole. A metric that moving both sets would change keeps the origin.
  void Choose(const Matrix& x, int64_t m, const Matrix& y, int64_t n);

  // Whether enough sampled pairs have D^2 > share (|x|^2 + |y|^2) + least for the others to be
  // measured singly.
  bool Separates(T share, T least) const;

  // Most rows of y lie within this of the centre in every column.
  T Reach() const;

  // They are aligned, and padded with zeros to a whole vector.
  const T* values() const { return values_; }

 private:
  int64_t depth_;
  bool moves_;
  Packer<T> packer_;
  T* values_;
  T* samples_;
  std::array<T, kCentreSamples> squares_{};
  std::array<T, kCentreSamples> norms_{};
  std::array<T, kCentreSamples> reaches_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Rows as directions, which is what cosine compares.
#pragma once

#include "core/workspace.h"
#include "cpu/distance/pair_sums.h"
#include "math/cosine.h"

namespace calipers::cpu::CALIPERS_ISA {

using math::UnitPart;
using math::UnitScale;

template <class T>
UnitScale<T> UnitScaleOf(const Matrix& row, int64_t depth);

// Maybe in place.
template <class T>
HWY_INLINE void Normalise(const T* values, int64_t depth, UnitScale<T> scale, T* unit,
                          UnitPart part = UnitPart::kRounded) {
  const Tag<T> d;
  ForEachVector<T>(depth, [&](int64_t k, auto count) {
    StoreUpTo(math::ToUnit(LoadUpTo(d, values + k, count), scale, part), d, unit + k, count);
  });
}

// The scales of a block's rows.
template <class T>
class UnitScales {
 public:
  UnitScales(Arena& arena, int rows)
      : powers_(arena.Take<T>(RoundUp(rows, kPanelWidth<T>))),
        factors_(arena.Take<T>(RoundUp(rows, kPanelWidth<T>))) {}

  void Measure(const Matrix& points, int rows, int64_t depth);
  void NormalisePanels(T* panels, int rows, int depth) const;

  UnitScale<T> operator[](int row) const { return {powers_[row], factors_[row]}; }

 private:
  T* powers_;
  T* factors_;
};

template <class T>
double CosineDistance(const RowPair<T>& pair);

// Turns the gradient of a unit row into that of the row itself, in place.
template <class T>
void ProjectGradient(const Matrix& row, int64_t depth, T* gradient);

}  // namespace calipers::cpu::CALIPERS_ISA

// The packing step: it brings a side's rows into the form that a metric's steps see. For most that
// is only a change of dtype and layout. For cosine the rows also get length 1, and this file is all
// that the loops need to know of that.
#pragma once

#include "core/workspace.h"
#include "cpu/pairs/strided_matrix.h"
#include "math/ranges.h"

namespace calipers::cpu::CALIPERS_ISA {

using math::UnitPart;

// Whether packed rows have the caller's values. If not, a route that packs nothing cannot sum them.
inline bool PacksAsGiven(const Pairs& pairs) { return !pairs.traits.normalises; }

// The least D^2 that leaves the product form room for the roundings of packing.
inline double LeastPackedProduct(const Pairs& pairs) { return PacksAsGiven(pairs) ? 0 : 0.25; }

// Each row that is being packed has a slot here, for what is known of the whole row.
template <class T>
class Packer {
 public:
  Packer(const Pairs& pairs, int slots, Arena& arena)
      : depth_(pairs.depth),
        normalises_(pairs.traits.normalises),
        powers_(arena.Take<T>(normalises_ ? RoundUp(slots, kPanelWidth<T>) : 0)),
        factors_(arena.Take<T>(normalises_ ? RoundUp(slots, kPanelWidth<T>) : 0)) {}

  // If packing rounds, what it takes from the rows can be packed too, as UnitPart::kRemainder.
  bool rounds() const { return normalises_; }
  bool ReadsInPlace(const Matrix& points) const { return !normalises_ && points.Holds<T>(); }

  // Gives whole rows their slots. This must come before any of their columns are packed.
  void Prepare(const Matrix& points, int rows, int slot = 0) const {
    if (normalises_) FindNormalisers(points, rows, slot);
  }

  // These three pack some columns of prepared rows. Fetch may leave them where they are.
  void Copy(const Matrix& from, int slot, int rows, int64_t depth, T* to, int64_t stride,
            UnitPart part = UnitPart::kRounded) const;
  Rows<T> Fetch(const Matrix& from, int slot, int rows, int64_t depth, T* scratch,
                int64_t stride) const {
    if (ReadsInPlace(from)) return {from.As<T>(), from.row_stride};
    Copy(from, slot, rows, depth, scratch, stride);
    return {scratch, stride};
  }
  void CopyToPanels(const Matrix& from, int rows, int depth, T* panels) const;

 private:
  void FindNormalisers(const Matrix& points, int rows, int slot) const;

  int64_t depth_;
  bool normalises_;
  T* powers_;
  T* factors_;
};

// Turns the gradients of packed rows into those of the rows themselves, and writes them to `out`.
template <class T>
void UnpackGradients(const Pairs& pairs, const Matrix& points, int rows, T* gradients,
                     int64_t stride, const Matrix& out);

}  // namespace calipers::cpu::CALIPERS_ISA

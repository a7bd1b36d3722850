// Squared Euclidean distances as |x|^2 + |y|^2 - 2 x.y, at one FMA a term. The subtraction cancels
// for points that are close beside their norms, so points are centred first, and such pairs are
// marked for the direct form.
#pragma once

#include "core/workspace.h"
#include "cpu/distance/register_tiles.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class ProductForm {
 public:
  static bool Suits(const Pairs& pairs);

  ProductForm(Arena& arena, Formula formula, int64_t depth, int block_rows, int block_columns);

  // Takes the per-column median of a sample of y: unlike the mean, it ignores outliers and keeps
  // whole numbers whole. False if too many sampled pairs cancel all the same.
  bool ChooseCentre(const Matrix& x, int64_t m, const Matrix& y, int64_t n);

  // These centre the chunk of columns that starts at `k`, and add to the norms of its rows.
  void CentreRows(Rows<T> x, int row, int rows, int64_t k, int depth, T* centred, int64_t stride);
  void CentrePanels(T* panels, int columns, int64_t k, int depth);

  static void SumStrip(const StripTask<T>& task);

  // Squared, and complete after the last chunk.
  T x_norm(int row) const { return static_cast<T>(x_norms_[row]); }
  const T* y_norms() const { return rounded_y_norms_; }

  // Turns a row's dot products into squared distances, with NaN for each that cancelled or
  // overflowed, and counts those. `begin` starts a vector.
  int Expand(int row, int begin, int end, T* dots) const;

 private:
  static constexpr int kSampleStride = kChunkDepth;

  int64_t depth_;
  bool normalises_;
  T guard_;
  T least_square_;
  T* centre_;
  T* samples_;
  double* x_norms_;
  double* y_norms_;
  T* rounded_y_norms_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Squared Euclidean distances as |x|^2 + |y|^2 - 2 x.y, at one FMA a term. The subtraction cancels
// for points that are close beside their norms, so points are centred first, and such pairs are
// marked for the direct form.
#pragma once

#include "cpu/pairs/centre.h"

namespace calipers::cpu::CALIPERS_ISA {

inline bool AllowsProducts(const Pairs& pairs) {
  return pairs.dtype != DType::kFloat64 || pairs.depth <= kMaxProductDepthFloat64;
}

template <class T>
class ProductForm {
 public:
  // An estimate of D^2 is off by under this share of |x|^2 + |y|^2.
  static constexpr T kError = (sizeof(T) == 4 ? 64 : 256) * std::numeric_limits<T>::epsilon();

  ProductForm(const Pairs& pairs, const Centre<T>& centre, int x_rows, int y_rows, Arena& arena);

  // Whether few enough pairs cancel, centred as they are.
  bool Resolves() const { return centre_.Separates(guard_, least_square_); }

  // These centre the chunk of columns that starts at `k`, and add to the norms of its rows.
  Rows<T> CentreRows(Rows<T> x, int row, int rows, int64_t k, int depth, T* centred,
                     int64_t stride);
  void CentrePanels(T* panels, int y_rows, int64_t k, int depth);

  // Norms are squared, and complete after the last chunk.
  T x_norm(int row) const { return static_cast<T>(x_norms_[row]); }
  const T* y_norms() const { return rounded_y_norms_; }

  // Turns a row's dot products into squared distances, with NaN for each that cancelled or
  // overflowed, and counts those. `begin` starts a vector.
  int Expand(int row, int begin, int end, T* dots) const;

 private:
  const Centre<T>& centre_;
  int64_t depth_;
  T guard_;
  T least_square_;
  double* x_norms_;
  double* y_norms_;
  T* rounded_y_norms_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

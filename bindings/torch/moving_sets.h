// Two sets of points with their tangents, and the slabs in which their pairs are visited.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "distance.h"

namespace calipers::adapter {

// All four are float64, and a tangent has the shape of its points.
struct MovingSets {
  Tensor x, y;    // (..., m, d) and (..., n, d)
  Tensor dx, dy;  // The tangents.
};

// Some rows of x against all rows of y. The tensors broadcast to (..., rows, n, d).
struct Slab {
  int64_t first_row, rows;
  Tensor x, y, dx, dy;
};

// A slab has this many coordinates of pairs, or one row of x if that has more.
inline constexpr int64_t kSlabElements = int64_t{1} << 18;

// A traced graph is specialised to this size.
inline int64_t SizeAt(const Tensor& tensor, int64_t dim) {
  return tensor.sym_size(dim).guard_int(__FILE__, __LINE__);
}

// Keeps the last dimension, with size 1.
inline Tensor RowDot(const Tensor& a, const Tensor& b) { return (a * b).sum(-1, true); }

// Visits one slab even if x has no rows, so that results have their shapes.
template <class Visit>
void ForEachSlab(const MovingSets& sets, const Visit& visit) {
  int64_t per_row = SizeAt(sets.y, -2) * SizeAt(sets.y, -1);
  for (int64_t dim = 3; dim <= std::max(sets.x.dim(), sets.y.dim()); ++dim) {
    const auto size = [dim](const Tensor& set) { return dim > set.dim() ? 1 : SizeAt(set, -dim); };
    per_row *= std::max(size(sets.x), size(sets.y));
  }
  const int64_t m = SizeAt(sets.x, -2);
  const int64_t step = std::max<int64_t>(kSlabElements / std::max<int64_t>(per_row, 1), 1);
  for (int64_t row = 0; row == 0 || row < m; row += step) {
    const int64_t rows = std::min(step, m - row);
    const auto part = [&](const Tensor& set) { return set.slice(-2, row, row + rows); };
    visit(Slab{row, rows, part(sets.x).unsqueeze(-2), sets.y.unsqueeze(-3),
               part(sets.dx).unsqueeze(-2), sets.dy.unsqueeze(-3)});
  }
}

// The matrix (..., m, n) of the values (..., rows, n, 1) that `of_slab` gives.
template <class OfSlab>
Tensor MatrixBySlabs(const MovingSets& sets, const OfSlab& of_slab) {
  std::vector<Tensor> parts;
  ForEachSlab(sets, [&](const Slab& slab) { parts.push_back(of_slab(slab).squeeze(-1)); });
  return at::cat(parts, -2);
}

}  // namespace calipers::adapter

// Stands in for the file of this name in src, and gives each lane the sums that it promises. That
// the tensor cores give the same shows only on a card.
#pragma once

#include "cuda/pairs/codes.cuh"

namespace calipers::cuda {

[[gnu::noinline]] inline int DotOfRows(const Plane& x, int x_row, const Plane& y, int y_row) {
  constexpr int kTogether = 16;
  int sum = 0;
  for (int first = 0; first < Plane::kColumns; first += kTogether) {
    std::array<int8_t, kTogether> a, b;
    std::memcpy(a.data(), x.codes + Plane::PlaceOf(x_row, first), kTogether);
    std::memcpy(b.data(), y.codes + Plane::PlaceOf(y_row, first), kTogether);
    for (int k = 0; k < kTogether; ++k) sum += a[k] * b[k];
  }
  return sum;
}

template <int kSlices, int kColumns>
void MultiplyPlanes(const Plane* x, const Plane* y, int y_row, int (&sums)[kSlices][8][kColumns]) {
  for (int s = 0; s < kSlices; ++s) {
    for (int t = 0; s + t < kSlices; ++t) {
      for (int r = 0; r < 8; ++r) {
        for (int c = 0; c < kColumns; ++c) {
          sums[s + t][r][c] +=
              DotOfRows(x[s], 8 * r + Lane() / 4, y[t], y_row + c / 2 * 8 + Lane() % 4 * 2 + c % 2);
        }
      }
    }
  }
}

}  // namespace calipers::cuda

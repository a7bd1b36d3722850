// Products of 8-bit codes on the integer tensor cores, whose sums are exact. The fragments are
// those of mma.m16n8k32 and ldmatrix in NVIDIA's PTX manual. The host shim has its own copy of this
// file.
#pragma once

#include "cuda/pairs/codes.cuh"

namespace calipers::cuda {

// Loads four blocks of 8 rows by 16 codes. Each lane names one row, and gets a word of each block.
__device__ __forceinline__ void LoadBlocks(const int8_t* row, uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
}

// A warp multiplies all 64 rows of x by 4 kColumns rows of y from `y_row` on, over one plane of
// each slice in shared memory. The product of slices s and t goes to sums[s + t], if there is one.
//
// A lane's sums[..][r][c] is of row 8 r + lane / 4 of x, and row 8 (c / 2) + 2 (lane % 4) + c % 2
// of y.
template <int kSlices, int kColumns>
__device__ __forceinline__ void MultiplyPlanes(const Plane* x, const Plane* y, int y_row,
                                               int (&sums)[kSlices][8][kColumns]) {
  const int block = Lane() / 8;
  const int x_place = Plane::PlaceOf(Lane() % 8 + block % 2 * 8, block / 2 * 16);
  const int y_place = Plane::PlaceOf(y_row + Lane() % 8 + block / 2 * 8, block % 2 * 16);
  constexpr int kBytesOf16Rows = 16 * Plane::kColumns;
  uint32_t b[kSlices][kColumns / 4][4];
#pragma unroll
  for (int t = 0; t < kSlices; ++t) {
#pragma unroll
    for (int n = 0; n < kColumns / 4; ++n)
      LoadBlocks(y[t].codes + y_place + n * kBytesOf16Rows, b[t][n]);
  }
#pragma unroll
  for (int r = 0; r < 8; r += 2) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      uint32_t a[4];
      LoadBlocks(x[s].codes + x_place + r / 2 * kBytesOf16Rows, a);
#pragma unroll
      for (int t = 0; s + t < kSlices; ++t) {
#pragma unroll
        for (int c = 0; c < kColumns; c += 2) {
          auto& to = sums[s + t];
          asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
              "{%8, %9}, {%0, %1, %2, %3};"
              : "+r"(to[r][c]), "+r"(to[r][c + 1]), "+r"(to[r + 1][c]), "+r"(to[r + 1][c + 1])
              : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[t][c / 4][c % 4]),
                "r"(b[t][c / 4][c % 4 + 1]));
        }
      }
    }
  }
}

}  // namespace calipers::cuda

// The two instructions that multiply 8-bit codes on the tensor cores, whose sums are exact. All
// lanes of a warp take part in each. The host shim has a file of this name that emulates them.
#pragma once

#include <cstdint>

namespace calipers::cuda {

// Loads four blocks of 8 rows by 16 codes. Each lane names one row, and gets a word of each block.
__device__ __forceinline__ void LoadBlocks(const int8_t* row, uint32_t (&words)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(row)))
               : "memory");
}

// Adds the products of 16 rows of x and 8 rows of y, over 32 columns. `x` has the words of four
// blocks: both halves of the rows for the first 16 columns, and then for the others. `y` has those
// of two. A lane has two neighbouring sums in each half of the rows.
__device__ __forceinline__ void MultiplyBlocks(const uint32_t* x, const uint32_t* y, int* upper,
                                               int* lower) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(upper[0]), "+r"(upper[1]), "+r"(lower[0]), "+r"(lower[1])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
}

}  // namespace calipers::cuda

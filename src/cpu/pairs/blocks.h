// How the two sides are cut into pieces, and their pairs into blocks.
#pragma once

#include <algorithm>

#include "core/arithmetic.h"

namespace calipers::cpu::CALIPERS_ISA {

struct Range {
  int64_t begin, end;
};

// Consecutive rows of one batch.
struct Piece {
  int64_t batch, row;
  int rows;
};

// Cuts each batch of `rows` rows into pieces of `size`, which are numbered through the batches.
struct Pieces {
  int64_t per_batch() const { return CeilDiv(rows, size); }

  Piece operator[](int64_t number) const {
    const int64_t batch = number * size < rows ? 0 : number / per_batch();
    const int64_t row = (batch == 0 ? number : number % per_batch()) * size;
    return {batch, row, static_cast<int>(std::min(rows - row, size))};
  }

  int64_t rows, size;
};

// A piece of x against a piece of y.
struct Block {
  // The first row of y that a row of x needs. Both are counted within the block.
  int FirstOfY(int row) const {
    return upper ? static_cast<int>(std::clamp<int64_t>(x.row + row - y.row, 0, y.rows)) : 0;
  }

  // The row of y that has the same number as a row of x. It may lie outside the block.
  int64_t DiagonalOf(int row) const { return x.row + row - y.row; }

  Piece x, y;
  bool upper = false;  // Only the pairs on and above the diagonal are needed.
};

// Calls body(block) for each of some pieces of x with each of some pieces of y.
template <class Body>
void ForEachBlock(const Pieces& x, Range xs, const Pieces& y, Range ys, const Body& body) {
  for (int64_t a = xs.begin; a < xs.end; ++a) {
    for (int64_t b = ys.begin; b < ys.end; ++b) body(Block{x[a], y[b]});
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Moves a tile between any two layouts.
#pragma once

#include <cstddef>
#include <cstdint>

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// Strides are in bytes.
struct Tile {
  std::byte* data;
  int64_t element_size;
  int64_t column_stride;
  int64_t row_stride;
};

void CopyTile(Tile from, Tile to, int64_t rows, int64_t columns);

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

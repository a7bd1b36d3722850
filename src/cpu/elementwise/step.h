// The unit that elementwise kernels are chained from: a SIMD loop over a tile.
#pragma once

#include <algorithm>
#include <array>

#include "cpu/elements.h"
#include "cpu/elementwise/strided_copy.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// This works on one row. `out` may be `a` or `b`. What `b` is, if anything, is the loop's own
// matter.
using RowLoop = void (*)(const void* a, const void* b, void* out, int64_t count);

// This works on tiles whose rows are contiguous.
using Loop = void (*)(const Tile& a, const Tile& b, const Tile& out, int64_t rows, int64_t columns);

// Both levels are one function, as short rows would feel a call and its set-up each.
template <RowLoop kRow>
[[gnu::flatten]] void OnRows(const Tile& a, const Tile& b, const Tile& out, int64_t rows,
                             int64_t columns) {
  const std::array data = {a.data, b.data, out.data};
  const std::array strides = {a.row_stride, b.row_stride, out.row_stride};
  for (int64_t row = 0; row < rows; ++row) {
    kRow(data[0] + row * strides[0], data[1] + row * strides[1], data[2] + row * strides[2],
         columns);
  }
}

struct Step {
  Loop loop;
  int out_size;  // It counts bytes.
};

// Each step takes what the one before gave.
class Chain {
 public:
  void Append(Loop loop, int64_t out_size) { steps_[size_++] = {loop, static_cast<int>(out_size)}; }

  int size() const { return size_; }
  const Step& operator[](int i) const { return steps_[i]; }

 private:
  int size_ = 0;
  std::array<Step, 5> steps_;  // They hold a formula, its rounding and the longest cast.
};

// The type that sets how many lanes a loop on these elements has.
template <class... Elements>
using WidestOf = hwy::UnsignedFromSize<std::max({size_t{4}, sizeof(math::StoredAs<Elements>)...})>;

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

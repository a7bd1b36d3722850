#include "cpu/elementwise/strided_copy.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "cpu/elementwise/tuning.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {
namespace {

template <int kSize>
[[gnu::always_inline]] inline void CopyRun(const std::byte* __restrict from, int64_t from_stride,
                                           std::byte* __restrict to, int64_t to_stride,
                                           int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, kSize);
}

template <int kSize>
void CopyRows(const Tile& source, const Tile& target, int64_t rows, int64_t columns) {
  const int64_t stride = source.column_stride;
  const int64_t to_stride = target.column_stride;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const from = source.data + row * source.row_stride;
    std::byte* const to = target.data + row * target.row_stride;
    // The compiler vectorises the runs whose strides it knows.
    if (to_stride != kSize) {
      CopyRun<kSize>(from, stride, to, to_stride, columns);
    } else if (stride == 0) {
      CopyRun<kSize>(from, 0, to, kSize, columns);
    } else if (stride == 2 * kSize) {
      CopyRun<kSize>(from, 2 * kSize, to, kSize, columns);
    } else if (stride == 3 * kSize) {
      CopyRun<kSize>(from, 3 * kSize, to, kSize, columns);
    } else {
      CopyRun<kSize>(from, stride, to, kSize, columns);
    }
  }
}

}  // namespace

void CopyTile(Tile from, Tile to, int64_t rows, int64_t columns) {
  const bool transposed =
      from.row_stride != 0 && std::abs(from.row_stride) < std::abs(from.column_stride);
  if (columns < kShortRow ? rows > columns : transposed && rows >= kShortRow) {
    std::swap(rows, columns);
    std::swap(from.row_stride, from.column_stride);
    std::swap(to.row_stride, to.column_stride);
  }
  constexpr decltype(&CopyRows<1>) kCopies[] = {CopyRows<1>, CopyRows<2>, CopyRows<4>, CopyRows<8>,
                                                CopyRows<16>};
  kCopies[std::countr_zero<uint64_t>(from.element_size)](from, to, rows, columns);
}

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

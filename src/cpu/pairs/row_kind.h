// Tells the rows apart that sums and codes cannot treat like any other.
#pragma once

#include "core/monitor.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

struct RowKind {
  bool has_nan, has_infinity, is_zero;
};

// `scratch` is that of a RowPair.
template <class T>
RowKind KindOfRow(const Matrix& row, int64_t depth, T* scratch) {
  const Tag<T> d;
  Vec<T> largest = hn::Zero(d);
  for (int64_t k = 0; k < depth; k += kSegmentDepth) {
    const int64_t count = std::min<int64_t>(depth - k, kSegmentDepth);
    const T* const values = FetchRow(row.From(0, k), count, scratch);
    ForEachVector<T>(count, [&](int64_t c, auto lanes) {
      largest = math::Lanes<Vec<T>>::Larger(largest, hn::Abs(LoadUpTo(d, values + c, lanes)));
    });
    if (k > 0) Worked(count);
  }
  return {!hn::AllFalse(d, hn::IsNaN(largest)), !hn::AllFalse(d, hn::IsInf(largest)),
          hn::AllTrue(d, largest == hn::Zero(d))};
}

}  // namespace calipers::cpu::CALIPERS_ISA

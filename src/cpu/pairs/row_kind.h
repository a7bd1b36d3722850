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

// Whether two rows are finite and not zero, and yet have no column where both are other than 0.
// Dense rows fail at their first vector.
template <class T>
HWY_INLINE bool AreDisjoint(const T* x, const T* y, int64_t depth) {
  using Bits = hwy::MakeUnsigned<T>;
  const Tag<Bits> d;
  Vec<Bits> largest_x = hn::Zero(d), largest_y = largest_x, shared = largest_x;
  const auto look = [&](int64_t k, auto count) __attribute__((always_inline)) {
    const auto a = hn::BitCast(d, hn::Abs(LoadUpTo(Tag<T>(), x + k, count)));
    const auto b = hn::BitCast(d, hn::Abs(LoadUpTo(Tag<T>(), y + k, count)));
    largest_x = hn::Max(largest_x, a);
    largest_y = hn::Max(largest_y, b);
    shared = hn::Or(shared, hn::Min(a, b));
  };
  look(0, std::min<int64_t>(depth, kLanes<T>));
  if (!hn::AllTrue(d, shared == hn::Zero(d))) return false;
  ForEachVector<T>(depth, look);
  const auto is_normal_somewhere = [&](Vec<Bits> largest) {
    const Vec<T> size = hn::BitCast(Tag<T>(), largest);
    return hn::AllTrue(Tag<T>(), hn::IsFinite(size)) &&
           !hn::AllFalse(Tag<T>(), size >= hn::Set(Tag<T>(), std::numeric_limits<T>::min()));
  };
  return hn::AllTrue(d, shared == hn::Zero(d)) && is_normal_somewhere(largest_x) &&
         is_normal_somewhere(largest_y);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Walks single rows in double, as math/cosine.h asks of a back end.
#pragma once

#include <array>

#include "core/monitor.h"
#include "cpu/elements.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// A segment is short enough that a lane's sum keeps float64's tolerance.
inline constexpr int kWideSegment = 256;

template <class T>
struct WideWalk {
  using Wide = Vec<double>;

  template <size_t kCount, class Add>
  static HWY_INLINE std::array<double, kCount> Sum(const Matrix& x, const Matrix& y, int64_t depth,
                                                   const Add& add) {
    const Tag<double> d;
    T scratch[2][kWideSegment];
    std::array<Wide, kCount> totals, errors;
    totals.fill(hn::Zero(d));
    errors = totals;
    for (int64_t k = 0; k < depth; k += kWideSegment) {
      const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
      const T* const a = FetchRow(x.From(0, k), count, scratch[0]);
      const T* const b = &x == &y ? a : FetchRow(y.From(0, k), count, scratch[1]);
      std::array<Wide, kCount> sums;
      sums.fill(hn::Zero(d));
      ForEachVector<double>(count, [&](int64_t c, auto lanes) {
        add(math::As<double>(LoadElements<T, double>(a, c, lanes)),
            math::As<double>(LoadElements<T, double>(b, c, lanes)), sums);
      });
      if (k == 0) {
        totals = sums;
      } else {
        for (size_t i = 0; i < kCount; ++i) math::AddCompensated(sums[i], totals[i], errors[i]);
        Worked(4 * kWideSegment);
      }
    }
    std::array<double, kCount> results;
    for (size_t i = 0; i < kCount; ++i) results[i] = hn::ReduceSum(d, totals[i] + errors[i]);
    return results;
  }

  static int64_t PivotOf(const Matrix& row, int64_t depth) {
    using Bits = hwy::MakeSigned<T>;
    const Tag<T> d;
    const Tag<Bits> bits;
    T scratch[kWideSegment];
    Bits largest = 0;
    int64_t pivot = 0;
    for (int64_t k = 0; k < depth; k += kWideSegment) {
      const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
      const T* const values = FetchRow(row.From(0, k), count, scratch);
      const auto sizes = [&](int64_t c, auto lanes) {
        return hn::BitCast(bits, hn::Abs(LoadUpTo(d, values + c, lanes)));
      };
      if (k > 0) Worked(kWideSegment);
      auto most = hn::Zero(bits);
      ForEachVector<T>(count,
                       [&](int64_t c, auto lanes) { most = hn::Max(most, sizes(c, lanes)); });
      most = hn::MaxOfLanes(bits, most);
      if (hn::GetLane(most) <= largest) continue;
      largest = hn::GetLane(most);
      ForEachVector<T>(count, [&](int64_t c, auto lanes) {
        const intptr_t lane = hn::FindLastTrue(bits, sizes(c, lanes) == most);
        if (lane >= 0) pivot = k + c + lane;
      });
    }
    return pivot;
  }

  static T ValueAt(const Matrix& row, int64_t column) { return row.At<T>(0, column); }
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Chooses the route, the blocks and the number of threads for a set of pairs.
#pragma once

#include <algorithm>

#include "core/context.h"
#include "cpu/distance/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

inline double WorkOfPair(const Pairs& pairs, int cost) {
  return static_cast<double>(pairs.d) * cost + kPairWork;
}

inline double WorkOf(const Pairs& pairs, int cost) {
  // Reading a row from memory costs about as much as pairing it with this many others.
  constexpr double kPairsPerRead = 8;
  const auto m = static_cast<double>(pairs.m);
  const auto n = static_cast<double>(pairs.n);
  const double count = (pairs.pairing == Pairing::kCross ? m : m / 2) * n + kPairsPerRead * (m + n);
  return static_cast<double>(pairs.batches()) * (count * WorkOfPair(pairs, cost) + kWorkPerBatch);
}

template <class T>
Route ChooseRoute(const Pairs& pairs, int cost) {
  if (pairs.d == 0) return Route::kPairs;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double singly = real(pairs.m) * real(pairs.n) *
                        (real(CeilDiv(pairs.d, kLanes<T>)) * (cost + 1) / 2 + kCyclesPerPair);
  const double packed = kCyclesPerPackedBlock +
                        real(pairs.n) * real(pairs.d) * kCyclesPerPackedValue +
                        real(RoundUp(pairs.m, cost >= kHeavyCost ? 1 : kStripRows)) *
                            real(CeilDiv(pairs.n, kLanes<T>)) * real(pairs.d) * cost / 2;
  // A single cosine needs three sums in double, and the packed form normalises each row once.
  if (singly * (pairs.formula == Formula::kCosine ? 2 : 1) < packed) return Route::kPairs;
  return ProductForm<T>::Suits(pairs) ? Route::kProduct : Route::kDirect;
}

inline int64_t BlocksFor(const Context& context) {
  return context.threads == 1 ? 1 : int64_t{kBlocksPerThread} * context.threads;
}

// The largest blocks that fit the caches and, if there is the work, number `wanted`.
template <class T>
Tiling ChooseTiling(const Pairs& pairs, Route route, int cost, bool keeps_sums, int64_t wanted) {
  const bool packed = route != Route::kPairs;
  const int64_t row_unit = packed ? kStripRows : 1;
  const int64_t column_unit = packed ? kPanelWidth<T> : 1;
  const bool wide = pairs.d <= kShortRowDepth && !keeps_sums;
  const auto even_share = [](int64_t count, int64_t most, int64_t unit) {
    return std::min(count, RoundUp(CeilDiv(count, CeilDiv(count, most)), unit));
  };
  int64_t rows = even_share(pairs.m, kBlockRows, row_unit);
  int64_t columns = even_share(
      pairs.n, (wide ? kShortRowBlockBytes : kBlockRowBytes) / int64_t{sizeof(T)}, column_unit);

  const int64_t least_rows = route == Route::kProduct ? kMinProductRows : 2 * row_unit;
  for (;;) {
    const double work = static_cast<double>(rows * columns) * WorkOfPair(pairs, cost);
    const int64_t blocks = pairs.batches() * CeilDiv(pairs.m, rows) * CeilDiv(pairs.n, columns);
    if (work < 2 * kWorkPerBlock || (blocks >= wanted && (packed || work < kMaxWorkPerBlock)))
      break;
    // Each block packs its rows of y, which is the dearer side, so columns are split first.
    if (columns > column_unit && (columns >= rows || rows < least_rows)) {
      columns = RoundUp(CeilDiv(columns, 2), column_unit);
    } else if (rows >= least_rows) {
      rows = RoundUp(CeilDiv(rows, 2), row_unit);
    } else {
      break;
    }
  }
  return {route, static_cast<int>(rows), static_cast<int>(columns), keeps_sums};
}

}  // namespace calipers::cpu::CALIPERS_ISA

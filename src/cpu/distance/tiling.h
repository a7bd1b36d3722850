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

// Whether a value for each pair does.
inline bool FitsCache(const Pairs& pairs) {
  return pairs.batches() * pairs.m * pairs.n <= kCachedBytes / SizeOf(pairs.dtype);
}

// Whether y would leave so many lanes empty that the sets are better exchanged.
template <class T>
bool IsTall(const Pairs& pairs) {
  return pairs.n < 2 * kLanes<T> && pairs.m > 2 * pairs.n;
}

// Packing may cost the epilogue some more cycles for each row of x.
template <class T>
Route ChooseRoute(const Pairs& pairs, int cost, double more_per_row = 0) {
  if (pairs.d == 0) return Route::kPairs;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double singly = real(pairs.m) * real(pairs.n) * CyclesOfSinglePair<T>(pairs, cost, pairs.m);
  const double packed =
      kCyclesPerPackedBlock + real(pairs.m) * more_per_row +
      real(pairs.n) * real(std::max<int64_t>(pairs.d, kLanes<T> / 2)) * kCyclesPerPackedValue +
      real(RoundUp(pairs.m, cost >= kHeavyCost ? 1 : kStripRows)) *
          real(CeilDiv(pairs.n, kLanes<T>)) * real(pairs.d) * cost * kCyclesPerStep;
  if (singly < packed) return Route::kPairs;
  return ProductForm<T>::Suits(pairs) ? Route::kProduct : Route::kDirect;
}

// Whether backward is faster with rows of y in the lanes than with columns.
template <class T>
bool IsNarrow(const Pairs& pairs) {
  if (pairs.d > kGradientWidth<T> || pairs.m < kMinNarrowRows) return false;
  const int64_t n = std::min<int64_t>(pairs.n, kGradientTile);
  return pairs.d * (RoundUp(n, kLanes<T>) + kNarrowPairsPerRow) < RoundUp(pairs.d, kLanes<T>) * n;
}

inline int64_t BlocksFor(const Context& context) {
  return context.threads == 1 ? 1 : int64_t{kBlocksPerThread} * context.threads;
}

// Its rows and columns.
template <class T>
std::pair<int64_t, int64_t> LargestBlock(const Pairs& pairs, Route route, bool keeps_sums) {
  const auto fitting = [&](int64_t bytes, int64_t element, int64_t unit) {
    return std::max<int64_t>(bytes / (element * pairs.d + 1) / unit, 1) * unit;
  };
  constexpr int64_t kSize = sizeof(T);
  const int64_t columns = (keeps_sums ? kBlockRowBytes : kWideBlockRowBytes) / kSize;
  if (route == Route::kInteger) {
    return {
        std::min<int64_t>(kMostBlockRows, fitting(kIntegerRowBytes, sizeof(int16_t), kStripRows)),
        std::min(columns, fitting(kPanelBytes, sizeof(int16_t), kPanelWidth<T>))};
  }
  if (route == Route::kPairs) {
    if (pairs.m <= kStripRows) return {kBlockRows, columns};
    return {kBlockRows, std::min(columns, fitting(kPanelBytes, kSize, kLanes<T>))};
  }
  if (pairs.d <= kChunkDepth) {
    return {kBlockRows, std::min(columns, fitting(kPanelBytes, kSize, kPanelWidth<T>))};
  }
  // Long rows are packed anew for each block, which a larger one does less often.
  const int64_t factor = keeps_sums ? 1 : 2;
  return {factor * kBlockRows, factor * kBlockRowBytes / kSize};
}

// The largest blocks that fit the caches and, if there is the work, number `wanted`.
template <class T>
Tiling ChooseTiling(const Pairs& pairs, Route route, int cost, bool keeps_sums, int64_t wanted) {
  const bool packed = route != Route::kPairs;
  const int64_t row_unit = packed ? kStripRows : 1;
  const int64_t column_unit =
      packed ? kPanelWidth<T> : std::min<int64_t>(kLanes<T>, CeilDiv(pairs.n, wanted));
  const auto even_share = [](int64_t count, int64_t most, int64_t unit) {
    return std::min(count, RoundUp(CeilDiv(count, CeilDiv(count, most)), unit));
  };
  const auto [most_rows, most_columns] = LargestBlock<T>(pairs, route, keeps_sums);
  int64_t rows = even_share(pairs.m, most_rows, row_unit);
  int64_t columns = even_share(pairs.n, most_columns, column_unit);

  const int64_t least_rows = route >= Route::kProduct ? kMinProductRows : 2 * row_unit;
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

// The cost model that the operators choose their forms, blocks and threads by.
#pragma once

#include "core/context.h"
#include "cpu/pairs/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

inline double WorkOfPair(int64_t depth, int cost) {
  return static_cast<double>(depth) * cost + kPairWork;
}

inline double WorkOf(const Pairs& pairs, double work_of_pair) {
  const auto m = static_cast<double>(pairs.x.rows);
  const auto n = static_cast<double>(pairs.y.rows);
  const double count = (pairs.pairing == Pairing::kCross ? m : m / 2) * n + kPairsPerRead * (m + n);
  return static_cast<double>(pairs.batches()) * (count * work_of_pair + kWorkPerBatch);
}

inline double WorkOf(const Pairs& pairs) {
  return WorkOf(pairs, WorkOfPair(pairs.depth, pairs.traits.cost));
}

// The pair comes from a list, or else from a grid with so many rows of x.
template <class T>
double CyclesOfSinglePair(const Pairs& pairs, int64_t grid_rows = 0) {
  const auto vectors = static_cast<double>(CeilDiv(pairs.depth, kLanes<T>));
  // Without its packing, a pair needs three sums in double.
  if (!PacksAsGiven(pairs)) return 5 * (vectors + kCyclesPerListedPair);
  const bool listed = grid_rows == 0 || pairs.depth <= pairs.traits.ordered_depth;
  const auto sharing = static_cast<double>(std::clamp<int64_t>(grid_rows, 1, kStripRows));
  return vectors * (pairs.traits.cost * kCyclesPerStep + kCyclesPerLoadedVector / sharing) +
         (listed ? kCyclesPerListedPair : kCyclesPerPair);
}

// Whether a matrix with a value for each pair stays in the cache.
inline bool MatrixFitsCache(const Pairs& pairs) {
  return pairs.count() <= kCachedBytes / SizeOf(pairs.dtype);
}

// Lanes run along y. This says whether it would leave so many empty that x should take its place.
template <class T>
bool IsTall(const Pairs& pairs) {
  return pairs.y.rows < 2 * kLanes<T> && pairs.x.rows > 2 * pairs.y.rows;
}

// Packing may cost the consumer some more cycles for each row of x.
template <class T>
bool PackingPays(const Pairs& pairs, double more_per_row = 0) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t m = pairs.x.rows, n = pairs.y.rows, cost = pairs.traits.cost;
  const double singly = real(m) * real(n) * CyclesOfSinglePair<T>(pairs, m);
  const double packed =
      kCyclesPerPackedBlock + real(m) * more_per_row +
      real(n) * real(std::max<int64_t>(pairs.depth, kLanes<T> / 2)) * kCyclesPerPackedValue +
      real(RoundUp(m, cost >= kHeavyCost ? 1 : kStripRows)) * real(CeilDiv(n, kLanes<T>)) *
          real(pairs.depth) * real(cost) * kCyclesPerStep;
  return singly >= packed;
}

inline bool ProductPays(const Pairs& pairs) {
  return pairs.depth >= kMinProductDepth && std::min(pairs.x.rows, pairs.y.rows) >= kMinProductRows;
}

// Chooses among the forms that give exact distances.
inline Form ChooseForm(const Pairs& pairs, bool packing_pays, bool may_multiply) {
  if (pairs.depth == 0) return Form::kSinglePairs;
  const bool multiplies = may_multiply && pairs.traits.sums_squares && AllowsProducts(pairs);
  if (multiplies && Takes(Way::kProduct, packing_pays && ProductPays(pairs))) return Form::kProduct;
  return Takes(Way::kSinglePairs, !packing_pays) ? Form::kSinglePairs : Form::kDirect;
}

inline int64_t BlocksFor(const Context& context) {
  return context.threads == 1 ? 1 : int64_t{kBlocksPerThread} * context.threads;
}

// Gives the size of the fewest pieces of about one size, in whole units, that hold at most `most`.
inline int EvenShare(int64_t count, int64_t most, int64_t unit) {
  return static_cast<int>(std::min(count, RoundUp(CeilDiv(count, CeilDiv(count, most)), unit)));
}

// Gives the most rows of x and of y that fit the caches.
template <class T>
std::pair<int64_t, int64_t> LargestBlock(const Pairs& pairs, Form form, bool keeps_sums) {
  const auto fitting = [&](int64_t bytes, int64_t element, int64_t unit) {
    return std::max<int64_t>(bytes / (element * pairs.depth + 1) / unit, 1) * unit;
  };
  constexpr int64_t kSize = sizeof(T);
  const int64_t y_rows = (keeps_sums ? kBlockRowBytes : kWideBlockRowBytes) / kSize;
  if (form == Form::kInteger) {
    return {std::min<int64_t>(kMostBlockRows, fitting(kIntegerRowBytes, 1, kStripRows)),
            std::min(y_rows, fitting(kPanelBytes, 1, kCodedPanelRows))};
  }
  if (form == Form::kSinglePairs) {
    if (pairs.x.rows <= kStripRows) return {kBlockRows, y_rows};
    return {kBlockRows, std::min(y_rows, fitting(kPanelBytes, kSize, kLanes<T>))};
  }
  if (pairs.depth <= kChunkDepth) {
    return {kBlockRows, std::min(y_rows, fitting(kPanelBytes, kSize, kPanelWidth<T>))};
  }
  // Long rows are packed anew for each block, which a larger one does less often.
  const int64_t factor = keeps_sums ? 1 : 2;
  return {factor * kBlockRows, factor * kBlockRowBytes / kSize};
}

// Chooses the largest blocks that fit the caches and, if there is the work, number `wanted`.
template <class T>
Tiling ChooseTiling(const Pairs& pairs, Form form, bool keeps_sums, int64_t wanted) {
  const int64_t m = pairs.x.rows, n = pairs.y.rows;
  const bool packed = form != Form::kSinglePairs;
  const int64_t x_unit = packed ? kStripRows : 1;
  const int64_t y_unit = form == Form::kInteger ? kCodedPanelRows
                         : packed               ? kPanelWidth<T>
                                                : std::min<int64_t>(kLanes<T>, CeilDiv(n, wanted));
  const auto [most_x_rows, most_y_rows] = LargestBlock<T>(pairs, form, keeps_sums);
  int64_t x_rows = EvenShare(m, most_x_rows, x_unit);
  int64_t y_rows = EvenShare(n, most_y_rows, y_unit);

  const int64_t least_x_rows = form >= Form::kProduct ? kMinProductRows : 2 * x_unit;
  const double work_of_pair = WorkOfPair(pairs.depth, pairs.traits.cost);
  while (static_cast<double>(x_rows * y_rows) * work_of_pair >= 2 * kWorkPerBlock &&
         pairs.batches() * CeilDiv(m, x_rows) * CeilDiv(n, y_rows) < wanted) {
    // Each block packs its rows of y, which is the dearer side, so that is split first.
    if (y_rows > y_unit && (y_rows >= x_rows || x_rows < least_x_rows)) {
      y_rows = RoundUp(CeilDiv(y_rows, 2), y_unit);
    } else if (x_rows >= least_x_rows) {
      x_rows = RoundUp(CeilDiv(x_rows, 2), x_unit);
    } else {
      break;
    }
  }
  return {form, static_cast<int>(x_rows), static_cast<int>(y_rows), keeps_sums};
}

}  // namespace calipers::cpu::CALIPERS_ISA

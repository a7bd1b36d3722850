// Chooses the route of knn and Chamfer. Every route finds the same neighbours, bit for bit.
#pragma once

#include "core/neighbour_job.h"
#include "cpu/pairs/integer_form.h"
#include "cpu/pairs/plain_copy.h"
#include "cpu/pairs/tiling.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

struct SearchRoute {
  bool in_boxes = false;
  bool copies_y = false;
  bool swaps = false;
  Tiling tiling{};
  // A task takes so many pieces of each side. Spans are as long as the threads allow, because a
  // shortlist's cutoff gets sharper the more it has seen.
  int64_t x_span = 0, y_span = 0;
};

inline bool TakesBoxes(const NeighbourJob& job) {
  const Pairs& pairs = job.pairs;
  const int64_t m = pairs.x.rows, n = pairs.y.rows;
  // A smaller p has a tolerance too wide for the reach of a box.
  if (pairs.traits.norm_degree == 0 || pairs.p < 0.5) return false;
  if (pairs.depth == 0 || pairs.depth > kShallowDepth) return false;
  if (job.k > kMostBoxedNeighbours || std::max(m, n) > kMostCandidates) return false;
  // Each batch copies its points, however often they repeat one batch or one row of the caller's.
  const auto held = [](const Side& side) {
    return side.points.row_stride == 0 ? side.own_batches() : side.point_count();
  };
  if (pairs.batches() * (m + n) / kMostCloudCopies > held(pairs.x) + held(pairs.y)) return false;
  return Takes(Way::kBoxes,
               m * n >= m * (kPairsPerBoxedQuery + job.k * kPairsPerBoxedNeighbour) +
                            n * (job.of_y ? kPairsPerBoxedQuery : kPairsPerBoxedPoint));
}

template <class T>
Form ChooseSearchForm(const Pairs& pairs, int64_t k) {
  // Only single pairs need not be measured again.
  const bool packs =
      PackingPays<T>(pairs, k == 1 ? 0 : static_cast<double>(k) * CyclesOfSinglePair<T>(pairs));
  const auto m = static_cast<double>(pairs.x.rows), n = static_cast<double>(pairs.y.rows);
  const bool integers_pay = pairs.depth >= kMinIntegerDepth &&
                            m * n >= kPairsPerCodedRow * (m + n) + kPairsPerCentre &&
                            (packs || k * kCandidatesPerNeighbour <= pairs.y.rows);
  if (IntegerForm::Suits(pairs) && Takes(Way::kInteger, integers_pay)) return Form::kInteger;
  if (pairs.traits.positive_terms) return ChooseForm(pairs, packs, true);
  // Where terms have either sign, only the norms of the product form bound an estimate.
  const bool multiplies = pairs.traits.sums_products && pairs.depth > 0 && AllowsProducts(pairs);
  return multiplies && Takes(Way::kProduct, packs) ? Form::kProduct : Form::kSinglePairs;
}

template <class T>
SearchRoute ChooseSearchRoute(const Context& context, const NeighbourJob& given) {
  if (TakesBoxes(given)) return {.in_boxes = true};
  SearchRoute route;
  route.copies_y = HasScatteredY(given.pairs) &&
                   Takes(Way::kCopied, given.pairs.x.rows >=
                                           given.pairs.y.rows / given.k / kCopiesPerScatteredRow);
  // The rows of y can search too, as they do for Chamfer, but only for their one nearest point.
  route.swaps = given.k == 1 && !given.of_y && !given.exclude_self &&
                Takes(Way::kSwapped, IsTall<T>(given.pairs));
  const Pairs pairs = route.swaps ? given.pairs.Swapped() : given.pairs;
  const bool y_searches = route.swaps || given.of_y;
  const int64_t m = pairs.x.rows, n = pairs.y.rows, k = given.k, batches = pairs.batches();

  const int64_t wanted =
      WorkersFor(context, WorkOf(pairs), context.threads) == 1 ? 1 : BlocksFor(context);
  Tiling& tiling = route.tiling;
  tiling = ChooseTiling<T>(pairs, ChooseSearchForm<T>(pairs, k),
                           y_searches && pairs.depth > kMostUnkeptDepth, wanted);
  tiling.x_rows =
      std::min<int64_t>(tiling.x_rows, RoundUp(CeilDiv(kNeighboursPerBlock, k), kStripRows));
  if (wanted > 1 && batches == 1 && CeilDiv(m, tiling.x_rows) > context.threads) {
    const int64_t shares = RoundUp(CeilDiv(m, tiling.x_rows), context.threads);
    tiling.x_rows = std::min<int64_t>(tiling.x_rows, RoundUp(CeilDiv(m, shares), kStripRows));
  }
  const int64_t x_pieces = CeilDiv(m, tiling.x_rows), y_pieces = CeilDiv(n, tiling.y_rows);

  // Splitting y feeds more threads, at the price of merging the lists of its parts.
  const int64_t useful_parts =
      std::min(CeilDiv(wanted, batches * x_pieces), CeilDiv(n, kCandidatesPerNeighbour * k));
  const bool splits =
      Takes(Way::kMerged, useful_parts > 1 && batches * x_pieces < 2 * int64_t{context.threads});
  int64_t y_parts = splits ? std::min(std::max<int64_t>(useful_parts, 2), y_pieces) : 1;
  int64_t x_parts = x_pieces;
  if (y_searches) {
    y_parts = std::max(y_parts, CeilDiv(n, kMostListsOfY));
    x_parts = std::min(CeilDiv(wanted, batches * y_parts), x_pieces);
  }
  route.x_span = std::min(CeilDiv(x_pieces, x_parts), kMostCandidates / tiling.x_rows);
  route.y_span = std::min(CeilDiv(y_pieces, y_parts), kMostCandidates / tiling.y_rows);
  return route;
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Chooses the route of knn and Chamfer. Every route finds the same neighbours, bit for bit.
#pragma once

#include "core/neighbour_job.h"
#include "cpu/pairs/estimated_tiles.h"
#include "cpu/pairs/plain_copy.h"
#include "cpu/pairs/tiling.h"
#include "cpu/search/index_codes.h"
#include "cpu/search/lanes/nearest.h"
#include "cpu/search/tree/cost.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

struct SearchRoute {
  std::optional<TreeRoute> tree = std::nullopt;  // If this is set, the rest is not.
  bool copies_y = false;
  bool swaps = false;
  bool reads_codes = false;  // The integer form takes the codes of y from the index.
  Tiling tiling{};
  Form finer{};  // The integer form gives way to this.
  // A task takes so many pieces of each side. Spans are as long as the threads allow, because a
  // shortlist's cutoff gets sharper the more it has seen.
  int64_t x_span = 0, y_span = 0;
};

inline bool ReadsCodes(const NeighbourJob& job) {
  return job.index && IndexKeepsCodes(job.pairs) && IntegersRun() &&
         Takes(Way::kIndex, IntegersBeatFloats() || job.pairs.x.rows < kStripRows);
}

// Chooses among the forms that estimate in floats.
template <class T>
Form ChooseFloatForm(const Pairs& pairs, bool may_expand_squares) {
  const bool packs = PackingPays<T>(pairs);
  if (pairs.traits.positive_terms) return ChooseForm(pairs, packs, may_expand_squares);
  // Where terms have either sign, only the norms of the product form bound an estimate.
  const bool multiplies = pairs.traits.sums_products && pairs.depth > 0 && AllowsProducts(pairs);
  return multiplies && Takes(Way::kProduct, packs) ? Form::kProduct : Form::kSinglePairs;
}

template <class T>
Form ChooseSearchForm(const Pairs& pairs, int64_t k, bool y_searches, bool reads_codes) {
  if (reads_codes) return Form::kInteger;
  const auto m = static_cast<double>(pairs.x.rows), n = static_cast<double>(pairs.y.rows);
  const bool integers_pay =
      IntegersBeatFloats() &&
      pairs.depth >= (y_searches ? kMinIntegerDepthIfYSearches : kMinIntegerDepth) &&
      m * n >=
          (kPairsPerCodedRow + kTermsPerCodedRow / static_cast<double>(pairs.depth)) * (m + n) +
              kPairsPerCentre &&
      k * kCandidatesPerNeighbour <= pairs.y.rows;
  if (AllowsCodes(pairs) && IntegersRun() && Takes(Way::kInteger, integers_pay))
    return Form::kInteger;
  return ChooseFloatForm<T>(pairs, true);
}

template <class T>
SearchRoute ChooseSearchRoute(const Context& context, const NeighbourJob& given) {
  if (const auto tree = ChooseTreeRoute<T>(given, given.k)) return {.tree = tree};
  SearchRoute route;
  route.copies_y = HasScatteredY(given.pairs) &&
                   Takes(Way::kCopied, given.pairs.x.rows >=
                                           given.pairs.y.rows / given.k / kCopiesPerScatteredRow);
  // The rows of y can search too, as they do for Chamfer, but only for their one nearest point.
  route.swaps = given.k == 1 && !given.of_y && !given.exclude_self && !given.mask && !given.index &&
                Takes(Way::kSwapped,
                      IsTall<T>(given.pairs) || (given.pairs.y.rows <= kMostSwappedCandidates &&
                                                 given.pairs.x.rows > 2 * given.pairs.y.rows));
  const Pairs pairs = route.swaps ? given.pairs.Swapped() : given.pairs;
  const bool y_searches = route.swaps || given.of_y;
  const int64_t m = pairs.x.rows, n = pairs.y.rows, k = given.k, batches = pairs.batches();

  const int64_t wanted =
      WorkersFor(context, WorkOf(pairs), context.threads) == 1 ? 1 : BlocksFor(context);
  Tiling& tiling = route.tiling;
  route.reads_codes = ReadsCodes(given);
  const Form form = ChooseSearchForm<T>(pairs, k, y_searches, route.reads_codes);
  const bool keeps_keys = y_searches && (form >= Form::kProduct || pairs.depth > kMostUnkeptDepth);
  route.finer = ChooseFloatForm<T>(pairs, false);
  tiling = ChooseTiling<T>(pairs, form, keeps_keys, wanted);
  tiling.x_rows =
      std::min<int64_t>(tiling.x_rows, RoundUp(CeilDiv(kNeighboursPerBlock, k), kStripRows));
  if (k > 1 && pairs.depth < kShortRowDepth)
    tiling.x_rows = std::min(tiling.x_rows, kMostListsOfShortRows);
  // Each piece of x packs y again, and each part of y fills the lists again and has them merged.
  // Pieces and parts in the ratio of those two costs waste the least.
  const double listing = static_cast<double>(m) *
                         static_cast<double>(kMeasuresPerNeighbour * k + kSpareCandidates) *
                         (CyclesOfSinglePair<T>(pairs) + kCyclesPerListing);
  const double packing =
      static_cast<double>(n) * static_cast<double>(pairs.depth + kLanes<T>) * kCyclesPerPackedValue;
  const int64_t workers = wanted == 1 ? 1 : CeilDiv(context.threads, batches);
  const int64_t least_pieces = std::lround(
      std::min<double>(std::sqrt(static_cast<double>(workers) * listing / packing), workers));
  int64_t shares = std::max(CeilDiv(m, tiling.x_rows), y_searches ? 1 : least_pieces);
  if (shares > workers) shares = RoundUp(shares, workers);
  tiling.x_rows = std::min<int64_t>(tiling.x_rows, RoundUp(CeilDiv(m, shares), kStripRows));
  const int64_t x_pieces = CeilDiv(m, tiling.x_rows), y_pieces = CeilDiv(n, tiling.y_rows);

  // Where lists are cheap, more parts than workers even out their loads.
  const int64_t tasks = listing * kBlocksPerThread < packing ? CeilDiv(wanted, batches) : workers;
  const int64_t useful_parts =
      std::min(CeilDiv(tasks, x_pieces), CeilDiv(n, kCandidatesPerNeighbour * k));
  const bool splits = Takes(Way::kMerged, useful_parts > 1 && x_pieces < 2 * workers);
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

// Whether to try queries in the lanes first. The route then runs only if they refuse the data.
template <class T>
bool TriesQueryLanes(const Context& context, const NeighbourJob& job, const SearchRoute& route) {
  if (!AllowsQueryLanes(job) || !Takes(Way::kQueryLanes, job.pairs.x.rows > kStripRows))
    return false;
  const auto batches = static_cast<double>(job.pairs.batches());
  const double otherwise =
      batches * (route.tree ? route.tree->nanoseconds : NanosecondsOfScan<T>(job, 1));
  const int workers = WorkersFor(context, otherwise * kWorkPerNanosecond, context.threads);
  const auto in_lanes = [&](const Pairs& pairs) {
    // Few queries leave some workers idle, which another route would have used.
    const LaneShares shares(pairs, workers);
    return shares.nanoseconds *
           std::max(1.0, workers / (batches * static_cast<double>(shares.x.per_batch())));
  };
  const double both = in_lanes(job.pairs) + (job.of_y ? in_lanes(job.pairs.Swapped()) : 0);
  return Takes(Way::kQueryLanes, IntegersBeatFloats() && both < otherwise);
}

template <class T>
SearchRoute ChooseRadiusRoute(const Context& context, const NeighbourJob& job) {
  if (const auto tree = ChooseTreeRoute<T>(job, std::min(job.k, kUsualNeighbours)))
    return {.tree = tree};
  const Pairs& pairs = job.pairs;
  SearchRoute route;
  route.copies_y = HasScatteredY(pairs) && Takes(Way::kCopied, pairs.x.rows > kStripRows);
  route.reads_codes = ReadsCodes(job);
  route.finer = ChooseFloatForm<T>(pairs, false);
  route.tiling =
      ChooseTiling<T>(pairs, ChooseSearchForm<T>(pairs, 1, false, route.reads_codes), false, 1);
  // Only x is split among the threads, as a list must be sorted as a whole.
  const int64_t shares =
      CeilDiv(WorkersFor(context, WorkOf(pairs), context.threads), pairs.batches());
  const int64_t pieces = RoundUp(CeilDiv(pairs.x.rows, route.tiling.x_rows), shares);
  route.tiling.x_rows = static_cast<int>(CeilDiv(pairs.x.rows, pieces));
  return route;
}

struct SamplingRoute {
  bool in_tree = false;
  int64_t parts = 1;  // So many tasks share the rows of each pick.
};

inline SamplingRoute ChooseSamplingRoute(const Context& context, const FarthestJob& job) {
  const Pairs& pairs = job.pairs;
  if (AllowsTree(pairs) && Takes(Way::kTree, SamplingInTreePays(job))) return {.in_tree = true};
  const double work_of_pick =
      static_cast<double>(pairs.x.rows) * WorkOfPair(pairs.depth, pairs.traits.cost);
  const int workers = WorkersFor(context, work_of_pick, context.threads);
  return {.parts = Takes(Way::kMerged, workers > pairs.batches()) ? std::max(workers, 2) : 1};
}

}  // namespace calipers::cpu::CALIPERS_ISA

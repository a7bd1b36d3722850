// Chooses the route of a reduction and its gradients, from the shapes alone.
//
// A pass sums over the other side for each row of its own side. The result takes one pass for x.
// The gradients of both sides come from one pass too, except in a tree, where each side skips pairs
// of its own.
#pragma once

#include "cpu/gradient/block_slopes.h"
#include "cpu/pairs/tiling.h"
#include "cpu/reduce/tuning.h"
#include "cpu/search/tree/tree.h"
#include "math/reductions.h"

namespace calipers::cpu::CALIPERS_ISA {

struct PassRoute {
  Tiling tiling{};
  int64_t parts = 1;  // So many tasks share the other side, and their sums are merged.
  bool pairs_in_lanes = false;
  double work = 0;
};

struct ReductionRoute {
  bool in_tree = false;  // Both sides are sorted, and boxes that cannot matter are skipped.
  bool mirrors = false;  // If the sides turn out to be one set, each pair is computed once.
  PassRoute of_result, of_x, of_y;
};

template <class T>
PassRoute ChoosePassRoute(const ReductionJob& job, const Pairs& pairs, bool in_tree,
                          bool backward) {
  const int64_t m = std::max<int64_t>(pairs.x.rows, 1), n = std::max<int64_t>(pairs.y.rows, 1);
  PassRoute route;
  Tiling& tiling = route.tiling;
  // Only the direct form takes a scale for each column.
  tiling.form = ChooseForm(pairs, PackingPays<T>(pairs), job.scale_count == 1 && !in_tree);
  const int most_x_rows = backward || m < 4 * kBlockRows ? kSmallPieceRows : kBlockRows;
  const int most_y_rows = backward ? kGradientBlock : kPlainTermVectors * kLanes<T>;
  tiling.x_rows = in_tree ? kSmallPieceRows : EvenShare(m, most_x_rows, kStripRows);
  tiling.y_rows = in_tree ? most_y_rows : EvenShare(n, most_y_rows, kPanelWidth<T>);
  route.pairs_in_lanes = backward && TakesPairLanes<T>(pairs);
  route.work = WorkOf(pairs, WorkOfPair(pairs.depth, pairs.traits.cost) * (backward ? 3 : 1) +
                                 static_cast<double>(kWorkPerTerm + job.width));
  const int64_t wanted = std::min<double>(kReductionTasks, route.work / kWorkPerBlock + 1);
  const int64_t parts = wanted / (pairs.batches() * CeilDiv(m, tiling.x_rows)) / 2;
  if (!in_tree && Takes(Way::kMerged, parts > 1))
    route.parts = std::min(std::max<int64_t>(parts, 2), CeilDiv(n, tiling.y_rows));
  return route;
}

template <class T>
ReductionRoute ChooseReductionRoute(const ReductionJob& job) {
  const Pairs& pairs = job.pairs;
  const bool decays =
      math::VisitReduction(job.reduction, []<class Terms>(Terms) { return Terms::kDecays; });
  const int64_t fewer = std::min(pairs.x.rows, pairs.y.rows);
  ReductionRoute route;
  route.in_tree = decays && fewer > 0 && AllowsTree(pairs) &&
                  Takes(Way::kTree, fewer >= kLeastSortedPoints && pairs.depth <= kMostSortedDepth);
  route.of_result = ChoosePassRoute<T>(job, pairs, route.in_tree, false);
  route.mirrors =
      !route.in_tree && !job.gradients && !job.in_logs() && !job.x_lengths && !job.y_lengths &&
      pairs.x.rows == pairs.y.rows &&
      Takes(Way::kMirrored, fewer >= kLeastMirroredPoints && job.width <= kMostMirroredWidth);
  if (!job.gradients) return route;
  route.of_x = ChoosePassRoute<T>(job, pairs, route.in_tree, true);
  route.of_y = ChoosePassRoute<T>(job, pairs.Swapped(), route.in_tree, true);
  return route;
}

}  // namespace calipers::cpu::CALIPERS_ISA

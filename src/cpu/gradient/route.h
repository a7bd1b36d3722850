// Chooses the route of the gradients of cdist and pdist.
#pragma once

#include "cpu/gradient/block_slopes.h"
#include "cpu/gradient/schedule.h"
#include "cpu/pairs/batch_group.h"
#include "cpu/pairs/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {

struct GradientRoute {
  bool in_batch_lanes = false;
  bool swaps = false;
  bool pairs_in_lanes = false;  // Otherwise columns are.
  Form remeasuring = Form::kSinglePairs;
  GradientSchedule schedule{};  // NOLINT(readability-redundant-member-init): it may be left out
  double work = 0;
  int64_t band = 0;  // A task takes this many columns.
};

template <class T>
GradientRoute ChooseGradientRoute(const Context& context, const DistanceBackwardJob& job) {
  const bool remeasures = math::Remeasures(job.pairs);
  // A broadcast set's gradient would be a sum across lanes.
  const bool broadcasts = job.pairs.x.repeats != 1 || job.pairs.y.repeats != 1;
  if (!broadcasts && !remeasures && TakesBatchLanes(job.pairs)) return {.in_batch_lanes = true};

  // The blocks need an x that wants its gradient. They weigh a row of x at a time, which against
  // few rows of y would cost more than its pairs.
  const bool tall = IsTall<T>(job.pairs) && job.pairs.y.rows < kLanes<T>;
  const bool swaps = !job.grad_x || (job.grad_y && job.pairs.pairing == Pairing::kCross &&
                                     Takes(Way::kSwapped, tall));
  const Pairs pairs = swaps ? job.pairs.Swapped() : job.pairs;
  const int64_t depth = pairs.depth, padded_depth = RoundUp(depth, kLanes<T>);

  const GradientSchedule schedule(pairs);
  const double work = WorkOf(pairs, WorkOfPair(padded_depth, pairs.traits.cost + 1));
  // Columns are independent, but each band of them weighs the pairs again.
  const int threads = WorkersFor(context, work, context.threads);
  const int64_t tracks_per_thread = pairs.pairing == Pairing::kCross ? 2 : 4;
  const bool splits =
      pairs.x.shared_batches * schedule.tracks() < tracks_per_thread * threads && !remeasures;
  return {.swaps = swaps,
          .pairs_in_lanes = TakesPairLanes<T>(pairs),
          .remeasuring =
              remeasures ? ChooseForm(pairs, PackingPays<T>(pairs), false) : Form::kSinglePairs,
          .schedule = schedule,
          .work = work,
          .band = RoundUp(CeilDiv(depth, splits ? threads : 1), 2 * kGradientWidth<T>)};
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The search for the one nearest of short rows, as in k-means and the Chamfer loss of small
// clouds. Lanes are queries, so that a pair costs only its products and one minimum.
#pragma once

#include "core/neighbour_job.h"
#include "cpu/pairs/driver.h"
#include "cpu/pairs/integer_form.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

inline bool AllowsQueryLanes(const NeighbourJob& job) {
  const Pairs& pairs = job.pairs;
  return job.k == 1 && !job.exclude_self && pairs.traits.sums_squares && pairs.depth > 0 &&
         pairs.depth <= kMostLaneDepth && IntegersRun();
}

// Estimates the search of one query among so many coded points.
inline double NanosecondsOfLane(int64_t points, int64_t depth) {
  const auto words = static_cast<double>(CeilDiv(depth, 2));
  return 8 + 0.8 * words + (0.09 + 0.115 * words) * static_cast<double>(points) / kLanes<float>;
}

// Cuts the rows of x into tasks, and estimates the time of them all together.
struct LaneShares {
  LaneShares(const Pairs& pairs, int64_t threads) {
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const int64_t m = RoundUp(pairs.x.rows, kPanelWidth<float>), n = pairs.y.rows;
    // A worker keeps the codes of one span, and else codes the points again for each task.
    const bool keeps_codes = n <= kLaneSpanRows && pairs.batches() == 1;
    const int64_t workers = CeilDiv(threads, pairs.batches());
    const int64_t parts =
        std::max(workers * (keeps_codes ? kBlocksPerThread : 1), CeilDiv(m, kMostLaneQueries));
    x = {pairs.x.rows, RoundUp(CeilDiv(m, parts), kPanelWidth<float>)};
    const int64_t codings = keeps_codes ? std::min(workers, x.per_batch()) : x.per_batch();
    nanoseconds = real(pairs.batches()) *
                  (real(codings) * (500 + real(n) * (1.1 + 0.25 * real(pairs.depth))) +
                   real(m) * NanosecondsOfLane(n, pairs.depth));
  }

  Pieces x;
  double nanoseconds;
};

// Searches for the rows of x. Returns false if it refuses the data, or if the driver only counts.
// Another route must then write all of the results.
template <class T>
bool SearchInQueryLanes(Driver& driver, const NeighbourJob& job, const MetricKernels<T>& kernels);

}  // namespace calipers::cpu::CALIPERS_ISA

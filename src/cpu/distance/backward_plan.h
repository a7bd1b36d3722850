// How a backward job is cut into tiles, and the state that its workers share.
#pragma once

#include <optional>

#include "cpu/distance/gradient_schedule.h"
#include "cpu/distance/gradient_totals.h"

namespace calipers::cpu::CALIPERS_ISA {

inline constexpr int kX = GradientSchedule::kX;
inline constexpr int kY = GradientSchedule::kY;

// One of the two sets, cut into tiles of rows. A batch that only this set has is just more rows of
// it, so a broadcast partner's gradient is summed on the way.
struct Side {
  int64_t rows, own_batches;
  int64_t batch_step;  // From one of its own batches to the next, in batches of the pairs.

  int64_t tiles_per_batch() const { return CeilDiv(rows, kGradientTile); }
  int64_t tiles() const { return own_batches * tiles_per_batch(); }

  RowTile Tile(const Pairs& pairs, int64_t shared, int64_t tile) const {
    const int64_t own = tile / tiles_per_batch();
    const int64_t row = tile % tiles_per_batch() * kGradientTile;
    return {shared * own_batches + own,
            shared * pairs.x_batches * pairs.y_batches + own * batch_step, row,
            static_cast<int>(std::min<int64_t>(rows - row, kGradientTile))};
  }
};

// A job in which x wants its gradient, and how it is divided.
struct BackwardPlan {
  explicit BackwardPlan(const DistanceBackwardJob& given)
      : job(given),
        sides{{{job.pairs.m, job.pairs.x_batches, job.pairs.y_batches},
               {job.pairs.n, job.pairs.y_batches, 1}}},
        schedule(Orient(), job.pairs.shared_batches) {}

  bool self() const { return job.pairs.pairing != Pairing::kCross; }

  DistanceBackwardJob job;
  std::array<Side, 2> sides;
  GradientSchedule schedule;

 private:
  // A distance does not care which of its points is x.
  std::array<int64_t, 2> Orient() {
    if (!job.grad_x) {
      std::swap(sides[kX], sides[kY]);
      std::swap(job.pairs.x, job.pairs.y);
      std::swap(job.pairs.m, job.pairs.n);
      std::swap(job.grad_x, job.grad_y);
      std::swap(job.grad.row_stride, job.grad.column_stride);
      std::swap(job.dist.row_stride, job.dist.column_stride);
    }
    return {sides[kX].tiles(), sides[kY].tiles()};
  }
};

// The part of the workspace that all workers share.
template <class T>
struct SharedState {
  SharedState(const BackwardPlan& plan, int64_t turn_count, Arena& arena)
      : turns(arena.Take<int>(turn_count)) {
    const DistanceBackwardJob& job = plan.job;
    for (int side = kX; side <= (job.grad_y ? kY : kX); ++side) {
      totals[side].emplace(
          job.pairs, side == kX ? job.pairs.x : job.pairs.y, side == kX ? *job.grad_x : *job.grad_y,
          job.pairs.shared_batches * plan.sides[side].own_batches, plan.sides[side].rows,
          plan.schedule.Replicas(side), plan.schedule.Contributions(side), arena);
    }
  }

  int* turns;  // For each slot of the schedule, the round whose task may have it.
  std::array<std::optional<GradientTotals<T>>, 2> totals;
};

}  // namespace calipers::cpu::CALIPERS_ISA

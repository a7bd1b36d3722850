// One of the two sets of some Pairs. Its points are numbered through its own batches.
#pragma once

#include "core/distance_job.h"

namespace calipers {

struct PointSet {
  constexpr PointSet(const Pairs& pairs, bool of_x)
      : is_x(of_x),
        rows(of_x ? pairs.m : pairs.n),
        shared_batches_(pairs.shared_batches),
        x_batches_(pairs.x_batches),
        y_batches_(pairs.y_batches) {}

  constexpr int64_t batches() const { return shared_batches_ * own_batches(); }
  constexpr int64_t points() const { return batches() * rows; }

  // How many batches of the pairs have each of the set's own.
  constexpr int64_t repeats() const { return is_x ? y_batches_ : x_batches_; }

  constexpr int64_t OwnBatchOf(int64_t batch) const {
    if (repeats() == 1) return batch;
    const int64_t both = x_batches_ * y_batches_;
    return batch / both * own_batches() + (is_x ? batch % both / y_batches_ : batch % y_batches_);
  }
  constexpr int64_t FirstPointOf(int64_t batch) const { return OwnBatchOf(batch) * rows; }

  // A batch of the pairs that has one of the set's own batches.
  constexpr int64_t BatchOf(int64_t own, int64_t repeat = 0) const {
    if (repeats() == 1) return own;
    const int64_t alone = own % own_batches();
    return own / own_batches() * x_batches_ * y_batches_ +
           (is_x ? alone * y_batches_ + repeat : repeat * y_batches_ + alone);
  }

  bool is_x;
  int64_t rows;

 private:
  constexpr int64_t own_batches() const { return is_x ? x_batches_ : y_batches_; }

  int64_t shared_batches_, x_batches_, y_batches_;
};

}  // namespace calipers

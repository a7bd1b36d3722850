// Checked neighbour searches, in the form that every back end takes.
#pragma once

#include <optional>

#include "core/distance_job.h"

namespace calipers {

// Matrices of k columns, with a row for each point that searches.
struct NeighbourLayout {
  MatrixLayout distances, indices;
};

// Both sets have rows, and k is at least 1.
struct NeighbourJob {
  NeighbourJob Swapped() const {
    return {pairs.Swapped(), k, exclude_self, y_lengths, x_lengths, of_y, of_x};
  }

  Pairs pairs;
  int64_t k;
  bool exclude_self;
  std::optional<MatrixLayout> x_lengths, y_lengths;
  // A side searches if it has a place for its neighbours. If y does, as for Chamfer, k is 1.
  std::optional<NeighbourLayout> of_x, of_y;
};

// There may be no pairs, and the gradients are then zero. One that is wanted is never empty.
struct NeighbourBackwardJob {
  Pairs pairs;
  int64_t k;
  MatrixLayout grad, indices;
  std::optional<MatrixLayout> grad_x, grad_y;
};

}  // namespace calipers

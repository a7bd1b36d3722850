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
  Pairs pairs;
  int64_t k;
  bool exclude_self;
  std::optional<MatrixLayout> x_lengths, y_lengths;
  NeighbourLayout of_x;
  std::optional<NeighbourLayout> of_y;  // For Chamfer, where k is 1.
};

// There may be no pairs, and the gradients are then zero. One that is wanted is never empty.
struct NeighbourBackwardJob {
  Pairs pairs;
  int64_t k;
  MatrixLayout grad, indices;
  std::optional<MatrixLayout> grad_x, grad_y;
};

}  // namespace calipers

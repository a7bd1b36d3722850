// Checked searches, in the form that every back end takes.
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
  // This is only for a search that may find any row of y, and has no index.
  NeighbourJob Swapped() const {
    return {pairs.Swapped(), k, exclude_self, y_lengths, x_lengths, of_y, of_x};
  }

  Pairs pairs;
  int64_t k;
  bool exclude_self;  // Row i of x then does not find row self_offset + i of y.
  std::optional<MatrixLayout> x_lengths, y_lengths;
  // A side searches if it has a place for its neighbours. If y does, as for Chamfer, k is 1.
  std::optional<NeighbourLayout> of_x, of_y;
  int64_t self_offset = 0;
  std::optional<MatrixLayout> mask =
      std::nullopt;                         // One row of bools says which rows of y may be found.
  std::optional<int> index = std::nullopt;  // The operand that an IndexJob wrote for y.
};

// Flat lists hold the neighbours of one query after another. This is where a query's first offset
// lies, as the batch offset plus its row. The next offset ends its list.
struct FlatLists {
  MatrixLayout offsets;
  int64_t capacity;  // The flat arrays have this many entries.
};

// Here k bounds each list, and neither side has a place for matrices of neighbours.
struct RadiusJob : NeighbourJob {
  double radius;
  FlatLists lists;
  int distances, indices;  // These operands are absent if the capacity is 0.
  // Whether the offsets are to be written, and the lists only if they fit. Else they are given.
  bool counts;
};

// The points are the y of the pairs. They have rows, and only one batch.
struct IndexJob {
  Pairs pairs;
  int index;
};

// The points are the x of the pairs. They have rows, and k is at least 1.
struct FarthestJob {
  Pairs pairs;
  int64_t k, start;
  std::optional<MatrixLayout> lengths;
  MatrixLayout indices;
};

// There may be no pairs, and the gradients are then zero. One that is wanted is never empty.
struct NeighbourBackwardJob {
  Pairs pairs;
  int64_t k;  // For flat lists this is their capacity, or 0 if there are no queries.
  MatrixLayout grad, indices;
  std::optional<MatrixLayout> grad_x, grad_y;
  std::optional<FlatLists> lists = std::nullopt;  // If this is set, `grad` and `indices` are flat.
};

}  // namespace calipers

// One of the two sets of points that an operator pairs up.
#pragma once

#include <cstdint>
#include <utility>

#include "core/tensor.h"

namespace calipers {

// A batch of matrices, with strides in elements.
struct MatrixLayout {
  MatrixLayout Transposed() const { return {operand, batch_strides, column_stride, row_stride}; }

  int operand = 0;     // Its place among the kernel's pointers.
  Dims batch_strides;  // Along Pairs::batch_shape, with 0 where the tensor is broadcast.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// A side's own batches are those that its tensor really holds. Broadcasting repeats each of them
// over the batches that only the other side has, and the results are the batches of the pairs.
struct Side {
  constexpr int64_t own_batches() const { return shared_batches * lone_batches; }
  constexpr int64_t point_count() const { return own_batches() * rows; }

  // The own batch that a batch of the pairs takes its points from.
  constexpr int64_t OwnBatchOf(int64_t batch) const {
    if (repeats == 1) return batch;
    const int64_t both = lone_batches * repeats;
    return batch / both * lone_batches + (is_x ? batch % both / repeats : batch % lone_batches);
  }

  // Points are numbered through the own batches.
  constexpr int64_t FirstPointOf(int64_t batch) const { return OwnBatchOf(batch) * rows; }

  // One of the batches of the pairs that repeat an own batch.
  constexpr int64_t BatchOf(int64_t own_batch, int64_t repeat = 0) const {
    if (repeats == 1) return own_batch;
    const int64_t lone = own_batch % lone_batches;
    return own_batch / lone_batches * lone_batches * repeats +
           (is_x ? lone * repeats + repeat : repeat * lone_batches + lone);
  }

  constexpr const char* name() const { return is_x ? "x" : "y"; }

  MatrixLayout points;
  int64_t rows;
  // These count the batches that both sides have, this one alone, and the other one alone.
  int64_t shared_batches, lone_batches, repeats;
  // Whether the caller passed it as x. Swapping the sides does not change that.
  bool is_x;
};

}  // namespace calipers

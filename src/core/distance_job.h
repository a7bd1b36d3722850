// Checked distance problems, in the form that every back end takes.
#pragma once

#include <cstdint>
#include <optional>

#include "core/metric.h"
#include "core/tensor.h"

namespace calipers {

// A batch of matrices, with strides in elements.
struct MatrixLayout {
  int operand = 0;     // Its place among the kernel's pointers.
  Dims batch_strides;  // Along Pairs::batch_shape; 0 where the tensor is broadcast.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

enum class Pairing : uint8_t {
  kCross,      // Each row of x with each row of y.
  kSelf,       // y is x, and the whole matrix is stored.
  kCondensed,  // y is x, and the pairs i < j are stored in one row.
};

// The pairs of rows of x (batch, m, d) and y (batch, n, d).
struct Pairs {
  Pairing pairing;
  Formula formula;
  double p;
  DType dtype;
  Device device;
  int64_t m, n, d;

  // The batch dimensions are ordered: first those that x and y both have, then those of x alone,
  // then those of y alone. So a batch's number is (shared * x_batches + a) * y_batches + b.
  Dims batch_shape;
  int64_t shared_batches, x_batches, y_batches;

  MatrixLayout x, y;

  constexpr int64_t batches() const { return shared_batches * x_batches * y_batches; }

  constexpr int64_t BatchOffset(const MatrixLayout& layout, int64_t batch) const {
    int64_t offset = 0;
    for (int i = batch_shape.rank() - 1; i > 0 && batch > 0; --i) {
      offset += batch % batch_shape[i] * layout.batch_strides[i];
      batch /= batch_shape[i];
    }
    return batch_shape.rank() == 0 ? 0 : offset + batch * layout.batch_strides[0];
  }

  // Where pair (i, j) lies in a matrix of distances or of their gradients.
  constexpr int64_t PairOffset(const MatrixLayout& layout, int64_t i, int64_t j) const {
    if (pairing != Pairing::kCondensed) return i * layout.row_stride + j * layout.column_stride;
    return CondensedIndex(i, j) * layout.column_stride;
  }
  constexpr int64_t CondensedIndex(int64_t i, int64_t j) const {
    return i * (2 * n - i - 1) / 2 + j - i - 1;
  }
};

struct DistanceJob {
  Pairs pairs;
  MatrixLayout out;
  std::optional<int> scales;  // The operand with a factor for each column's differences.
};

// There may be no pairs, and the gradients are then zero. One that is wanted is never empty.
struct DistanceBackwardJob {
  Pairs pairs;
  MatrixLayout grad, dist;
  std::optional<MatrixLayout> grad_x, grad_y;
};

}  // namespace calipers

// Checked distance problems, in the form that every back end takes.
#pragma once

#include <cstdint>
#include <optional>

#include "core/metric.h"
#include "core/side.h"

namespace calipers {

enum class Pairing : uint8_t {
  kCross,      // Each row of x meets each row of y.
  kSelf,       // y is x, and the whole matrix is stored.
  kCondensed,  // y is x, and the pairs i < j are stored in one row.
};

// The pairs of rows of x (batch, m, depth) and y (batch, n, depth).
struct Pairs {
  // Every metric is symmetric, so a back end may let the sides change places.
  Pairs Swapped() const {
    Pairs swapped = *this;
    std::swap(swapped.x, swapped.y);
    return swapped;
  }

  // Gives the same pairs as if neither side were broadcast, for results that each batch has its own
  // of.
  Pairs InEachBatch() const {
    Pairs spread = *this;
    for (Side* side : {&spread.x, &spread.y}) {
      side->shared_batches = batches();
      side->lone_batches = side->repeats = 1;
    }
    return spread;
  }

  constexpr int64_t batches() const { return x.own_batches() * x.repeats; }
  constexpr int64_t count() const { return batches() * x.rows * y.rows; }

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
    return i * (2 * y.rows - i - 1) / 2 + j - i - 1;
  }

  Pairing pairing;
  Formula formula;
  Traits traits;
  double p;  // It is 2 for a metric that takes none.
  DType dtype;
  Device device;
  int64_t depth;  // The number of columns.

  // First come the dimensions that both sides have, then those of the caller's x alone, and then
  // those of its y alone.
  Dims batch_shape;
  Side x, y;
};

struct DistanceJob {
  DistanceJob Swapped() const { return {pairs.Swapped(), out.Transposed(), scales}; }

  Pairs pairs;
  MatrixLayout out;
  std::optional<int> scales;  // The operand with a factor for each column.
};

// There may be no pairs, and the gradients are then zero. One that is wanted is never empty.
struct DistanceBackwardJob {
  DistanceBackwardJob Swapped() const {
    return {pairs.Swapped(), grad.Transposed(), dist.Transposed(), grad_y, grad_x};
  }

  Pairs pairs;
  MatrixLayout grad, dist;
  std::optional<MatrixLayout> grad_x, grad_y;
};

// How fast the gradients for an incoming `grad` change. Each has all batches of the pairs.
struct GradientRates {
  MatrixLayout grad, of_x, of_y;
};

// The points move along dx and dy. There is a batch, but either set may lack rows.
struct TangentJob {
  Pairs pairs;
  MatrixLayout dx, dy, dist, tangent;
  std::optional<GradientRates> rates;
};

}  // namespace calipers

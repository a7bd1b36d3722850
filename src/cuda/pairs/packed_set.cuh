// The points as the loops see them. If the metric normalises, packing finds a normaliser for each
// row, loading applies it, and unpacking takes a gradient back through it. Other metrics see the
// rows as they are stored.
#pragma once

#include "cuda/pairs/job_metric.cuh"
#include "cuda/queue.h"

namespace calipers::cuda {

// Packing may round. A loop then loads either the rounded values, or what rounding took from them.
// The slopes of a metric that normalises are linear, so a gradient is the sum over both pieces.
using Piece = math::UnitPart;

// The rows of one batch of a side.
template <class T>
struct Points {
  __device__ Points From(int64_t row, int64_t column = 0) const {
    return {stored.From(row, column), normalisers ? normalisers + row : nullptr, rows - row, piece};
  }

  // Whether the loops can take the bytes as they are stored.
  __device__ bool AreStoredPacked() const {
    return stored.dtype == kDTypeOf<T> && normalisers == nullptr;
  }

  // Turns a stored value of a row into what the metric's steps and slopes take.
  __device__ T Packed(T value, int64_t row) const {
    return normalisers ? math::ToUnit(value, normalisers[row], piece) : value;
  }
  __device__ T At(int64_t row, int64_t column) const { return Packed(stored.At(row, column), row); }

  Matrix<T> stored;
  const math::Normaliser<T>* normalisers;
  int64_t rows;
  Piece piece;
};

// The memory behind a Side, which may take only a slab of the rows of each batch.
template <class T>
struct PackedSet {
  __device__ Points<T> In(const Pairs& pairs, const Side& side, int64_t batch, Piece piece) const {
    const MatrixLayout& layout = side.points;
    const Matrix<T> first = {data, pairs.dtype, layout.row_stride, layout.column_stride};
    return {first.Shifted(pairs.BatchOffset(layout, batch) + first_row * layout.row_stride),
            normalisers ? normalisers + side.OwnBatchOf(batch) * stored_rows + first_row : nullptr,
            side.rows, piece};
  }

  void* data;
  int64_t stored_rows;
  int64_t first_row = 0;
  const math::Normaliser<T>* normalisers = nullptr;
};

// Everything that a kernel needs to pair up two sides.
template <class T>
struct PackedPairs {
  PackedPairs(const Pairs& given, const Pointers& data)
      : pairs(given),
        metric(given),
        x{data[given.x.points.operand], given.x.rows},
        y{data[given.y.points.operand], given.y.rows} {}

  // This must come before any kernel that loads Points. Single pairs do not need it.
  void EnqueuePacking(Queue& queue);

  // Whether packing rounds the rows. They then have remainders, and gradients must be unpacked.
  CALIPERS_INLINE bool rounds() const { return pairs.traits.normalises; }
  CALIPERS_INLINE int piece_count() const { return rounds() ? 2 : 1; }

  // A sum is added up in runs of so many columns, which is a power of two. A maximum needs no runs.
  CALIPERS_INLINE int64_t run_depth() const {
    return !pairs.traits.additive ? kMaxSize : rounds() ? kRoundedRunDepth : kRunDepth;
  }

  // Turns the contiguous gradient of the packed rows of x into that of its stored rows.
  void EnqueueUnpacking(const Queue& queue, T* gradient, const Matrices<T>& out) const;

  // Gives the same memory as other pairs.
  PackedPairs As(const Pairs& other) const {
    PackedPairs changed = *this;
    changed.pairs = other;
    if (other.formula != pairs.formula) changed.metric = JobMetric<T>(other);
    return changed;
  }

  PackedPairs Swapped() const {
    PackedPairs swapped = *this;
    swapped.pairs = pairs.Swapped();
    std::swap(swapped.x, swapped.y);
    return swapped;
  }

  __device__ Points<T> X(int64_t batch, Piece piece = Piece::kRounded) const {
    return x.In(pairs, pairs.x, batch, piece);
  }
  __device__ Points<T> Y(int64_t batch, Piece piece = Piece::kRounded) const {
    return y.In(pairs, pairs.y, batch, piece);
  }

  // In a set against itself the lower row is x, as a repair's last bit can depend on the order.
  __device__ RowPair<T> Pair(int64_t batch, int64_t i, int64_t j, Team team = {}) const {
    const Row<T> first = {X(batch).stored.From(i), team};
    const Row<T> second = {Y(batch).stored.From(j), team};
    const bool mirrored = pairs.pairing != Pairing::kCross && i > j;
    return {mirrored ? second : first, mirrored ? first : second, pairs.depth};
  }

  Pairs pairs;
  JobMetric<T> metric;
  PackedSet<T> x, y;
};

// Calls body with a zero of the type that the pairs are summed in.
template <class Body>
auto InAccumulatorOf(const Pairs& pairs, const Body& body) {
  return pairs.dtype == DType::kFloat64 ? body(double{}) : body(float{});
}

}  // namespace calipers::cuda

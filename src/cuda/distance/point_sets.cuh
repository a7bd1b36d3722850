// The two sets of points that a kernel pairs up.
#pragma once

#include "core/point_set.h"
#include "cuda/distance/measure.cuh"
#include "cuda/queue.h"

namespace calipers::cuda {

using math::UnitPart;
using math::UnitScale;

// One batch of a set.
template <class T>
struct Points {
  __device__ Points From(int64_t row, int64_t column = 0) const {
    return {values.From(row, column), units ? units + row : nullptr, rows - row};
  }

  // What a metric takes the differences of, given a value of a row.
  __device__ T Compared(T value, int64_t row, UnitPart part = UnitPart::kRounded) const {
    return units ? math::ToUnit(value, units[row], part) : value;
  }
  __device__ T At(int64_t row, int64_t column, UnitPart part = UnitPart::kRounded) const {
    return Compared(values.At(row, column), row, part);
  }

  Matrix<T> values;
  const UnitScale<T>* units;  // For each row, if the metric normalises.
  int64_t rows;
};

// A set, or the same range of rows from each of its batches.
template <class T>
struct Side {
  Side Slice(int64_t first, int64_t count) const {
    return {values.From(first), set, units, first_row + first, count};
  }

  __device__ Points<T> In(const Pairs& pairs, int64_t batch) const {
    return {values.In(pairs, batch), units ? units + set.FirstPointOf(batch) + first_row : nullptr,
            rows};
  }

  Matrices<T> values;
  PointSet set;
  const UnitScale<T>* units = nullptr;
  int64_t first_row = 0;
  int64_t rows = set.rows;
};

// Kernels go by x and y here, which may be swapped or sliced, and take from `pairs` only its
// pairing, depth and batches.
template <class T>
struct PointSets {
  PointSets(const Pairs& given, const Pointers& data)
      : pairs(given),
        measure(given),
        x{Matrices<T>::Of(data, given, given.x), PointSet(given, true)},
        y{Matrices<T>::Of(data, given, given.y), PointSet(given, false)} {}

  // Gives the sets their units, if the metric needs them.
  void MeasureUnits(Queue& queue);

  PointSets Swapped() const {
    PointSets swapped = *this;
    std::swap(swapped.x, swapped.y);
    return swapped;
  }

  // In a set against itself the lower row is x, as a cosine's last bit can depend on the order.
  __device__ RowPair<T> Pair(int64_t batch, int64_t i, int64_t j, Team team = {}) const {
    const Row<T> first = {x.values.In(pairs, batch).From(i), team};
    const Row<T> second = {y.values.In(pairs, batch).From(j), team};
    const bool mirrored = pairs.pairing != Pairing::kCross && i > j;
    return {mirrored ? second : first, mirrored ? first : second, pairs.d};
  }

  Pairs pairs;
  Measure<T> measure;
  Side<T> x, y;
};

// Calls body(sets) with the PointSets of the type that the pairs are summed in.
template <class Body>
void WithPointSets(const Pairs& pairs, const Pointers& data, const Body& body) {
  if (pairs.dtype == DType::kFloat64) return body(PointSets<double>(pairs, data));
  body(PointSets<float>(pairs, data));
}

}  // namespace calipers::cuda

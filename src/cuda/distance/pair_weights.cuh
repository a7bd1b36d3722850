// Turns one tile of incoming gradients and distances into the weights of its pairs.
#pragma once

#include "cuda/distance/point_sets.cuh"
#include "cuda/pack.cuh"

namespace calipers::cuda {

// A value for each pair of some PointSets: a gradient, or a distance.
template <class T>
struct PairValues {
  Matrices<T> matrices;
  bool condensed;
  int64_t first_row = 0;  // Of x, if the matrices hold more than its slice.
};

// Indexed [j][i], so that a thread reads the weights of its rows in packs.
template <class T>
struct WeightTile {
  static constexpr int kStride = kGradientTile + kPackSize<T>;

  alignas(kAccessBytes) T weights[kGradientTile][kStride];
  alignas(kAccessBytes) T scales[kGradientTile][kStride];
};

// For a block of 4 warps. A thread takes 8 neighbouring pairs of a row or of a column, whichever
// makes its warp read neighbouring memory.
template <class T>
struct PairWeights {
  static constexpr int kThreads = 128;
  static constexpr int kPairs = kGradientTile * kGradientTile / kThreads;

  struct Place {
    int64_t batch, i, j;
    int rows, columns;
  };

  // Returns whether any of this thread's weights is unsafe, or for cosine, of nearly parallel rows.
  // Missing pairs get weight and scale 0.
  __device__ __forceinline__ bool Weigh(const PointSets<T>& sets, const Matrix<T>& grads,
                                        const Matrix<T>& dists, const Place& place,
                                        WeightTile<T>& tile) const {
    // Above its diagonal a condensed matrix runs along rows, and below it along columns.
    const bool along_rows = grad.condensed ? place.j >= grad.first_row + place.i
                                           : RunsAlongRows(grads.row_stride, grads.column_stride);
    const int row = along_rows ? Warp() * kPairs : Lane();
    const int column = along_rows ? Lane() : Warp() * kPairs;
    const int64_t i = place.i + row;
    const int64_t j = place.j + column;
    const int count = along_rows ? (column < place.columns ? place.rows - row : 0)
                                 : (row < place.rows ? place.columns - column : 0);
    T g[kPairs] = {};
    T distances[kPairs] = {};
    Fetch(sets.pairs, grad, grads, i, j, along_rows, count, g);
    Fetch(sets.pairs, dist, dists, i, j, along_rows, count, distances);
    if (mirrors) {
      T mirrored[kPairs] = {};
      Fetch(sets.pairs, grad, Transposed(grads), i, j, along_rows, count, mirrored);
#pragma unroll
      for (int n = 0; n < kPairs; ++n) g[n] += mirrored[n];
    }

    bool unsafe = false;
    sets.measure.Visit([&]<class Metric>(const Metric& metric) {
#pragma unroll
      for (int n = 0; n < kPairs; ++n) {
        const auto [weight, scale] = metric.Weigh(g[n], distances[n]);
        if constexpr (Metric::kNormalises) {
          unsafe |= g[n] != 0 && distances[n] < sets.measure.least_sum() / 2;
        } else if constexpr (Metric::kDividesByDistance) {
          unsafe |= math::IsUnsafeWeight<Metric>(g[n], distances[n], weight, least_distance);
        }
        g[n] = weight;
        distances[n] = scale;
      }
    });
    Put(g, along_rows, &tile.weights[column][row]);
    Put(distances, along_rows, &tile.scales[column][row]);
    return unsafe;
  }

  // Weighs the tile again, for the Slope of AnyPower.
  __device__ __noinline__ void WeighRescaled(const PointSets<T>& sets, Place place,
                                             WeightTile<T>& tile) const {
    const Pairs& pairs = sets.pairs;
    const Matrix<T> grads = grad.matrices.In(pairs, place.batch);
    const Matrix<T> dists = dist.matrices.In(pairs, place.batch);
    const int64_t j = place.j + Lane();
#pragma unroll 1
    for (int row = Warp(); row < place.rows && Lane() < place.columns;
         row += kThreads / kWarpSize) {
      const int64_t i = place.i + row;
      const auto fetch = [&](const PairValues<T>& values, const Matrix<T>& matrix) {
        T value[1] = {};
        Fetch(pairs, values, matrix, i, j, true, 1, value);
        return value[0];
      };
      const T g = fetch(grad, grads) + (mirrors ? fetch(grad, Transposed(grads)) : 0);
      const T distance = fetch(dist, dists);
      const double p = sets.measure.p();
      const auto [weight, scale] =
          math::IsOutOfRange(distance, least_distance)
              ? math::RescaledNorm<T>(sets.Pair(place.batch, i, j), p).Weigh(g, p)
              : sets.measure.any_power().Weigh(g, distance);
      tile.weights[Lane()][row] = weight;
      tile.scales[Lane()][row] = scale;
    }
  }

  PairValues<T> grad, dist;
  bool mirrors;  // Each pair stands for its mirror image too.
  T least_distance;

 private:
  __device__ static Matrix<T> Transposed(const Matrix<T>& matrix) {
    return {matrix.data, matrix.dtype, matrix.column_stride, matrix.row_stride};
  }

  // Up to `count` pairs from (i, j) on: down a column if the warp runs along rows.
  template <int kCount>
  __device__ __forceinline__ static void Fetch(const Pairs& pairs, const PairValues<T>& values,
                                               const Matrix<T>& matrix, int64_t i, int64_t j,
                                               bool down, int count, T (&to)[kCount]) {
    i += values.first_row;
    matrix.Visit([&](auto elements) {
      if (values.condensed) {
#pragma unroll
        for (int n = 0; n < kCount; ++n) {
          const int64_t moving = (down ? i : j) + n;
          const int64_t fixed = down ? j : i;
          if (n >= count || moving == fixed) continue;
          to[n] = elements.Load(
              pairs.CondensedIndex(math::Min(moving, fixed), math::Max(moving, fixed)) *
              matrix.column_stride);
        }
      } else {
        const int64_t first = matrix.OffsetOf(i, j);
        const int64_t step = down ? matrix.row_stride : matrix.column_stride;
#pragma unroll
        for (int n = 0; n < kCount; ++n) {
          if (n < count) to[n] = elements.Load(first + n * step);
        }
      }
    });
  }

  __device__ __forceinline__ static void Put(const T (&values)[kPairs], bool down, T* to) {
    if (down) {
#pragma unroll
      for (int n = 0; n < kPairs; n += kPackSize<T>) {
        Pack<T> pack;
#pragma unroll
        for (int v = 0; v < kPackSize<T>; ++v) pack[v] = values[n + v];
        Pack<T>::At(to + n) = pack;
      }
    } else {
#pragma unroll
      for (int n = 0; n < kPairs; ++n) to[n * WeightTile<T>::kStride] = values[n];
    }
  }
};

}  // namespace calipers::cuda

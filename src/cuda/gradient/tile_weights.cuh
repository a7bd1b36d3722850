// Turns one tile of incoming gradients and distances into the weights of its pairs.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

// This holds a gradient or a distance for each pair.
template <class T>
struct PairValues {
  Matrices<T> matrices;
  bool condensed;
  int64_t first_row = 0;  // If x is a slab, it starts at this row of the matrices.
};

// The row of y comes first, so that a thread reads the weights of its rows in packs.
template <class T>
struct WeightTile {
  static constexpr int kStride = kGradientTile + kPackSize<T>;

  alignas(kAccessBytes) T weights[kGradientTile][kStride];
  alignas(kAccessBytes) T references[kGradientTile][kStride];
};

// A block of 4 warps weighs a tile. A thread takes 8 pairs that share a row of x or a row of y,
// whichever makes its warp read neighbouring memory.
template <class T>
struct TileWeights {
  static constexpr int kThreads = 128;
  static constexpr int kPairs = kGradientTile * kGradientTile / kThreads;

  struct Place {
    int64_t batch, i, j;
    int x_rows, y_rows;
  };

  // Returns whether any of this thread's pairs needs care: see math::NeedsCare. A missing pair is
  // weighed with a gradient and a distance of 0.
  __device__ __forceinline__ bool Weigh(const PackedPairs<T>& sets, const Matrix<T>& grads,
                                        const Matrix<T>& dists, const Place& place,
                                        WeightTile<T>& tile) const {
    // The memory of a condensed matrix runs along y above its diagonal, and along x below it.
    const bool along_y = grad.condensed ? place.j >= grad.first_row + place.i
                                        : RunsAlongRows(grads.row_stride, grads.column_stride);
    const int x_row = along_y ? Warp() * kPairs : Lane();
    const int y_row = along_y ? Lane() : Warp() * kPairs;
    const int64_t i = place.i + x_row;
    const int64_t j = place.j + y_row;
    const int count = along_y ? (y_row < place.y_rows ? place.x_rows - x_row : 0)
                              : (x_row < place.x_rows ? place.y_rows - y_row : 0);
    T g[kPairs] = {};
    T distances[kPairs] = {};
    Fetch(sets.pairs, grad, grads, i, j, along_y, count, g);
    // Rows that packing has rounded need their distance to tell whether they need care.
    if (sets.pairs.traits.needs_distance || sets.rounds())
      Fetch(sets.pairs, dist, dists, i, j, along_y, count, distances);
    if (mirrors) {
      T mirrored[kPairs] = {};
      Fetch(sets.pairs, grad, grads.Transposed(), i, j, along_y, count, mirrored);
#pragma unroll
      for (int n = 0; n < kPairs; ++n) g[n] += mirrored[n];
    }
#pragma unroll
    for (int n = 0; n < kPairs; ++n) distances[n] = math::DistanceToWeigh(g[n], distances[n]);

    bool needs_care = false;
    sets.metric.Visit([&]<class Metric>(const Metric& metric) {
#pragma unroll
      for (int n = 0; n < kPairs; ++n) {
        const auto [weight, reference] = metric.Weigh(g[n], distances[n]);
        needs_care |= math::NeedsCare<Metric>(g[n], distances[n], weight, least_distance);
        g[n] = weight;
        distances[n] = reference;
      }
    });
    Put(g, along_y, &tile.weights[y_row][x_row]);
    Put(distances, along_y, &tile.references[y_row][x_row]);
    return needs_care;
  }

  // Weighs the tile again, for the slopes of AnyPower.
  [[gnu::noinline]] __device__ void WeighRescaled(const PackedPairs<T>& sets, Place place,
                                                  WeightTile<T>& tile) const {
    if (Lane() >= place.y_rows) return;
    const Pairs& pairs = sets.pairs;
    const Matrix<T> grads = grad.matrices.In(pairs, place.batch);
    const Matrix<T> dists = dist.matrices.In(pairs, place.batch);
    const int64_t j = place.j + Lane();
#pragma unroll 1
    for (int x_row = Warp(); x_row < place.x_rows; x_row += kThreads / kWarpSize) {
      const int64_t i = place.i + x_row;
      const auto fetch = [&](const PairValues<T>& values, const Matrix<T>& matrix) {
        T value[1] = {};
        Fetch(pairs, values, matrix, i, j, true, 1, value);
        return value[0];
      };
      const T g = fetch(grad, grads) + (mirrors ? fetch(grad, grads.Transposed()) : 0);
      const T distance = math::DistanceToWeigh(g, fetch(dist, dists));
      const double p = sets.metric.p();
      const auto [weight, reference] =
          math::IsOutOfRange(distance, least_distance)
              ? math::RescaledNorm<T>(sets.Pair(place.batch, i, j), p).Weigh(g, p)
              : sets.metric.any_power().Weigh(g, distance);
      tile.weights[Lane()][x_row] = weight;
      tile.references[Lane()][x_row] = reference;
    }
  }

  PairValues<T> grad, dist;
  bool mirrors;  // Whether each pair stands for its mirror image too.
  T least_distance;

 private:
  // Loads up to `count` pairs from (i, j) on. If the warp runs along y, a thread steps along x.
  template <int kCount>
  __device__ __forceinline__ static void Fetch(const Pairs& pairs, const PairValues<T>& values,
                                               const Matrix<T>& matrix, int64_t i, int64_t j,
                                               bool along_y, int count, T (&to)[kCount]) {
    i += values.first_row;
    matrix.Visit([&](auto elements) {
      if (values.condensed) {
#pragma unroll
        for (int n = 0; n < kCount; ++n) {
          const int64_t moving = (along_y ? i : j) + n;
          const int64_t fixed = along_y ? j : i;
          if (n >= count || moving == fixed) continue;
          to[n] = elements.Load(
              pairs.CondensedIndex(math::Min(moving, fixed), math::Max(moving, fixed)) *
              matrix.column_stride);
        }
      } else {
        const int64_t first = matrix.OffsetOf(i, j);
        const int64_t step = along_y ? matrix.row_stride : matrix.column_stride;
#pragma unroll
        for (int n = 0; n < kCount; ++n) {
          if (n < count) to[n] = elements.Load(first + n * step);
        }
      }
    });
  }

  __device__ __forceinline__ static void Put(const T (&values)[kPairs], bool along_y, T* to) {
    if (along_y) {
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

// The route to a matrix for up to 4 columns, where writing it takes longer than computing it. A
// lane keeps a few points of y in registers, and a warp writes 128 neighbouring distances for each
// row of x in its strip.
#pragma once

#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

template <class T>
struct ShallowStrips {
  static constexpr int kThreads = 128;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 5 : 4;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kXRows = 32;
  static constexpr int kPointsPerLane = 4;
  static constexpr int kYRows = kPointsPerLane * kWarpSize;

  struct alignas(kAccessBytes) Point {
    T at[kMostShallowDepth];
  };
  struct Shared {
    Point x[kWarps][kXRows];
  };

  static int64_t BlocksFor(const Pairs& pairs) {
    return CeilDiv(pairs.batches() * CeilDiv(pairs.x.rows, kXRows) * CeilDiv(pairs.y.rows, kYRows),
                   kWarps);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block * kWarps + Warp();
    const int64_t j = DivideOff(batch, CeilDiv(pairs.y.rows, kYRows)) * kYRows;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kXRows)) * kXRows;
    const bool condensed = pairs.pairing == Pairing::kCondensed;
    if (batch >= pairs.batches() || (condensed && j + kYRows <= i + 1)) return;

    Point* const x = shared.x[Warp()];
    Point y[kPointsPerLane];
    Load<1>(sets.X(batch).From(i), x + Lane());
    Load<kPointsPerLane>(sets.Y(batch).From(j), y);
    __syncwarp();

    const int x_rows = UpTo(kXRows, pairs.x.rows - i);
    int stored_rows[kPointsPerLane];
#pragma unroll
    for (int c = 0; c < kPointsPerLane; ++c) {
      const int64_t y_row = j + Lane() + c * kWarpSize;
      stored_rows[c] = y_row >= pairs.y.rows ? 0 : condensed ? UpTo(x_rows, y_row - i) : x_rows;
    }
    const Matrix<T> matrix = out.In(pairs, batch);
    const int64_t lane_step = kWarpSize * matrix.column_stride;
    int64_t offset = pairs.PairOffset(out.layout, i, j + Lane());
    // Each row of a condensed matrix is one shorter.
    int64_t row_step = pairs.PairOffset(out.layout, i + 1, j) - pairs.PairOffset(out.layout, i, j);
    const int64_t shortening = condensed ? matrix.column_stride : 0;

    unsigned doubts[kPointsPerLane] = {};  // Each has a bit for each row of x.
    sets.metric.Visit([&](const auto& metric) {
#pragma unroll 1
      for (int row = 0; row < x_rows; ++row, offset += row_step, row_step -= shortening) {
        const Point point = x[row];
        T distances[kPointsPerLane];
#pragma unroll
        for (int c = 0; c < kPointsPerLane; ++c) {
          T sum = 0;
#pragma unroll
          for (int k = 0; k < kMostShallowDepth; ++k) {
            sum = metric.Step(sum, point.at[k], y[c].at[k]);
          }
          distances[c] = FinishTrusted(metric, sum);
          if (!sets.metric.Trusts(metric, sum)) doubts[c] |= 1U << row;
        }
        matrix.Visit([&](auto elements) {
#pragma unroll
          for (int c = 0; c < kPointsPerLane; ++c) {
            if (row < stored_rows[c]) elements.Store(offset + c * lane_step, distances[c]);
          }
        });
      }
    });

#pragma unroll
    for (int c = 0; c < kPointsPerLane; ++c) {
      for (unsigned left = doubts[c]; left != 0 && __ffs(left) <= stored_rows[c];
           left &= left - 1) {
        RepairPair(batch, i + __ffs(left) - 1, j + Lane() + c * kWarpSize);
      }
    }
  }

  // Loads a lane's points, which are a warp apart, with zeros for missing rows and columns.
  template <int kCount>
  __device__ __forceinline__ void Load(const Points<T>& points, Point* to) const {
    Point loaded[kCount] = {};
    points.stored.Visit([&](auto elements) {
#pragma unroll
      for (int n = 0; n < kCount * kMostShallowDepth; ++n) {
        const int row = Lane() + n / kMostShallowDepth * kWarpSize;
        const int k = n % kMostShallowDepth;
        if (row >= points.rows || k >= sets.pairs.depth) continue;
        loaded[n / kMostShallowDepth].at[k] =
            points.Packed(elements.Load(points.stored.OffsetOf(row, k)), row);
      }
    });
#pragma unroll
    for (int n = 0; n < kCount; ++n) to[n] = loaded[n];
  }

  [[gnu::noinline]] __device__ void RepairPair(int64_t batch, int64_t i, int64_t j) const {
    out.In(sets.pairs, batch)
        .Store(sets.pairs.PairOffset(out.layout, i, j),
               sets.metric.MeasureCarefully(sets.Pair(batch, i, j)));
  }

  PackedPairs<T> sets;
  Matrices<T> out;
};

}  // namespace calipers::cuda

// The direct form on tiles of 64 x 64 pairs, for every metric and every epilogue.
//
// Panels of both sets pass through two buffers in shared memory, one filled by asynchronous copies
// while the other is read. A thread keeps 8 x 4 sums (float64: 4 x 4) in registers, and reads 16
// bytes of a row at a time: 12 loads feed 256 arithmetic instructions.
//
// Each sum runs from the first column to the last, wherever its pair lies. So a distance depends on
// its two rows alone, and is symmetric.
#pragma once

#include "cuda/distance/staging.cuh"

namespace calipers::cuda {

template <class T>
struct TileLoop {
  // Threads form a grid of this many columns. A thread's rows and columns are a grid apart, so that
  // neighbours read neighbouring rows of a panel.
  static constexpr int kGridColumns = 16;
  static constexpr int kGridRows = 2 * sizeof(T);
  static constexpr int kThreads = kGridRows * kGridColumns;
  static constexpr int kResidentBlocks = 512 / kThreads;
  static constexpr int kRows = kTile / kGridRows;
  static constexpr int kColumns = kTile / kGridColumns;

  static constexpr int kPanelDepth = 4 * kPackSize<T>;
  // Five packs: eight neighbouring rows start in different banks.
  static constexpr int kPanelStride = kPanelDepth + kPackSize<T>;

  using Sums = T[kRows][kColumns];

  __device__ static int RowOf(int r) { return Thread() / kGridColumns + r * kGridRows; }
  __device__ static int ColumnOf(int c) { return Thread() % kGridColumns + c * kGridColumns; }

  // A value for each pair. No two lanes share a bank, whether a warp takes a row, a column, or the
  // two half rows that it holds the sums of.
  struct Tile {
    __device__ T& operator()(int i, int j) {
      return values[sizeof(T) == 4 ? i * (kTile + 16) + i / 2 + j : i * (kTile + 1) + j];
    }

    __device__ void Put(const Sums& sums) {
      ForEachSum([&](int r, int c) { (*this)(RowOf(r), ColumnOf(c)) = sums[r][c]; });
    }

    T values[kTile * (sizeof(T) == 4 ? kTile + 17 : kTile + 1)];
  };

  struct Shared {
    alignas(kAccessBytes) T x[2][kTile * kPanelStride];
    alignas(kAccessBytes) T y[2][kTile * kPanelStride];
    Tile tile;  // The totals of long sums, and then the epilogue's.
  };

  explicit TileLoop(const PointSets<T>& sets)
      : depth(sets.pairs.d),
        width_bits(WidthBitsFor<T>(depth, kPanelDepth)),
        run_depth(!sets.measure.additive()    ? kMaxSize
                  : sets.measure.normalises() ? kCosineRunDepth
                                              : kRunDepth) {}

  // Pairs the first tile of x with each tile of y, and calls take(j, sums) for the one at row j.
  // Sums beyond either set's rows are unspecified.
  template <class Take>
  __device__ __forceinline__ void Run(const Measure<T>& measure, const Points<T>& x,
                                      const Points<T>& y, Shared& shared, const Take& take) const {
    const int rows = UpTo(kTile, x.rows);
    int buffer = 0;
    const auto stage = [&](int64_t j, int64_t k) {
      const int columns = UpTo(kPanelDepth, depth - k);
      // Short rows of x stay once they are in both buffers.
      if (depth > kPanelDepth || j < 2 * kTile) {
        Stage<kThreads>(x.From(0, k), rows, columns, PanelOf(shared.x[buffer]));
      }
      Stage<kThreads>(y.From(j, k), UpTo(kTile, y.rows - j), columns, PanelOf(shared.y[buffer]));
    };
    stage(0, 0);
    for (int64_t j = 0; j < y.rows; j += kTile) {
      Sums sums = {};
      for (int64_t k = 0;;) {
        AwaitStaged();
        __syncthreads();
        const T* const own_x = shared.x[buffer] + RowOf(0) * kPanelStride;
        const T* const own_y = shared.y[buffer] + ColumnOf(0) * kPanelStride;
        const int columns = UpTo(kPanelDepth, depth - k);
        buffer ^= 1;
        k += kPanelDepth;
        const bool last = k >= depth;
        if (!last || j + kTile < y.rows) stage(last ? j + kTile : j, last ? 0 : k);
        measure.VisitTerms([&](const auto& metric) {
          // With few rows of x, this keeps up with the reading of y.
          if (rows <= kGridRows) return Accumulate<1>(metric, own_x, own_y, columns, sums);
          Accumulate<kRows>(metric, own_x, own_y, columns, sums);
        });
        if (last) break;
        if ((k & (run_depth - 1)) == 0) EndRun(k == run_depth, sums, shared.tile);
      }
      if (depth > run_depth) {
        ForEachSum([&](int r, int c) { sums[r][c] += shared.tile(RowOf(r), ColumnOf(c)); });
      }
      take(j, sums);
    }
  }

  int64_t depth;
  int width_bits;
  int64_t run_depth;  // A power of two. A maximum needs no runs.

 private:
  template <class Body>
  __device__ __forceinline__ static void ForEachSum(const Body& body) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < kColumns; ++c) body(r, c);
    }
  }

  __device__ Panel<T> PanelOf(T* values) const { return {values, kPanelStride, width_bits}; }

  template <int kLiveRows, class Metric>
  __device__ __forceinline__ static void Accumulate(const Metric& metric, const T* x, const T* y,
                                                    int columns, Sums& sums) {
    constexpr int kStep = Metric::kCost < kHeavyCost ? kPackSize<T> : 1;
    using Values = Pack<T, kStep>;
#pragma unroll 1
    for (int k = 0; k < columns; k += kStep) {
      Values b[kColumns];
#pragma unroll
      for (int c = 0; c < kColumns; ++c) b[c] = Values::At(y + c * kGridColumns * kPanelStride + k);
#pragma unroll
      for (int r = 0; r < kLiveRows; ++r) {
        const Values a = Values::At(x + r * kGridRows * kPanelStride + k);
#pragma unroll
        for (int v = 0; v < kStep; ++v) {
#pragma unroll
          for (int c = 0; c < kColumns; ++c) sums[r][c] = metric.Step(sums[r][c], a[v] - b[c][v]);
        }
      }
    }
  }

  __device__ __forceinline__ static void EndRun(bool first, Sums& sums, Tile& totals) {
    if (first) {
      totals.Put(sums);
      ForEachSum([&](int r, int c) { sums[r][c] = 0; });
    } else {
      ForEachSum([&](int r, int c) { Fold(sums[r][c], totals(RowOf(r), ColumnOf(c))); });
    }
  }
};

}  // namespace calipers::cuda

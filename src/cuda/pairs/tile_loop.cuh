// The direct form on tiles of 64 x 64 pairs, for every metric and every epilogue.
//
// Panels of both sides pass through two buffers in shared memory, one filled by asynchronous copies
// while the other is read. A thread keeps 8 x 4 sums (float64: 4 x 4) in registers, and reads 16
// bytes of a row at a time: 12 loads feed 256 arithmetic instructions.
//
// Each sum runs from the first column to the last, wherever its pair lies. So a distance depends on
// its two rows alone, and is symmetric.
#pragma once

#include "cuda/pairs/staging.cuh"

namespace calipers::cuda {

template <class T>
struct TileLoop {
  // The threads form a grid over the tile. A thread's rows of either side are a grid apart, so that
  // neighbours read neighbouring rows of a panel.
  static constexpr int kGridX = 2 * sizeof(T);
  static constexpr int kGridY = 16;
  static constexpr int kThreads = kGridX * kGridY;
  static constexpr int kResidentBlocks = 512 / kThreads;
  static constexpr int kOwnXRows = kTile / kGridX;
  static constexpr int kOwnYRows = kTile / kGridY;

  static constexpr int kPanelDepth = 4 * kPackSize<T>;
  // With five packs to a row, eight neighbouring rows start in different banks.
  static constexpr int kPanelStride = kPanelDepth + kPackSize<T>;

  using Sums = T[kOwnXRows][kOwnYRows];

  __device__ static int XRowOf(int r) { return Thread() / kGridY + r * kGridX; }
  __device__ static int YRowOf(int c) { return Thread() % kGridY + c * kGridY; }

  // This holds a value for each pair. No two lanes share a bank, whether a warp takes one row of x,
  // one row of y, or the pairs that it holds the sums of.
  struct Tile {
    __device__ T& operator()(int i, int j) {
      return values[sizeof(T) == 4 ? i * (kTile + 16) + i / 2 + j : i * (kTile + 1) + j];
    }

    __device__ void Put(const Sums& sums) {
      ForEachSum([&](int r, int c) { (*this)(XRowOf(r), YRowOf(c)) = sums[r][c]; });
    }

    T values[kTile * (sizeof(T) == 4 ? kTile + 17 : kTile + 1)];
  };

  struct Shared {
    alignas(kAccessBytes) T x[2][kTile * kPanelStride];
    alignas(kAccessBytes) T y[2][kTile * kPanelStride];
    Tile tile;  // It holds the totals of long sums, and is then free for the epilogue.
  };

  explicit TileLoop(const PackedPairs<T>& sets)
      : depth(sets.pairs.depth),
        depth_bits(DepthBitsFor<T>(depth, kPanelDepth)),
        run_depth(sets.run_depth()) {}

  // Pairs the first tile of x with each tile of y, and calls take(j, sums) for the one at row j.
  // Sums beyond either side's rows are unspecified. With kScaled, the metric must sum squares, and
  // each column's differences are multiplied by its scale.
  template <bool kScaled = false, class Take>
  __device__ __forceinline__ void Run(const JobMetric<T>& job_metric, const Points<T>& x,
                                      const Points<T>& y, Shared& shared, const Take& take,
                                      const T* scales = nullptr) const {
    const int x_rows = UpTo(kTile, x.rows);
    int buffer = 0;
    const auto stage = [&](int64_t j, int64_t k) {
      const int panel_depth = UpTo(kPanelDepth, depth - k);
      // Short rows of x stay once they are in both buffers.
      if (depth > kPanelDepth || j < 2 * kTile) {
        Stage<kThreads>(x.From(0, k), x_rows, panel_depth, PanelOf(shared.x[buffer]));
      }
      Stage<kThreads>(y.From(j, k), UpTo(kTile, y.rows - j), panel_depth,
                      PanelOf(shared.y[buffer]));
    };
    stage(0, 0);
    for (int64_t j = 0; j < y.rows; j += kTile) {
      Sums sums = {};
      for (int64_t k = 0;;) {
        AwaitStaged();
        __syncthreads();
        const T* const own_x = shared.x[buffer] + XRowOf(0) * kPanelStride;
        const T* const own_y = shared.y[buffer] + YRowOf(0) * kPanelStride;
        const int panel_depth = UpTo(kPanelDepth, depth - k);
        buffer ^= 1;
        k += kPanelDepth;
        const bool last = k >= depth;
        if (!last || j + kTile < y.rows) stage(last ? j + kTile : j, last ? 0 : k);
        job_metric.VisitTerms([&]<class Metric>(const Metric& metric) {
          const auto step = [&](T sum, T a, T b, [[maybe_unused]] int column) {
            if constexpr (kScaled) {
              return math::ScaledStep(metric, sum, a, b,
                                      column < panel_depth ? scales[k - kPanelDepth + column] : 0);
            } else {
              return metric.Step(sum, a, b);
            }
          };
          if constexpr (!kScaled || Metric::kTraits.sums_squares) {
            constexpr int kStep = Metric::kTraits.cost < kHeavyCost ? kPackSize<T> : 1;
            // With few rows of x, this keeps up with the reading of y.
            if (x_rows <= kGridX)
              return Accumulate<1, kStep>(step, own_x, own_y, panel_depth, sums);
            Accumulate<kOwnXRows, kStep>(step, own_x, own_y, panel_depth, sums);
          }
        });
        if (last) break;
        if ((k & (run_depth - 1)) == 0) EndRun(k == run_depth, sums, shared.tile);
      }
      if (depth > run_depth) {
        ForEachSum([&](int r, int c) { sums[r][c] += shared.tile(XRowOf(r), YRowOf(c)); });
      }
      take(j, sums);
    }
  }

  int64_t depth;
  int depth_bits;
  int64_t run_depth;

 private:
  template <class Body>
  __device__ __forceinline__ static void ForEachSum(const Body& body) {
#pragma unroll
    for (int r = 0; r < kOwnXRows; ++r) {
#pragma unroll
      for (int c = 0; c < kOwnYRows; ++c) body(r, c);
    }
  }

  __device__ Panel<T> PanelOf(T* values) const { return {values, kPanelStride, depth_bits}; }

  template <int kLiveRows, int kStep, class Step>
  __device__ __forceinline__ static void Accumulate(const Step& step, const T* x, const T* y,
                                                    int panel_depth, Sums& sums) {
    using Values = Pack<T, kStep>;
#pragma unroll 1
    for (int k = 0; k < panel_depth; k += kStep) {
      Values b[kOwnYRows];
#pragma unroll
      for (int c = 0; c < kOwnYRows; ++c) b[c] = Values::At(y + c * kGridY * kPanelStride + k);
#pragma unroll
      for (int r = 0; r < kLiveRows; ++r) {
        const Values a = Values::At(x + r * kGridX * kPanelStride + k);
#pragma unroll
        for (int v = 0; v < kStep; ++v) {
#pragma unroll
          for (int c = 0; c < kOwnYRows; ++c) sums[r][c] = step(sums[r][c], a[v], b[c][v], k + v);
        }
      }
    }
  }

  __device__ __forceinline__ static void EndRun(bool first, Sums& sums, Tile& totals) {
    if (first) {
      totals.Put(sums);
      ForEachSum([&](int r, int c) { sums[r][c] = 0; });
    } else {
      ForEachSum([&](int r, int c) { Fold(sums[r][c], totals(XRowOf(r), YRowOf(c))); });
    }
  }
};

}  // namespace calipers::cuda

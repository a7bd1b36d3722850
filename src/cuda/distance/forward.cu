// The three routes to a matrix: tiles, narrow strips for up to 4 columns, and single pairs.

#include "cuda/distance/forward.cuh"
#include "cuda/distance/tile_loop.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// The first column that is stored of row i.
__device__ __forceinline__ int64_t FirstColumn(const Pairs& pairs, int64_t i) {
  return pairs.pairing == Pairing::kCondensed ? i + 1 : 0;
}

// A block for each tile. A set against itself computes those on and above the diagonal.
template <class T>
struct Tiles {
  using Loop = TileLoop<T>;
  using Tile = typename Loop::Tile;
  using Shared = typename Loop::Shared;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;

  // In the epilogue a thread keeps its place along a line of the tile, and skips this many lines.
  static constexpr int kLineStep = kThreads / kTile;

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block;
    const int64_t j = Peel(batch, CeilDiv(sets.y.rows, kTile)) * kTile;
    const int64_t i = Peel(batch, CeilDiv(sets.x.rows, kTile)) * kTile;
    if (pairs.pairing != Pairing::kCross && j < i) return;

    const int rows = UpTo(kTile, sets.x.rows - i);
    const int columns = UpTo(kTile, sets.y.rows - j);
    Points<T> y = sets.y.In(pairs, batch).From(j);
    y.rows = columns;
    Tile& tile = shared.tile;
    loop.Run(sets.measure, sets.x.In(pairs, batch).From(i), y, shared,
             [&](int64_t /*j*/, const typename Loop::Sums& sums) { tile.Put(sums); });
    __syncthreads();
    if (Thread() % kTile < columns) Finish(batch, i, j, rows, tile);
    __syncthreads();

    const Matrix<T> matrix = out.In(pairs, batch);
    const int copies = pairs.pairing == Pairing::kSelf && i != j ? 2 : 1;
#pragma unroll 1
    for (int copy = 0; copy < copies; ++copy) Store(matrix, i, j, rows, columns, copy == 1, tile);
  }

  // Turns a tile's sums into distances.
  __device__ __forceinline__ void Finish(int64_t batch, int64_t i, int64_t j, int rows,
                                         Tile& tile) const {
    const int column = Thread() % kTile;
    unsigned doubts = 0;
    sets.measure.Visit([&]<class Metric>(const Metric& metric) {
      if constexpr (Metric::kSumLeavesRange) {
#pragma unroll 2
        for (int row = Thread() / kTile; row < rows; row += kLineStep) {
          T& value = tile(row, column);
          if (sets.measure.Trusts(metric, value)) {
            value = metric.Finish(value);
          } else {
            doubts |= 1U << (row / kLineStep);
          }
        }
      }
    });
    for (; doubts != 0; doubts &= doubts - 1) {
      const int row = (__ffs(doubts) - 1) * kLineStep + Thread() / kTile;
      T& value = tile(row, column);
      value = sets.measure.Rescue(value, sets.Pair(batch, i + row, j + column));
    }
  }

  // Lanes follow the output's memory, down the tile's columns if need be.
  __device__ __forceinline__ void Store(Matrix<T> matrix, int64_t i, int64_t j, int rows,
                                        int columns, bool mirrored, Tile& tile) const {
    const Pairs& pairs = sets.pairs;
    const bool condensed = pairs.pairing == Pairing::kCondensed;
    const int64_t row_stride = mirrored ? matrix.column_stride : matrix.row_stride;
    const int64_t column_stride = mirrored ? matrix.row_stride : matrix.column_stride;
    const bool along_rows = RunsAlongRows(row_stride, column_stride);
    const int place = Thread() % kTile;
    const int first = Thread() / kTile;
    matrix.Visit([&](auto elements) {
      if (condensed) {
        if (place >= columns) return;
#pragma unroll 1
        for (int row = first; row < rows && i + row < j + place; row += kLineStep) {
          elements.Store(pairs.PairOffset(out.layout, i + row, j + place), tile(row, place));
        }
        return;
      }
      if (place >= (along_rows ? columns : rows)) return;
      int64_t offset = (i + (along_rows ? first : place)) * row_stride +
                       (j + (along_rows ? place : first)) * column_stride;
      const int64_t step = kLineStep * (along_rows ? row_stride : column_stride);
      const T* value = along_rows ? &tile(first, place) : &tile(place, first);
      const auto value_step =
          static_cast<int>(along_rows ? &tile(kLineStep, 0) - &tile(0, 0) : kLineStep);
      const int lines = along_rows ? rows : columns;
#pragma unroll 4
      for (int line = first; line < lines; line += kLineStep, offset += step, value += value_step) {
        elements.Store(offset, *value);
      }
    });
  }

  PointSets<T> sets;
  Matrices<T> out;
  Loop loop{sets};
};

// For up to 4 columns, where writing the matrix takes longer than computing it. A lane keeps a few
// points of y in registers, and a warp writes 128 neighbouring distances of each row of its strip.
template <class T>
struct Strips {
  static constexpr int kThreads = 128;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 5 : 4;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kRows = 32;
  static constexpr int kPointsPerLane = 4;
  static constexpr int kColumns = kPointsPerLane * kWarpSize;

  struct alignas(kAccessBytes) Point {
    T at[kMostNarrowDepth];
  };
  struct Shared {
    Point x[kWarps][kRows];
  };

  static int64_t Count(const PointSets<T>& sets) {
    return sets.pairs.batches() * CeilDiv(sets.x.rows, kRows) * CeilDiv(sets.y.rows, kColumns);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block * kWarps + Warp();
    const int64_t j = Peel(batch, CeilDiv(sets.y.rows, kColumns)) * kColumns;
    const int64_t i = Peel(batch, CeilDiv(sets.x.rows, kRows)) * kRows;
    if (batch >= pairs.batches() || j + kColumns <= FirstColumn(pairs, i)) return;

    Point* const x = shared.x[Warp()];
    Point y[kPointsPerLane];
    Load<1>(sets.x.In(pairs, batch).From(i), x + Lane());
    Load<kPointsPerLane>(sets.y.In(pairs, batch).From(j), y);
    __syncwarp();

    const int rows = UpTo(kRows, sets.x.rows - i);
    const bool condensed = pairs.pairing == Pairing::kCondensed;
    int stored_rows[kPointsPerLane];
#pragma unroll
    for (int c = 0; c < kPointsPerLane; ++c) {
      const int64_t column = j + Lane() + c * kWarpSize;
      stored_rows[c] = column >= sets.y.rows ? 0 : condensed ? UpTo(rows, column - i) : rows;
    }
    const Matrix<T> matrix = out.In(pairs, batch);
    const int64_t lane_step = kWarpSize * matrix.column_stride;
    int64_t offset = pairs.PairOffset(out.layout, i, j + Lane());
    // Each row of a condensed matrix is one shorter.
    int64_t row_step = pairs.PairOffset(out.layout, i + 1, j) - pairs.PairOffset(out.layout, i, j);
    const int64_t shortening = condensed ? matrix.column_stride : 0;

    unsigned doubts[kPointsPerLane] = {};  // A bit for each row.
    sets.measure.Visit([&](const auto& metric) {
#pragma unroll 1
      for (int row = 0; row < rows; ++row, offset += row_step, row_step -= shortening) {
        const Point point = x[row];
        T distances[kPointsPerLane];
#pragma unroll
        for (int c = 0; c < kPointsPerLane; ++c) {
          T sum = 0;
#pragma unroll
          for (int k = 0; k < kMostNarrowDepth; ++k) {
            sum = metric.Step(sum, point.at[k] - y[c].at[k]);
          }
          distances[c] = metric.Finish(sum);
          if (!sets.measure.Trusts(metric, sum)) doubts[c] |= 1U << row;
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
        Redo(batch, i + __ffs(left) - 1, j + Lane() + c * kWarpSize);
      }
    }
  }

  // Each lane's points are a warp apart. What the set lacks is zero.
  template <int kCount>
  __device__ __forceinline__ void Load(const Points<T>& points, Point* to) const {
    Point loaded[kCount] = {};
    points.values.Visit([&](auto elements) {
#pragma unroll
      for (int n = 0; n < kCount * kMostNarrowDepth; ++n) {
        const int row = Lane() + n / kMostNarrowDepth * kWarpSize;
        const int k = n % kMostNarrowDepth;
        if (row >= points.rows || k >= sets.pairs.d) continue;
        loaded[n / kMostNarrowDepth].at[k] =
            points.Compared(elements.Load(points.values.OffsetOf(row, k)), row);
      }
    });
#pragma unroll
    for (int n = 0; n < kCount; ++n) to[n] = loaded[n];
  }

  __device__ __noinline__ void Redo(int64_t batch, int64_t i, int64_t j) const {
    out.In(sets.pairs, batch)
        .Store(sets.pairs.PairOffset(out.layout, i, j),
               sets.measure.MeasureCarefully(sets.Pair(batch, i, j)));
  }

  PointSets<T> sets;
  Matrices<T> out;
};

// For too few pairs to fill tiles, and for scaled columns.
template <class T>
struct SinglePair {
  __device__ void operator()(int64_t number, const Team& team) const {
    int64_t batch = number;
    const int64_t j = Peel(batch, sets.y.rows);
    const int64_t i = Peel(batch, sets.x.rows);
    if (j < FirstColumn(sets.pairs, i)) return;
    RowPair<T> pair = sets.Pair(batch, i, j, team);
    pair.scales = scales;
    const T distance = sets.measure.Distance(pair);
    if (team.member() != 0) return;
    out.In(sets.pairs, batch).Store(sets.pairs.PairOffset(out.layout, i, j), distance);
  }

  PointSets<T> sets;
  Matrices<T> out;
  const T* scales;
};

template <class T>
int64_t CountPairs(const PointSets<T>& sets) {
  return sets.pairs.batches() * sets.x.rows * sets.y.rows;
}

template <class T>
void EnqueueSinglePairs(const Queue& queue, const PointSets<T>& sets, const Matrices<T>& out,
                        const T* scales) {
  const int64_t count = CountPairs(sets);
  LaunchEach(queue, count, SinglePair<T>{sets, out, scales}, TeamBitsFor(count, sets.pairs.d));
}

}  // namespace

template <class T>
void EnqueueMatrix(const Queue& queue, const PointSets<T>& sets, const Matrices<T>& out) {
  using Loop = TileLoop<T>;
  const Pairs& pairs = sets.pairs;
  const bool narrow = pairs.d <= kMostNarrowDepth;
  if (narrow && sets.y.rows >= Strips<T>::kColumns / kSinglePairCost) {
    return Launch(queue, CeilDiv(Strips<T>::Count(sets), Strips<T>::kWarps), Strips<T>{sets, out});
  }
  // Tiles have a cheaper form for few rows of x.
  if (!narrow && sets.y.rows <= Loop::kGridRows && sets.y.rows < sets.x.rows) {
    return EnqueueMatrix(queue, sets.Swapped(), out.Transposed());
  }
  const int64_t tiles = pairs.batches() * CeilDiv(sets.x.rows, kTile) * CeilDiv(sets.y.rows, kTile);
  // Too few tiles leave multiprocessors idle, which shows only if the rows are long.
  const int64_t charged = pairs.d > kRunDepth ? std::max(tiles, kMultiprocessors) : tiles;
  const int tile_pairs = (sets.x.rows <= Loop::kGridRows ? Loop::kGridRows : kTile) * kTile;
  if (narrow || CountPairs(sets) < charged * (tile_pairs / kSinglePairCost)) {
    return EnqueueSinglePairs<T>(queue, sets, out, nullptr);
  }
  Launch(queue, tiles, Tiles<T>{sets, out});
}

template void EnqueueMatrix(const Queue&, const PointSets<float>&, const Matrices<float>&);
template void EnqueueMatrix(const Queue&, const PointSets<double>&, const Matrices<double>&);

void EnqueueDistance(Queue queue, const DistanceJob& job, const Pointers& data) {
  WithPointSets(job.pairs, data, [&]<class T>(PointSets<T> sets) {
    const auto out = Matrices<T>::Of(data, job.pairs, job.out);
    if (job.scales) {
      return EnqueueSinglePairs(queue, sets, out, static_cast<const T*>(data[*job.scales]));
    }
    sets.MeasureUnits(queue);
    EnqueueMatrix(queue, sets, out);
  });
}

}  // namespace calipers::cuda

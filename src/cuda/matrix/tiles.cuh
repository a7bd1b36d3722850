// The direct route to a matrix. Each block sums one tile, finishes it and writes it.
#pragma once

#include "cuda/matrix/distances.cuh"
#include "cuda/pairs/tile_loop.cuh"

namespace calipers::cuda {

template <class T, bool kScaled = false>
struct MatrixTiles {
  using Loop = TileLoop<T>;
  using Tile = Loop::Tile;
  using Shared = Loop::Shared;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;

  // In the epilogue a thread keeps its place along a line of the tile, and skips this many lines.
  static constexpr int kLineStep = kThreads / kTile;

  static int64_t BlocksFor(const Pairs& pairs) {
    return pairs.batches() * CeilDiv(pairs.x.rows, kTile) * CeilDiv(pairs.y.rows, kTile);
  }

  __device__ int64_t BlockOf(int64_t batch, int64_t i, int64_t j) const {
    const Pairs& pairs = sets.pairs;
    return (batch * CeilDiv(pairs.x.rows, kTile) + i / kTile) * CeilDiv(pairs.y.rows, kTile) +
           j / kTile;
  }

  __device__ bool Skips(int64_t i, int64_t j) const {
    return j < i && (mirrors || sets.pairs.pairing == Pairing::kCondensed);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    if (refused != nullptr && !refused[block]) return;
    const Pairs& pairs = sets.pairs;
    int64_t batch = block;
    const int64_t j = DivideOff(batch, CeilDiv(pairs.y.rows, kTile)) * kTile;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kTile)) * kTile;
    if (Skips(i, j)) return;

    const int x_rows = UpTo(kTile, pairs.x.rows - i);
    const int y_rows = UpTo(kTile, pairs.y.rows - j);
    Points<T> y = sets.Y(batch).From(j);
    y.rows = y_rows;
    Tile& tile = shared.tile;
    loop.template Run<kScaled>(
        sets.metric, sets.X(batch).From(i), y, shared,
        [&](int64_t /*j*/, const Loop::Sums& sums) { tile.Put(sums); }, scales.Of(batch));
    __syncthreads();
    if (Thread() % kTile < y_rows) Finish(batch, i, j, x_rows, tile);
    __syncthreads();
    Write(batch, i, j, tile);
  }

  __device__ __forceinline__ void Write(int64_t batch, int64_t i, int64_t j, Tile& tile) const {
    const Pairs& pairs = sets.pairs;
    const int x_rows = UpTo(kTile, pairs.x.rows - i);
    const int y_rows = UpTo(kTile, pairs.y.rows - j);
    const Matrix<T> matrix = out.In(pairs, batch);
    const int copies = mirrors && i != j ? 2 : 1;
#pragma unroll 1
    for (int copy = 0; copy < copies; ++copy) {
      Store(copy == 0 ? matrix : matrix.Transposed(), i, j, x_rows, y_rows, tile);
    }
  }

  // Turns a tile's sums into distances.
  __device__ __forceinline__ void Finish(int64_t batch, int64_t i, int64_t j, int x_rows,
                                         Tile& tile) const {
    const int y_row = Thread() % kTile;
    unsigned doubts = 0;
    sets.metric.Visit([&]<class Metric>(const Metric& metric) {
#pragma unroll(Metric::kTraits.cost == 1 ? 4 : 1)
      for (int x_row = Thread() / kTile; x_row < x_rows; x_row += kLineStep) {
        T& value = tile(x_row, y_row);
        const bool trusted = sets.metric.Trusts(metric, value);
        if (!trusted) doubts |= 1U << (x_row / kLineStep);
        value = math::IfThenElse(trusted, FinishTrusted(metric, value), value);
      }
    });
    for (; doubts != 0; doubts &= doubts - 1) {
      const int x_row = (__ffs(doubts) - 1) * kLineStep + Thread() / kTile;
      T& value = tile(x_row, y_row);
      RowPair<T> pair = sets.Pair(batch, i + x_row, j + y_row);
      pair.scales = scales.Of(batch);
      value = sets.metric.Repaired(value, pair);
    }
  }

  // Neighbouring lanes write neighbouring memory, whichever side runs along it.
  __device__ __forceinline__ void Store(Matrix<T> matrix, int64_t i, int64_t j, int x_rows,
                                        int y_rows, Tile& tile) const {
    const Pairs& pairs = sets.pairs;
    const bool along_y = RunsAlongRows(matrix.row_stride, matrix.column_stride);
    const int place = Thread() % kTile;
    const int first = Thread() / kTile;
    matrix.Visit([&](auto elements) {
      if (pairs.pairing == Pairing::kCondensed) {
        if (place >= y_rows) return;
        const int above_diagonal = UpTo(x_rows, j + place - i);
#pragma unroll 1
        for (int x_row = first; x_row < above_diagonal; x_row += kLineStep) {
          elements.Store(pairs.PairOffset(out.layout, i + x_row, j + place), tile(x_row, place));
        }
        return;
      }
      if (place >= (along_y ? y_rows : x_rows)) return;
      int64_t offset =
          matrix.OffsetOf(i + (along_y ? first : place), j + (along_y ? place : first));
      const int64_t step = kLineStep * (along_y ? matrix.row_stride : matrix.column_stride);
      const T* value = along_y ? &tile(first, place) : &tile(place, first);
      const auto value_step =
          static_cast<int>(along_y ? &tile(kLineStep, 0) - &tile(0, 0) : kLineStep);
      const int lines = along_y ? x_rows : y_rows;
#pragma unroll 8
      for (int line = first; line < lines; line += kLineStep, offset += step, value += value_step) {
        elements.Store(offset, *value);
      }
    });
  }

  PackedPairs<T> sets;
  Matrices<T> out;
  bool mirrors;  // Whether the tiles above the diagonal are written below it too.
  ColumnScales<T> scales = {};
  // If this is not null, it has a flag for each block, and only those that the integer route
  // refused run.
  uint8_t* refused = nullptr;
  Loop loop{sets};
};

}  // namespace calipers::cuda

// The direct route to a matrix. Each block sums one tile, finishes it and writes it.
#pragma once

#include "cuda/pairs/tile_loop.cuh"

namespace calipers::cuda {

template <class T>
struct MatrixTiles {
  using Loop = TileLoop<T>;
  using Tile = typename Loop::Tile;
  using Shared = typename Loop::Shared;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;

  // In the epilogue a thread keeps its place along a line of the tile, and skips this many lines.
  static constexpr int kLineStep = kThreads / kTile;

  static int64_t BlocksFor(const Pairs& pairs) {
    return pairs.batches() * CeilDiv(pairs.x.rows, kTile) * CeilDiv(pairs.y.rows, kTile);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block;
    const int64_t j = DivideOff(batch, CeilDiv(pairs.y.rows, kTile)) * kTile;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kTile)) * kTile;
    if (j < i && (mirrors || pairs.pairing == Pairing::kCondensed)) return;

    const int x_rows = UpTo(kTile, pairs.x.rows - i);
    const int y_rows = UpTo(kTile, pairs.y.rows - j);
    Points<T> y = sets.Y(batch).From(j);
    y.rows = y_rows;
    Tile& tile = shared.tile;
    loop.Run(sets.metric, sets.X(batch).From(i), y, shared,
             [&](int64_t /*j*/, const typename Loop::Sums& sums) { tile.Put(sums); });
    __syncthreads();
    if (Thread() % kTile < y_rows) Finish(batch, i, j, x_rows, tile);
    __syncthreads();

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
    sets.metric.Visit([&](const auto& metric) {
#pragma unroll 2
      for (int x_row = Thread() / kTile; x_row < x_rows; x_row += kLineStep) {
        T& value = tile(x_row, y_row);
        if (sets.metric.Trusts(metric, value)) {
          value = metric.Finish(value);
        } else {
          doubts |= 1U << (x_row / kLineStep);
        }
      }
    });
    for (; doubts != 0; doubts &= doubts - 1) {
      const int x_row = (__ffs(doubts) - 1) * kLineStep + Thread() / kTile;
      T& value = tile(x_row, y_row);
      value = sets.metric.Repaired(value, sets.Pair(batch, i + x_row, j + y_row));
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
#pragma unroll 4
      for (int line = first; line < lines; line += kLineStep, offset += step, value += value_step) {
        elements.Store(offset, *value);
      }
    });
  }

  PackedPairs<T> sets;
  Matrices<T> out;
  bool mirrors;  // Whether the tiles above the diagonal are written below it too.
  Loop loop{sets};
};

}  // namespace calipers::cuda

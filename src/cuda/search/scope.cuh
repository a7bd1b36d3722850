// Which queries search, which points they may find, and the slabs that the queries are taken in.
#pragma once

#include "core/neighbour_job.h"
#include "cuda/pairs/strided_matrix.cuh"
#include "cuda/team.cuh"
#include "math/order.h"

namespace calipers::cuda {

// Tells whether a row of one batch of y may be found.
struct Findable {
  __device__ bool operator()(int64_t j) const {
    return j < length && (!mask || mask[j * stride] != 0);
  }

  int64_t length;
  const uint8_t* mask;
  int64_t stride;
};

struct SearchScope {
  SearchScope(const NeighbourJob& job, const Pointers& data)
      : x_lengths(data, job.pairs.x, job.x_lengths),
        y_lengths(data, job.pairs.y, job.y_lengths),
        mask(job.mask ? static_cast<const uint8_t*>(data[job.mask->operand]) : nullptr),
        mask_layout(job.mask.value_or(MatrixLayout())),
        self_offset(job.exclude_self ? job.self_offset : -kMaxSize) {}

  __device__ Findable FindableIn(const Pairs& pairs, int64_t batch) const {
    return {y_lengths.Of(pairs, batch),
            mask ? mask + pairs.BatchOffset(mask_layout, batch) : nullptr,
            mask_layout.column_stride};
  }

  Lengths x_lengths, y_lengths;
  const uint8_t* mask;
  MatrixLayout mask_layout;
  int64_t self_offset;  // It is very negative if a point may find itself.
};

struct Query {
  int64_t batch, i;
};

// Some consecutive tiles of queries, which may span batches. Each query has a slot for its scratch.
// The last slots of a batch may lie beyond its rows.
struct QuerySlab {
  // All queries, in tiles of `rows_per_tile`.
  QuerySlab(const Pairs& pairs, int rows_per_tile)
      : tile_rows(rows_per_tile),
        slots_per_tile(static_cast<int>(std::min<int64_t>(tile_rows, pairs.x.rows))),
        tiles_per_batch(CeilDiv(pairs.x.rows, tile_rows)),
        tiles(pairs.batches() * tiles_per_batch) {}

  // Gives how many tiles have their scratch within the budget of a search. That is at least one.
  int64_t TilesWithin(int64_t bytes_per_slot) const {
    return std::clamp<int64_t>(kSearchBytes / bytes_per_slot / slots_per_tile, 1, tiles);
  }

  // Calls visit with each of the slabs, of about equal size, that keep that budget.
  template <class Visit>
  void Divide(int64_t bytes_per_slot, const Visit& visit) const {
    const int64_t each = CeilDiv(tiles, CeilDiv(tiles, TilesWithin(bytes_per_slot)));
    for (QuerySlab slab = *this; slab.first_tile < tiles; slab.first_tile += each) {
      slab.tiles = std::min(each, tiles - slab.first_tile);
      visit(slab);
    }
  }

  CALIPERS_INLINE int64_t slots() const { return tiles * slots_per_tile; }

  __device__ Query FirstOf(int64_t tile) const {
    int64_t batch = first_tile + tile;
    const int64_t i = DivideOff(batch, tiles_per_batch) * tile_rows;
    return {batch, i};
  }
  __device__ Query At(int64_t slot) const {
    const int64_t row = DivideOff(slot, slots_per_tile);
    const Query first = FirstOf(slot);
    return {first.batch, first.i + row};
  }

  int tile_rows, slots_per_tile;
  int64_t tiles_per_batch, tiles;
  int64_t first_tile = 0;
};

// Where a search for k neighbours writes.
template <class T>
struct NeighbourOutputs {
  NeighbourOutputs(const Pointers& data, const Pairs& pairs, const NeighbourLayout& layout)
      : distances(Matrices<T>::Of(data, pairs, layout.distances)),
        indices(Integers::Of(data, layout.indices)) {}

  // A missing neighbour has the index -1.
  __device__ void Put(const Pairs& pairs, Query query, int64_t rank, int64_t index,
                      T distance) const {
    const Matrix<T> matrix = distances.In(pairs, query.batch);
    matrix.Store(matrix.OffsetOf(query.i, rank),
                 index < 0 ? math::Farthest<T>(pairs.traits.largest_first) : distance);
    indices.At(pairs, query.batch, query.i, rank) = index;
  }

  Matrices<T> distances;
  Integers indices;
};

}  // namespace calipers::cuda

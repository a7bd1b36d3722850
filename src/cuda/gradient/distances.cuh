// The gradient of x from a matrix of incoming gradients, for cdist and for the slabs of a
// reduction.
#pragma once

#include "cuda/gradient/tile_weights.cuh"

namespace calipers::cuda {

// Chooses how many parts the sum over y is split into.
template <class T>
int64_t ChooseGradientParts(const Pairs& pairs);

template <class T>
void EnqueueGradientTiles(Queue queue, int64_t parts, const PackedPairs<T>& sets,
                          const TileWeights<T>& weights, const Matrices<T>& out);

// Lays out a matrix for each batch, with `batch_rows` from one to the next.
inline MatrixLayout DenseLayout(const Pairs& pairs, int64_t batch_rows, int64_t columns) {
  MatrixLayout layout = {0, pairs.batch_shape, columns, 1};
  int64_t size = batch_rows * columns;
  for (int i = pairs.batch_shape.rank() - 1; i >= 0; --i) {
    layout.batch_strides[i] = size;
    size *= pairs.batch_shape[i];
  }
  return layout;
}

// Gives how many rows of x a slab of distances has. It may take about as much room as y does.
inline int64_t RowsPerSlab(const Pairs& pairs) {
  const int64_t wanted = std::max(pairs.depth, kPairsPerSlab / (pairs.batches() * pairs.y.rows));
  return std::min(RoundUp(std::max<int64_t>(wanted, 1), kTile), pairs.x.rows);
}

}  // namespace calipers::cuda

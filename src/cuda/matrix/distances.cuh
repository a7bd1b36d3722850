// Distance matrices, for cdist and pdist, and for a gradient that measures its pairs again.
#pragma once

#include "core/way.h"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

struct MatrixRoute {
  Way way;  // This is kDirect, kShallow or kSinglePairs.
  bool swapped = false;
  bool mirrored = false;
};

// Neither side may be empty. `scaled` says whether the columns have scales.
template <class T>
MatrixRoute ChooseMatrixRoute(const Pairs& pairs, bool scaled = false);

template <class T>
void EnqueueMatrix(const Queue& queue, const MatrixRoute& route, PackedPairs<T> sets,
                   Matrices<T> out, const T* scales = nullptr);

}  // namespace calipers::cuda

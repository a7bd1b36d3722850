// Distance matrices, for cdist and pdist, and for a gradient that measures its pairs again.
#pragma once

#include "core/way.h"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

struct MatrixRoute {
  Way way;  // This is kDirect, kInteger, kShallow or kSinglePairs.
  bool swapped = false;
  bool mirrored = false;
};

// A factor for each column, or none.
template <class T>
struct ColumnScales {
  __device__ const T* Of(int64_t batch) const { return data + batch * batch_stride; }

  const T* data = nullptr;
  int64_t batch_stride = 0;
};

// Neither side may be empty. `scaled` says whether the columns have scales.
template <class T>
MatrixRoute ChooseMatrixRoute(const Pairs& pairs, bool scaled = false);

template <class T>
void EnqueueMatrix(Queue queue, const MatrixRoute& route, PackedPairs<T> sets, Matrices<T> out,
                   ColumnScales<T> scales = {});

}  // namespace calipers::cuda

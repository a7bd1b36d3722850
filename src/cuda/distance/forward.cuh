// Distance matrices.
#pragma once

#include "cuda/distance/point_sets.cuh"

namespace calipers::cuda {

// Writes the distances of sets that have their units. Neither set is empty.
template <class T>
void EnqueueMatrix(const Queue& queue, const PointSets<T>& sets, const Matrices<T>& out);

}  // namespace calipers::cuda

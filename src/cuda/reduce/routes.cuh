// The two routes of a pass. Each takes the workspace for the partial sums that are wanted, and
// fills it.
#pragma once

#include "cuda/matrix/distances.cuh"
#include "cuda/reduce/pass.cuh"

namespace calipers::cuda {

// ---- Short rows stay in registers, and no pair touches memory ----

template <class T>
inline constexpr int kMostFusedDepth = 4 * kPackSize<T>;
inline constexpr int kFusedWidth = 4;
inline constexpr int kFusedRows = 128;

template <class T>
void EnqueueFusedPass(Queue& queue, int64_t parts, Pass<T>& pass);

// ---- Any others go through slabs of distances, each of some own rows against all the others ----

struct SlabsRoute {
  int64_t rows = 0;
  MatrixRoute distances{}, products{};
  // The other side is split into so many parts for the terms, the values and the slopes.
  int64_t term_parts = 0, value_parts = 0, slope_parts = 0;
};

// The pairs are those of a pass, and both sides have rows.
template <class T>
SlabsRoute ChooseSlabsRoute(const ReductionJob& job, const Pairs& pairs);

template <class T>
void EnqueueSlabsPass(Queue& queue, const SlabsRoute& route, Pass<T>& pass);

template <class T>
void TakeParts(Queue& queue, PartialSums<T>& sums, int64_t parts) {
  sums.parts = parts;
  sums.values = queue.Take<T>(CheckedProduct(CheckedProduct(parts, sums.points), sums.columns));
}

}  // namespace calipers::cuda

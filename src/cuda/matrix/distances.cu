// Chooses among the three routes to a matrix: tiles, shallow strips and single pairs.

#include "cuda/launch.cuh"
#include "cuda/matrix/distances.cuh"
#include "cuda/matrix/shallow_strips.cuh"
#include "cuda/matrix/tiles.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// A team measures one pair. This serves too few pairs to fill tiles, and columns with scales.
template <class T>
struct SinglePair {
  __device__ void operator()(int64_t number, const Team& team) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = number;
    const int64_t j = DivideOff(batch, pairs.y.rows);
    const int64_t i = DivideOff(batch, pairs.x.rows);
    if (pairs.pairing == Pairing::kCondensed && j <= i) return;
    RowPair<T> pair = sets.Pair(batch, i, j, team);
    pair.scales = scales;
    const T distance = sets.metric.Measure(pair);
    if (team.member() != 0) return;
    out.In(pairs, batch).Store(pairs.PairOffset(out.layout, i, j), distance);
  }

  PackedPairs<T> sets;
  Matrices<T> out;
  const T* scales;
};

template <class T>
bool FillsTiles(const Pairs& pairs) {
  constexpr int kGridX = TileLoop<T>::kGridX;
  const int64_t tiles = MatrixTiles<T>::BlocksFor(pairs);
  // Too few tiles leave multiprocessors idle, which shows only if the rows are long.
  const int64_t charged = pairs.depth > kRunDepth ? std::max(tiles, kMultiprocessors) : tiles;
  const int tile_pairs = (pairs.x.rows <= kGridX ? kGridX : kTile) * kTile;
  return pairs.count() >= charged * (tile_pairs / kSinglePairCost);
}

}  // namespace

template <class T>
MatrixRoute ChooseMatrixRoute(const Pairs& pairs, bool scaled) {
  if (scaled) return {Way::kSinglePairs};
  const bool shallow = pairs.depth <= kMostShallowDepth;
  // Tiles have a cheaper form for few rows of x.
  const bool few_of_y = pairs.y.rows <= TileLoop<T>::kGridX && pairs.y.rows < pairs.x.rows;
  const bool swapped =
      pairs.pairing == Pairing::kCross && Takes(Way::kSwapped, !shallow && few_of_y);
  const bool fills_strips = pairs.y.rows >= ShallowStrips<T>::kYRows / kSinglePairCost;
  if (shallow && Takes(Way::kShallow, fills_strips)) return {Way::kShallow, swapped};
  if (Takes(Way::kSinglePairs, shallow || !FillsTiles<T>(swapped ? pairs.Swapped() : pairs))) {
    return {Way::kSinglePairs, swapped};
  }
  return {Way::kDirect, swapped, pairs.pairing == Pairing::kSelf && Takes(Way::kMirrored, true)};
}

template <class T>
void EnqueueMatrix(const Queue& queue, const MatrixRoute& route, PackedPairs<T> sets,
                   Matrices<T> out, const T* scales) {
  if (route.swapped) {
    sets = sets.Swapped();
    out = out.Transposed();
  }
  const Pairs& pairs = sets.pairs;
  if (route.way == Way::kSinglePairs) {
    LaunchEach(queue, pairs.count(), SinglePair<T>{sets, out, scales},
               TeamBitsFor(pairs.count(), pairs.depth));
  } else if (route.way == Way::kShallow) {
    Launch(queue, ShallowStrips<T>::BlocksFor(pairs), ShallowStrips<T>{sets, out});
  } else {
    Launch(queue, MatrixTiles<T>::BlocksFor(pairs), MatrixTiles<T>{sets, out, route.mirrored});
  }
  const bool condensed = pairs.pairing == Pairing::kCondensed;
  const int64_t count = condensed ? (pairs.count() - pairs.x.point_count()) / 2 : pairs.count();
  queue.Count(route.way, count);
  if (route.swapped) queue.Count(Way::kSwapped, count);
  if (route.mirrored) queue.Count(Way::kMirrored, count);
}

template MatrixRoute ChooseMatrixRoute<float>(const Pairs&, bool);
template MatrixRoute ChooseMatrixRoute<double>(const Pairs&, bool);
template void EnqueueMatrix(const Queue&, const MatrixRoute&, PackedPairs<float>, Matrices<float>,
                            const float*);
template void EnqueueMatrix(const Queue&, const MatrixRoute&, PackedPairs<double>, Matrices<double>,
                            const double*);

Launches PlanDistance(const DistanceJob& job) {
  return InAccumulatorOf(job.pairs, [&]<class T>(T) -> Launches {
    const MatrixRoute route = ChooseMatrixRoute<T>(job.pairs, job.scales.has_value());
    return [job, route](Queue queue, const Pointers& data) {
      PackedPairs<T> sets(job.pairs, data);
      if (route.way != Way::kSinglePairs) sets.EnqueuePacking(queue);
      EnqueueMatrix(queue, route, sets, Matrices<T>::Of(data, job.pairs, job.out),
                    job.scales ? static_cast<const T*>(data[*job.scales]) : nullptr);
    };
  });
}

}  // namespace calipers::cuda

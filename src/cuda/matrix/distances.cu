// Chooses among the four routes to a matrix: direct tiles, sliced tiles, shallow strips and single
// pairs.

#include "cuda/launch.cuh"
#include "cuda/matrix/distances.cuh"
#include "cuda/matrix/shallow_strips.cuh"
#include "cuda/matrix/sliced_tiles.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// A team measures one pair. This serves too few pairs to fill tiles, and most metrics with scales.
template <class T>
struct SinglePair {
  __device__ void operator()(int64_t number, const Team& team) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = number;
    const int64_t j = DivideOff(batch, pairs.y.rows);
    const int64_t i = DivideOff(batch, pairs.x.rows);
    if (pairs.pairing == Pairing::kCondensed && j <= i) return;
    RowPair<T> pair = sets.Pair(batch, i, j, team);
    pair.scales = scales.Of(batch);
    const T distance = sets.metric.Measure(pair);
    if (team.member() != 0) return;
    out.In(pairs, batch).Store(pairs.PairOffset(out.layout, i, j), distance);
  }

  PackedPairs<T> sets;
  Matrices<T> out;
  ColumnScales<T> scales;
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

// Slices cost the same for any depth up to a plane's, and three more launches.
bool SlicesPay(const Pairs& pairs) {
  return pairs.depth >= kLeastSlicedDepth && std::min(pairs.x.rows, pairs.y.rows) >= kCodedTile &&
         static_cast<double>(pairs.count()) * static_cast<double>(pairs.depth) >= kLeastSlicedTerms;
}

void EnqueueSlices(Queue queue, MatrixTiles<float> direct) {
  const Pairs& pairs = direct.sets.pairs;
  const CodedPairs codes = EnqueueCoding<SlicedTiles::kSlices>(queue, direct.sets);
  direct.refused = queue.Take<uint8_t>(direct.BlocksFor(pairs));
  Launch(queue, SlicedTiles::BlocksFor(pairs), SlicedTiles{direct, codes});
  Launch(queue, direct.BlocksFor(pairs), direct);
}

}  // namespace

template <class T>
MatrixRoute ChooseMatrixRoute(const Pairs& pairs, bool scaled) {
  if (scaled && !(pairs.traits.sums_squares && pairs.traits.norm_degree > 0))
    return {Way::kSinglePairs};
  const bool mirrored = pairs.pairing == Pairing::kSelf && Takes(Way::kMirrored, true);
  if (!scaled && std::is_same_v<T, float> && AllowsCodes(pairs) &&
      Takes(Way::kInteger, SlicesPay(pairs)))
    return {Way::kInteger, false, mirrored};
  const bool shallow = !scaled && pairs.depth <= kMostShallowDepth;
  // Tiles have a cheaper form for few rows of x.
  const bool few_of_y = pairs.y.rows <= TileLoop<T>::kGridX && pairs.y.rows < pairs.x.rows;
  const bool swapped =
      pairs.pairing == Pairing::kCross && Takes(Way::kSwapped, !shallow && few_of_y);
  const bool fills_strips = pairs.y.rows >= ShallowStrips<T>::kYRows / kSinglePairCost;
  if (shallow && Takes(Way::kShallow, fills_strips)) return {Way::kShallow, swapped};
  if (Takes(Way::kSinglePairs, shallow || !FillsTiles<T>(swapped ? pairs.Swapped() : pairs))) {
    return {Way::kSinglePairs, swapped};
  }
  return {Way::kDirect, swapped, mirrored};
}

template <class T>
void EnqueueMatrix(Queue queue, const MatrixRoute& route, PackedPairs<T> sets, Matrices<T> out,
                   ColumnScales<T> scales) {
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
  } else if (route.way == Way::kInteger) {
    if constexpr (std::is_same_v<T, float>) EnqueueSlices(queue, {sets, out, route.mirrored});
  } else if (scales.data != nullptr) {
    Launch(queue, MatrixTiles<T>::BlocksFor(pairs),
           MatrixTiles<T, true>{sets, out, route.mirrored, scales});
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
template void EnqueueMatrix(Queue, const MatrixRoute&, PackedPairs<float>, Matrices<float>,
                            ColumnScales<float>);
template void EnqueueMatrix(Queue, const MatrixRoute&, PackedPairs<double>, Matrices<double>,
                            ColumnScales<double>);

Launches PlanDistance(const DistanceJob& job) {
  return InAccumulatorOf(job.pairs, [&]<class T>(T) -> Launches {
    const MatrixRoute route = ChooseMatrixRoute<T>(job.pairs, job.scales.has_value());
    return [job, route](Queue queue, const Pointers& data) {
      PackedPairs<T> sets(job.pairs, data);
      if (route.way != Way::kSinglePairs) sets.EnqueuePacking(queue);
      EnqueueMatrix(queue, route, sets, Matrices<T>::Of(data, job.pairs, job.out),
                    {job.scales ? static_cast<const T*>(data[*job.scales]) : nullptr});
    };
  });
}

}  // namespace calipers::cuda

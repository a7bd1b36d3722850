// The gradients of cdist and pdist: both from one pass where that pays, and else one side at a
// time.

#include "cuda/gradient/both_sides.cuh"
#include "cuda/gradient/distances.cuh"
#include "cuda/launch.cuh"
#include "cuda/matrix/distances.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

struct SlabRoute {
  int64_t rows = 0;
  int64_t parts = 0;
  std::optional<MatrixRoute> remeasuring;
};

// Where the saved distances are too coarse, the pairs are measured again, for a slab of x's rows at
// a time. Otherwise all of x is one slab.
struct GradientRoute {
  SlabRoute full, last;
};

// Even in a set against itself, a slab meets all of y.
Pairs SlabOf(Pairs pairs, int64_t rows) {
  pairs.pairing = Pairing::kCross;
  pairs.x.rows = rows;
  return pairs;
}

template <class T>
GradientRoute ChooseRoute(const DistanceBackwardJob& job) {
  if (!job.grad_x) return {};
  const Pairs& pairs = job.pairs;
  const bool remeasures = math::Remeasures(pairs) && pairs.y.rows > 0;
  const auto route_of = [&](int64_t rows) {
    const Pairs slab = SlabOf(pairs, rows);
    return SlabRoute{rows, ChooseGradientParts<T>(slab),
                     remeasures ? std::optional(ChooseMatrixRoute<T>(slab)) : std::nullopt};
  };
  const int64_t rows = remeasures ? RowsPerSlab(pairs) : pairs.x.rows;
  return {route_of(rows), route_of((pairs.x.rows - 1) % rows + 1)};
}

// Takes room for a slab's distances. They are laid out as the incoming gradients are, so that one
// order of reading suits both.
template <class T>
Matrices<T> TakeDistances(Queue& queue, const Pairs& slab, const MatrixLayout& grad) {
  return {queue.Take<T>(slab.count()), kDTypeOf<T>,
          RunsAlongRows(grad.row_stride, grad.column_stride)
              ? DenseLayout(slab, slab.x.rows, slab.y.rows)
              : DenseLayout(slab, slab.y.rows, slab.x.rows).Transposed()};
}

template <class T>
void EnqueueSlab(Queue queue, const SlabRoute& route, const PackedPairs<T>& slab,
                 TileWeights<T> weights, const Matrices<T>& out) {
  const Pairs& pairs = slab.pairs;
  if (route.remeasuring) {
    weights.dist = {TakeDistances<T>(queue, pairs, weights.grad.matrices.layout), false};
    EnqueueMatrix(queue, *route.remeasuring, slab, weights.dist.matrices);
  }
  EnqueueGradientTiles(queue, route.parts, slab, weights, out);
}

// Finds the gradient of x, if the job wants it.
template <class T>
void EnqueueGradient(const Queue& queue, const DistanceBackwardJob& job, const GradientRoute& route,
                     PackedPairs<T> slab, const Pointers& data) {
  if (!job.grad_x) return;
  const Pairs& pairs = job.pairs;
  const bool condensed = pairs.pairing == Pairing::kCondensed;
  TileWeights<T> weights = {{Matrices<T>::Of(data, pairs, job.grad), condensed},
                            {Matrices<T>::Of(data, pairs, job.dist), condensed},
                            pairs.pairing == Pairing::kSelf,
                            math::LeastSavedDistance<T>(pairs)};
  for (int64_t first = 0; first < pairs.x.rows; first += route.full.rows) {
    const SlabRoute& slab_route = first + route.full.rows < pairs.x.rows ? route.full : route.last;
    slab.pairs = SlabOf(pairs, slab_route.rows);
    slab.x.first_row = weights.grad.first_row = first;
    EnqueueSlab(queue, slab_route, slab, weights,
                Matrices<T>::Of(data, pairs, *job.grad_x).From(first));
  }
}

// Gives a square without segments if each side is to have a pass of its own.
template <class T>
LatinSquare ChooseLatinSquare(const DistanceBackwardJob& job) {
  const Pairs& pairs = job.pairs;
  if (!job.grad_x || !job.grad_y || pairs.x.repeats > 1 || pairs.y.repeats > 1 ||
      pairs.traits.normalises || math::Remeasures(pairs) || pairs.depth <= 2 * kPackSize<T> ||
      pairs.y.rows > INT32_MAX / 2) {
    return {};
  }
  const int64_t x_tiles = CeilDiv(pairs.x.rows, kGradientTile);
  const int64_t most_segments = std::min(x_tiles, CeilDiv(pairs.y.rows, kGradientTile));
  const int64_t per_meeting = BothSidesTiles<T>::BlocksPerMeeting(pairs);
  const int64_t wave = kMultiprocessors * BothSidesTiles<T>::kResidentBlocks;
  const int64_t least_copies = std::max<int64_t>(CeilDiv(x_tiles, kPlainTilesPerCopy), 2);
  const int64_t meetings = CeilDiv(2 * wave, per_meeting);
  const int64_t segments = std::min(std::max(meetings / least_copies, least_copies), most_segments);
  const int64_t copies =
      std::min({std::max(meetings / segments, least_copies), segments, kMostGradientCopies});
  const bool fills_card = 2 * per_meeting * segments * copies >= wave;
  return copies >= least_copies && Takes(Way::kMirrored, fills_card) ? LatinSquare{segments, copies}
                                                                     : LatinSquare{};
}

template <class T>
void EnqueueBothGradients(Queue queue, const DistanceBackwardJob& job, const LatinSquare& square,
                          const PackedPairs<T>& sets, const Pointers& data) {
  const Pairs& pairs = job.pairs;
  const auto matrices = [&](const MatrixLayout& layout) {
    return Matrices<T>::Of(data, pairs, layout);
  };
  const TileWeights<T> weights = {{matrices(job.grad), false},
                                  {matrices(job.dist), false},
                                  false,
                                  math::LeastSavedDistance<T>(pairs)};
  const Totals<T> of_x(queue, sets, matrices(*job.grad_x), square.copies);
  const Totals<T> of_y(queue, sets.Swapped(), matrices(*job.grad_y), square.copies);
  for (BothSidesTiles<T> tiles = {{sets, weights, of_x, 1}, of_y, square};
       tiles.round != square.rounds(); ++tiles.round)
    Launch(queue, tiles.BlocksPerMeeting(pairs) * square.segments * square.copies, tiles);
  of_x.Collect(queue, sets);
  of_y.Collect(queue, sets.Swapped());
  for (const Way way : {Way::kColumnLanes, Way::kMirrored}) queue.Count(way, pairs.count());
}

}  // namespace

template <class T>
int64_t ChooseGradientParts(const Pairs& pairs) {
  const int64_t steps = GradientTiles<T>::StepsOf(pairs);
  return ChooseParts(std::min(kTargetBlocks / GradientTiles<T>::BlocksPerPart(pairs),
                              steps * kGradientTile / kTermsPerPart),
                     steps);
}

template <class T>
void EnqueueGradientTiles(Queue queue, int64_t parts, const PackedPairs<T>& sets,
                          const TileWeights<T>& weights, const Matrices<T>& out) {
  const Totals<T> totals(queue, sets, out, parts * sets.piece_count());
  Launch(queue, GradientTiles<T>::BlocksPerPart(sets.pairs) * totals.parts(),
         GradientTiles<T>{sets, weights, totals, parts});
  totals.Collect(queue, sets);
  queue.Count(Way::kColumnLanes, sets.pairs.count());
  if (parts > 1) queue.Count(Way::kMerged, sets.pairs.count());
}

template int64_t ChooseGradientParts<float>(const Pairs&);
template int64_t ChooseGradientParts<double>(const Pairs&);
template void EnqueueGradientTiles(Queue, int64_t, const PackedPairs<float>&,
                                   const TileWeights<float>&, const Matrices<float>&);
template void EnqueueGradientTiles(Queue, int64_t, const PackedPairs<double>&,
                                   const TileWeights<double>&, const Matrices<double>&);

Launches PlanDistanceBackward(const DistanceBackwardJob& job) {
  return InAccumulatorOf(job.pairs, [&]<class T>(T) -> Launches {
    if (const LatinSquare square = ChooseLatinSquare<T>(job); square.segments > 0) {
      return [job, square](Queue queue, const Pointers& data) {
        EnqueueBothGradients<T>(queue, job, square, {job.pairs, data}, data);
      };
    }
    const GradientRoute of_x = ChooseRoute<T>(job);
    const GradientRoute of_y = ChooseRoute<T>(job.Swapped());
    return [job, of_x, of_y](Queue queue, const Pointers& data) {
      PackedPairs<T> sets(job.pairs, data);
      sets.EnqueuePacking(queue);
      EnqueueGradient(queue, job, of_x, sets, data);
      EnqueueGradient(queue, job.Swapped(), of_y, sets.Swapped(), data);
    };
  });
}

}  // namespace calipers::cuda

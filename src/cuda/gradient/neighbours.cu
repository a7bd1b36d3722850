// The gradient through chosen pairs. Each point gathers its own: one of x from its row of indices,
// and one of y from the pairs sorted by their point of y.
//
// A pair keeps only its key and its distance in the workspace, and is weighed again wherever it is
// gathered. Many keys are sorted in two halves, so that the sort's scratch fits where the distances
// come later. That is 16 bytes a pair at most.

#include "cuda/gradient/chosen_pairs.cuh"
#include "cuda/gradient/totals.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

struct WriteKey {
  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    const ChosenPair pair = chosen.At(pairs, number);
    const int64_t j = chosen.NeighbourOf(pairs, pair);
    keys[number] =
        chosen.KeyOf(j < 0 ? chosen.points : pairs.y.FirstPointOf(pair.batch) + j, number);
  }

  Pairs pairs;
  ChosenPairs chosen;
  uint64_t* keys;
};

template <class T>
struct MeasurePair {
  __device__ void operator()(int64_t number, const Team& team) const {
    const ChosenPair pair = chosen.At(sets.pairs, number);
    const int64_t j = chosen.NeighbourOf(sets.pairs, pair);
    if (j < 0) return;
    const T distance = sets.metric.Measure(sets.Pair(pair.batch, pair.query, j, team));
    if (team.member() == 0) distances[number] = distance;
  }

  PackedPairs<T> sets;
  ChosenPairs chosen;
  T* distances;
};

// A thread sums one part of one element of the gradient of x, which may be the caller's y. A team
// takes neighbouring columns of one point, so it can share the walks that rescaling a pair takes.
template <class T>
struct Gather {
  __device__ void operator()(int64_t number, const Team& team) const {
    const Pairs& pairs = sets.pairs;
    const Side& side = pairs.x;
    int64_t part = number;
    const int64_t column =
        DivideOff(part, CeilDiv(pairs.depth, team.size())) * team.size() + team.member();
    const int64_t point = DivideOff(part, side.point_count());
    int64_t own_batch = point;
    const int64_t i = DivideOff(own_batch, side.rows);

    // A point of y has a span of keys in each run, and one of x a span of pairs in each of its
    // lists.
    const bool by_lists = side.is_x && chosen.in_lists();
    const int64_t spans = chosen.count == 0 ? 0
                          : by_lists        ? side.repeats
                          : side.is_x       ? 1
                                            : CeilDiv(chosen.count, keys_per_run);
    T sum = 0;
    T error = 0;
    int64_t n = part;
#pragma unroll 1
    for (int64_t s = 0; s < spans; ++s) {
      const Span span = by_lists    ? chosen.ListOf(pairs, side.BatchOf(own_batch, s), i)
                        : side.is_x ? Span{0, side.repeats * chosen.k}
                                    : KeysOf(point, s * keys_per_run);
      for (; n < span.count; n += totals.parts()) {
        const ChosenPair pair =
            by_lists    ? ChosenPair{side.BatchOf(own_batch, s), i, span.first + n}
            : side.is_x ? ChosenPair{side.BatchOf(own_batch, n / chosen.k), i, n % chosen.k}
                        : chosen.At(pairs, chosen.NumberIn(keys[span.first + n]));
        const int64_t j = side.is_x ? chosen.NeighbourOf(pairs, pair) : pair.query;
        if (j >= 0) math::AddCompensated(Term(pair, i, j, column, team), sum, error);
      }
      n -= span.count;
    }
    if (column >= pairs.depth) return;
    const Matrix<T> out = totals.Part(pairs, own_batch, part);
    out.Store(out.OffsetOf(i, column), sum + error);
  }

  __device__ Span KeysOf(int64_t point, int64_t run) const {
    const int64_t end = math::Min(run + keys_per_run, chosen.count);
    const int64_t first = run + CountBelow(keys + run, end - run, chosen.KeyOf(point, 0));
    return {first, CountBelow(keys + first, end - first, chosen.KeyOf(point + 1, 0))};
  }

  // Gives what the pair of rows i and j adds to one column of row i.
  __device__ __forceinline__ T Term(const ChosenPair& pair, int64_t i, int64_t j, int64_t column,
                                    const Team& team) const {
    const T g = grad.In(sets.pairs, pair.batch).At(pair.query, pair.rank);
    const T distance =
        math::DistanceToWeigh(g, distances ? distances[chosen.NumberOf(pair)] : T{1});
    math::PairWeight<T> weighed = {};
    bool rescaled = false;
    sets.metric.Visit([&]<class Metric>(const Metric& metric) {
      weighed = metric.Weigh(g, distance);
      if constexpr (Metric::kTraits.divides_by_distance) {
        rescaled =
            math::NeedsCare<Metric>(g, distance, weighed.weight, std::numeric_limits<T>::min());
      }
    });
    if (rescaled) {
      const double p = sets.metric.p();
      weighed = math::RescaledNorm<T>(sets.Pair(pair.batch, i, j, team), p).Weigh(g, p);
    }
    if (weighed.weight == 0 || column >= sets.pairs.depth) return 0;

    const auto slope_of = [&](Piece piece) {
      const T x = sets.X(pair.batch, piece).At(i, column);
      const T y = sets.Y(pair.batch, piece).At(j, column);
      T slope = 0;
      sets.metric.VisitTerms(
          [&](const auto& metric) { slope = metric.Slopes(x, y, weighed.reference).of_x; },
          rescaled);
      return slope;
    };
    T slope = 0;
#pragma unroll 1
    for (int piece = 0; piece < sets.piece_count(); ++piece) {
      slope += slope_of(static_cast<Piece>(piece));
    }
    return weighed.weight * slope;
  }

  PackedPairs<T> sets;
  ChosenPairs chosen;
  Matrices<T> grad;
  const T* distances;    // This is null if the metric's gradient needs none.
  const uint64_t* keys;  // This is null if the caller's y wants no gradient.
  int64_t keys_per_run;  // Each run is sorted.
  Totals<T> totals;
};

// The number of parts in each side's sums.
struct GatherRoute {
  int64_t x_parts, y_parts;
};

GatherRoute ChooseRoute(const NeighbourBackwardJob& job) {
  const auto parts_of = [&](const Side& side) {
    const int64_t points = side.point_count();
    const int64_t count = ChosenPairs::CountOf(job);
    const int64_t to_fill_card = kResidentThreads / (points * job.pairs.depth);
    return ChooseParts(std::min(to_fill_card, count / points / kPartsPerRun), count);
  };
  return {job.grad_x ? parts_of(job.pairs.x) : 0, job.grad_y ? parts_of(job.pairs.y) : 0};
}

template <class T>
void EnqueueGradients(Queue queue, const NeighbourBackwardJob& job, const GatherRoute& route,
                      const Pointers& data) {
  const Pairs& pairs = job.pairs;
  const ChosenPairs chosen(job, data);
  const int64_t count = chosen.count;
  const int team_bits = TeamBitsFor(count, pairs.depth);
  PackedPairs<T> sets(pairs, data);

  uint64_t* keys = nullptr;
  const int64_t keys_per_run = count <= kKeysSortedAtOnce ? count : CeilDiv(count, 2);
  if (job.grad_y) {
    keys = queue.Take<uint64_t>(count);
    LaunchEach(queue, count, WriteKey{pairs, chosen, keys});
    const int end_bit = chosen.pair_bits + std::bit_width(static_cast<uint64_t>(chosen.points));
    for (int64_t first = 0; first < count; first += keys_per_run) {
      EnqueueSort(queue, keys ? keys + first : nullptr, std::min(keys_per_run, count - first),
                  chosen.pair_bits, end_bit);
    }
  }
  T* distances = nullptr;
  if (pairs.traits.needs_distance) {
    distances = queue.Take<T>(count);
    LaunchEach(queue, count, MeasurePair<T>{sets, chosen, distances}, team_bits);
  }
  sets.EnqueuePacking(queue);

  const auto gather = [&](Queue own, const PackedPairs<T>& oriented, int64_t parts,
                          const MatrixLayout& out) {
    const Totals<T> totals(own, oriented, Matrices<T>::Of(data, pairs, out), parts);
    const int64_t teams =
        parts * oriented.pairs.x.point_count() * CeilDiv(pairs.depth, 1 << team_bits);
    LaunchEach(own, teams,
               Gather<T>{oriented, chosen, Matrices<T>::Of(data, pairs, job.grad), distances, keys,
                         keys_per_run, totals},
               team_bits);
    totals.Collect(own, oriented);
    own.Count(Way::kChosenPairs, count);
    if (parts > 1) own.Count(Way::kMerged, count);
  };
  if (job.grad_x) gather(queue, sets, route.x_parts, *job.grad_x);
  if (job.grad_y) gather(queue, sets.Swapped(), route.y_parts, *job.grad_y);
}

}  // namespace

Launches PlanNeighboursBackward(const NeighbourBackwardJob& job) {
  return [job, route = ChooseRoute(job)](Queue queue, const Pointers& data) {
    InAccumulatorOf(job.pairs, [&]<class T>(T) { EnqueueGradients<T>(queue, job, route, data); });
  };
}

}  // namespace calipers::cuda

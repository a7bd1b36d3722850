// The gradient through chosen pairs. Each point gathers its own: one of x from its row of indices,
// and one of y from the pairs sorted by their point of y.

#include "cuda/distance/gradient.cuh"
#include "cuda/launch.cuh"
#include "cuda/neighbours/sort.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

template <class T>
struct ChosenPair {
  math::PairWeight<T> weight;
  int64_t batch, i, j;  // j is -1 if the pair is missing.
  bool rescaled;        // Whether the weight is meant for AnyPower.
};

// The pairs of one shared batch form a segment, and so do its points of y. A pair's key is its
// point's number in that segment, and then its own; missing pairs come last.
struct PairKeys {
  PairKeys(const Pairs& pairs, int64_t k)
      : pairs_per_segment(pairs.x_batches * pairs.y_batches * pairs.m * k),
        points_per_segment(pairs.y_batches * pairs.n),
        pair_bits(std::bit_width(static_cast<uint64_t>(pairs_per_segment))) {}

  __device__ uint64_t KeyOf(int64_t point, int64_t pair) const {
    return static_cast<uint64_t>(point) << pair_bits | pair;
  }
  __device__ int64_t PairOf(uint64_t key) const {
    return static_cast<int64_t>(key & ((uint64_t{1} << pair_bits) - 1));
  }

  int64_t pairs_per_segment, points_per_segment;
  int pair_bits;
};

template <class T>
struct WeighPair {
  __device__ void operator()(int64_t pair, const Team& team) const {
    const Pairs& pairs = sets.pairs;
    ChosenPair<T> result = {{}, pair, 0, 0, false};
    const int64_t rank = Peel(result.batch, k);
    result.i = Peel(result.batch, pairs.m);
    result.j = indices.At(pairs, result.batch, result.i, rank);
    // A wrong index cannot be reported without a synchronisation, so it counts as missing.
    if (result.j < 0 || result.j >= pairs.n) result.j = -1;
    if (result.j >= 0) {
      Weigh(grad.In(pairs, result.batch).At(result.i, rank),
            sets.Pair(result.batch, result.i, result.j, team), result);
    }
    if (team.member() != 0) return;
    chosen[pair] = result;
    if (keys == nullptr) return;
    const int64_t point = result.j < 0 ? numbering.points_per_segment
                                       : result.batch % pairs.y_batches * pairs.n + result.j;
    keys[pair] = numbering.KeyOf(point, pair % numbering.pairs_per_segment);
  }

  __device__ __forceinline__ void Weigh(T g, const RowPair<T>& rows, ChosenPair<T>& result) const {
    const Formula formula = sets.pairs.formula;
    const bool needs_distance =
        formula != Formula::kSquaredEuclidean && formula != Formula::kCosine;
    const T distance = needs_distance ? sets.measure.Distance(rows) : 1;
    sets.measure.Visit([&]<class Metric>(const Metric& metric) {
      result.weight = metric.Weigh(g, distance);
      if constexpr (Metric::kDividesByDistance) {
        result.rescaled = math::IsUnsafeWeight<Metric>(g, distance, result.weight.weight,
                                                       std::numeric_limits<T>::min());
      }
    });
    const double p = sets.measure.p();
    if (result.rescaled) result.weight = math::RescaledNorm<T>(rows, p).Weigh(g, p);
  }

  PointSets<T> sets;
  int64_t k;
  Matrices<T> grad;
  Integers indices;
  PairKeys numbering;
  ChosenPair<T>* chosen;
  uint64_t* keys;  // Null if y wants no gradient.
};

// A thread sums one part of one element of the gradient of sets.x, which may be the job's y.
template <class T>
struct Gather {
  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    const Pairs& pairs = sets.pairs;
    const PointSet& set = sets.x.set;
    int64_t part = number;
    const int64_t column = Peel(part, pairs.d);
    const int64_t point = Peel(part, set.points());
    int64_t own_batch = point;
    const int64_t row = Peel(own_batch, set.rows);

    int64_t segment = point;
    const uint64_t* keys = sorted;
    int64_t count = set.repeats() * k;
    if (!set.is_x) {
      const int64_t own = Peel(segment, numbering.points_per_segment);
      keys += segment * numbering.pairs_per_segment;
      const int64_t first = CountBelow(keys, numbering.pairs_per_segment, numbering.KeyOf(own, 0));
      keys += first;
      count = CountBelow(keys, numbering.pairs_per_segment - first, numbering.KeyOf(own + 1, 0));
    }

    const Points<T> x = sets.x.In(pairs, set.BatchOf(own_batch)).From(row, column);
    T sum = 0;
    T error = 0;
    for (int64_t n = part; n < count; n += gradient.parts()) {
      const ChosenPair<T> pair =
          chosen[set.is_x ? (set.BatchOf(own_batch, n / k) * set.rows + row) * k + n % k
                          : segment * numbering.pairs_per_segment + numbering.PairOf(keys[n])];
      if (pair.j < 0) continue;
      const Points<T> y = sets.y.In(pairs, pair.batch).From(set.is_x ? pair.j : pair.i, column);
      T diff = x.At(0, 0) - y.At(0, 0);
      if (x.units) diff += x.At(0, 0, UnitPart::kRemainder) - y.At(0, 0, UnitPart::kRemainder);
      T slope = 0;
      sets.measure.VisitTerms(
          [&](const auto& metric) { slope = metric.Slope(diff, pair.weight.scale); },
          pair.rescaled);
      math::AddCompensated(pair.weight.weight * slope, sum, error);
    }
    const Matrix<T> out = gradient.Part(sets, own_batch, part);
    out.Store(out.OffsetOf(row, column), sum + error);
  }

  PointSets<T> sets;
  int64_t k;
  PairKeys numbering;
  const ChosenPair<T>* chosen;
  const uint64_t* sorted;
  Gradient<T> gradient;
};

}  // namespace

void EnqueueNeighboursBackward(Queue queue, const NeighbourBackwardJob& job, const Pointers& data) {
  const Pairs& pairs = job.pairs;
  const PairKeys numbering(pairs, job.k);
  Require(numbering.points_per_segment >> (63 - numbering.pair_bits) == 0, Status::kUnsupported,
          numbering.pairs_per_segment, " pairs among ", numbering.points_per_segment,
          " points are too many for a GPU");
  const int64_t count = pairs.shared_batches * numbering.pairs_per_segment;
  WithPointSets(pairs, data, [&]<class T>(PointSets<T> sets) {
    sets.MeasureUnits(queue);
    auto* const chosen = queue.Take<ChosenPair<T>>(count);
    uint64_t* const keys = job.grad_y ? queue.Take<uint64_t>(count) : nullptr;
    LaunchEach(queue, count,
               WeighPair<T>{sets, job.k, Matrices<T>::Of(data, pairs, job.grad),
                            Integers::Of(data, job.indices), numbering, chosen, keys},
               TeamBitsFor(count, pairs.d));

    const auto gather = [&](Queue own, const PointSets<T>& oriented, const uint64_t* sorted,
                            const MatrixLayout& out) {
      const int64_t points = oriented.x.set.points();
      const int64_t elements = points * pairs.d;
      const int64_t parts = std::max<int64_t>(
          std::min(kResidentThreads / elements, count / points / kPartsPerRun), 1);
      const Gradient<T> gradient(own, oriented, Matrices<T>::Of(data, pairs, out), parts);
      LaunchEach(own, parts * elements,
                 Gather<T>{oriented, job.k, numbering, chosen, sorted, gradient});
      gradient.Collect(own, oriented);
    };
    if (job.grad_x) gather(queue, sets, nullptr, *job.grad_x);
    if (!job.grad_y) return;
    const uint64_t* const sorted =
        EnqueueSort(queue, keys, pairs.shared_batches, numbering.pairs_per_segment);
    gather(queue, sets.Swapped(), sorted, *job.grad_y);
  });
}

}  // namespace calipers::cuda

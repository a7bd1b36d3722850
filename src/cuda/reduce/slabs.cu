// A pass for any metric, depth and width. The matrix routes measure a slab of pairs, one kernel
// turns those into terms and pulls, and the gradient's tiles multiply these by values and by
// slopes.

#include "cuda/gradient/distances.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/reduce/routes.cuh"

namespace calipers::cuda {
namespace {

// Up to so many columns of values are multiplied where the terms are made.
constexpr int64_t kMostPlainWidth = 1;

Pairs WithFormula(Pairs pairs, Formula formula) {
  pairs.formula = formula;
  pairs.traits = math::TraitsOf(formula, pairs.p);
  return pairs;
}

// A square is measured as its root, which leaves the range later. The scale then applies in
// between.
Pairs MeasuredPairs(const Pairs& slab) {
  return slab.traits.norm_degree == 2 ? WithFormula(slab, Formula::kEuclidean) : slab;
}

// These pair rows of `width` values by their inner product.
Pairs ValuePairs(Pairs slab, int64_t width) {
  slab.depth = width;
  return WithFormula(slab, Formula::kInnerProduct);
}

// Some rows of each batch of a pass, with two numbers for each of their pairs.
template <class T>
struct Slab {
  // A team takes one part of the other side for one row.
  struct Share {
    int64_t batch, i, point, part, first, count;
    int64_t place;  // The first pair's numbers lie here.
  };

  __device__ Share ShareOf(int64_t number, int64_t parts) const {
    const Pairs& pairs = pass.sets.pairs;
    const int64_t part = DivideOff(number, parts);
    const int64_t each = CeilDiv(pairs.y.rows, parts);
    const int64_t first = math::Min(part * each, pairs.y.rows);
    const int64_t place = number * pairs.y.rows + first;
    const int64_t i = first_row + DivideOff(number, rows);
    return {number, i,     number * pairs.x.rows + i,
            part,   first, math::Min(each, pairs.y.rows - first),
            place};
  }

  Pass<T> pass;
  int64_t first_row, rows;
  T* distances;  // Terms replace these if there are many columns of values.
  T* pulls;      // With many columns of values, these begin as their products.
};

template <class T>
struct MakeTerms : Slab<T> {
  using Slab<T>::pass;

  __device__ void operator()(int64_t number, const Team& team) const {
    const auto share = this->ShareOf(number, parts);
    math::VisitReduction(pass.reduction, [&]<class Terms>(Terms) { Run<Terms>(share, team); });
  }

  template <class Terms>
  __device__ __forceinline__ void Run(const Slab<T>::Share& share, const Team& team) const {
    constexpr bool kInLogs = std::is_same_v<Terms, math::LogSumExp>;
    const Pairs& pairs = pass.sets.pairs;
    const bool squares = pairs.traits.norm_degree == 2;
    const bool is_wide = pass.width > kMostPlainWidth;
    const T factor = pass.scale_count == 1 ? pass.FactorOf(share.batch) : 1;
    // The slopes of a kernel are those of r^2, which have a factor of 2 too many.
    const T pull_factor = kInLogs ? factor : factor / 2;
    const T own_offset = pass.backward ? pass.own.OffsetsIn(share.batch)[share.i] : 0;
    const T own_value =
        pass.backward && pass.width == 1 ? pass.own.ValuesIn(pairs, share.batch)(share.i, 0) : 0;
    const auto values = pass.other.ValuesIn(pairs, share.batch);
    const T* const offsets = pass.other.OffsetsIn(share.batch) + share.first;
    T* const distances = this->distances + share.place;
    T* const pulls = this->pulls + share.place;

    LogSum<T> logs;
    T sum = 0, total = 0, moment = 0, all_moments = 0;
    const auto step = [&](int64_t j, T distance, T offset, T value, T product) {
      const bool present = offset != kLeftOut<T> && own_offset != kLeftOut<T>;
      const T r = distance * factor;
      T t = Terms::kFormula == Formula::kSquaredEuclidean ? r * r : r;
      if constexpr (kInLogs) t = ((squares ? r * distance : r) - offset) - own_offset;
      if (pass.gives_logs()) return logs.Add(present ? -t : kLeftOut<T>);
      const T term = math::IfThenElseZero(present, Terms::Term(t));
      if (is_wide) distances[j] = term;
      if (present) sum = math::MulAdd(term, value, sum);
      if (!pass.backward) return;
      const T pull =
          math::IfThenElseZero(present, PullOf<Terms>(is_wide ? product : own_value * value, t));
      pulls[j] = math::IfThenZeroElse(pull == 0, pull * pull_factor);
      const T size = kInLogs ? distance : r;
      if (pull != 0) moment = math::MulAdd(kInLogs && !squares ? pull : pull * size, size, moment);
    };
    // The stores of a step would hold back the loads of the next, so several are loaded first.
    constexpr int kTogether = 4;
#pragma unroll 1
    for (int64_t first = team.member(), steps = 1; first < share.count;
         first += kTogether * team.size(), ++steps) {
      T loaded[kTogether][4] = {};
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        const int64_t j = first + n * team.size();
        if (j >= share.count) continue;
        loaded[n][0] = distances[j];
        loaded[n][1] = offsets[j];
        if (pass.width == 1) loaded[n][2] = values(share.first + j, 0);
        if (is_wide && pass.backward) loaded[n][3] = pulls[j];
      }
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        const int64_t j = first + n * team.size();
        if (j < share.count) step(j, loaded[n][0], loaded[n][1], loaded[n][2], loaded[n][3]);
      }
      if (steps % (kPartsPerRun / kTogether) != 0) continue;
      logs.EndRun();
      Fold(sum, total);
      Fold(moment, all_moments);
    }
    total = pass.gives_logs() ? logs.Log(team) : team.Sum(total + sum);
    all_moments = team.Sum(all_moments + moment);
    if (team.member() != 0) return;
    if (pass.sums.columns == 1) *pass.sums.At(share.part, share.point) = total;
    if (pass.moments.columns == 1) *pass.moments.At(share.part, share.point) = all_moments;
  }

  int64_t parts;
};

// A thread sums the pulls times one column's share in r^2. Taking that from the slopes would
// cancel.
template <class T>
struct AddMomentsOfColumn : Slab<T> {
  using Slab<T>::pass;

  __device__ void operator()(int64_t number, const Team& alone) const {
    const int64_t column = DivideOff(number, pass.scale_count);
    const auto share = this->ShareOf(number, pass.moments.parts);
    const T own = pass.sets.X(share.batch).stored.At(share.i, column);
    const Matrix<T> others = pass.sets.Y(share.batch).stored.From(share.first, column);
    const T factor = pass.FactorOf(share.batch, column);
    T sum = 0, total = 0;
    const auto step = [&](int64_t j) {
      const T pull = this->pulls[share.place + j];
      const T gap = (own - others.At(j, 0)) * factor;
      if (pull != 0) sum = math::MulAdd(pull * gap, gap, sum);
    };
    WalkRuns<4>(alone, share.count, step, [&] { Fold(sum, total); }, kGradientRunDepth);
    pass.moments.At(share.part, share.point)[column] = 2 * total;
  }
};

template <class T>
struct ListFactors {
  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    factors[number] = pass.FactorOf(number / pass.scale_count, number % pass.scale_count);
  }

  Pass<T> pass;
  T* factors;
};

template <class T>
void EnqueueSlab(const Queue& queue, const SlabsRoute& route, const Slab<T>& slab,
                 const ColumnScales<T>& scales) {
  const Pass<T>& pass = slab.pass;
  const int64_t own_rows = pass.sets.pairs.x.rows;
  Pairs pairs = pass.sets.pairs;
  pairs.x.rows = slab.rows;
  const auto sets_of = [&](const Pairs& chosen) {
    PackedPairs<T> sets = pass.sets.As(chosen);
    sets.x.first_row = slab.first_row;
    return sets;
  };
  const auto sets_of_values = [&](const Matrices<T>& of_x) {
    Pairs chosen = ValuePairs(pairs, pass.width);
    chosen.x.points = of_x.layout;
    chosen.y.points = pass.other.values.layout;
    PackedPairs<T> sets = sets_of(chosen);
    sets.x.data = of_x.data;
    sets.y.data = pass.other.values.data;
    return sets;
  };
  const auto dense = [&](T* values) -> Matrices<T> {
    return {values, kDTypeOf<T>, DenseLayout(pairs, slab.rows, pairs.y.rows)};
  };
  const auto multiply = [&](int64_t parts, const PackedPairs<T>& sets, T* weights,
                            const PartialSums<T>& out) {
    const TileWeights<T> tiles = {{dense(weights), false},
                                  {dense(slab.distances), false},
                                  false,
                                  std::numeric_limits<T>::min()};
    const Matrices<T> whole = {out.values, kDTypeOf<T>, DenseLayout(pairs, own_rows, out.columns)};
    EnqueueGradientTiles(queue, parts, sets, tiles, whole.From(slab.first_row));
  };

  const bool is_wide = pass.width > kMostPlainWidth;
  const int64_t points = pairs.batches() * slab.rows;
  EnqueueMatrix(queue, route.distances, sets_of(MeasuredPairs(pairs)), dense(slab.distances),
                scales);
  if (is_wide && pass.backward)
    EnqueueMatrix(queue, route.products, sets_of_values(pass.own.values), dense(slab.pulls));
  const int64_t teams = points * route.term_parts;
  LaunchEach(queue, teams, MakeTerms<T>{slab, route.term_parts},
             BitsFor(pairs.y.rows / kColumnsPerMember, kWarpSize));
  if (is_wide && pass.sums.columns > 0) {
    // The gradient of an inner product is its weights times the other side. Any x will do for it.
    Matrices<T> unused = pass.other.values;
    unused.layout.row_stride = 0;
    multiply(route.value_parts, sets_of_values(unused), slab.distances, pass.sums);
  }
  if (pass.moments.columns > 1)
    LaunchEach(queue, teams * pass.scale_count, AddMomentsOfColumn<T>{slab});
  if (pass.slopes.columns > 0) {
    multiply(route.slope_parts,
             sets_of(pass.in_logs() ? pairs : WithFormula(pairs, Formula::kSquaredEuclidean)),
             slab.pulls, pass.slopes);
  }
}

}  // namespace

template <class T>
SlabsRoute ChooseSlabsRoute(const ReductionJob& job, const Pairs& pairs) {
  // The slabs are of one size, so the last may repeat a few rows of the one before.
  Pairs slab = pairs;
  slab.x.rows = CeilDiv(pairs.x.rows, CeilDiv(pairs.x.rows, RowsPerSlab(pairs)));
  const int64_t filling = 2 * kResidentThreads / kWarpSize / (pairs.batches() * slab.x.rows);
  SlabsRoute route = {slab.x.rows, ChooseMatrixRoute<T>(MeasuredPairs(slab), job.scale_count > 1)};
  route.term_parts =
      ChooseParts(std::min(filling, pairs.y.rows / kCandidatesPerPart), pairs.y.rows);
  if (pairs.depth > 0) route.slope_parts = ChooseGradientParts<T>(slab);
  if (job.width > kMostPlainWidth) {
    route.products = ChooseMatrixRoute<T>(ValuePairs(slab, job.width));
    route.value_parts = ChooseGradientParts<T>(ValuePairs(slab, job.width));
  }
  return route;
}

template <class T>
void EnqueueSlabsPass(Queue& queue, const SlabsRoute& route, Pass<T>& pass) {
  const Pairs& pairs = pass.sets.pairs;
  TakeParts(queue, pass.sums, pass.width > kMostPlainWidth ? 1 : route.term_parts);
  TakeParts(queue, pass.slopes, 1);
  TakeParts(queue, pass.moments, route.term_parts);
  // A single factor is in the pulls once already, which keeps their products with gaps in range.
  pass.missing_factors = pass.in_logs() ? 0 : pass.scale_count == 1 ? 1 : 2;

  Queue own = queue;
  ColumnScales<T> scales;
  if (pass.scale_count > 1) {
    T* const factors = own.Take<T>(pairs.batches() * pass.scale_count);
    LaunchEach(own, pairs.batches() * pass.scale_count, ListFactors<T>{pass, factors});
    scales = {factors, pass.scale_count};
  }
  const int64_t size = CheckedProduct(pairs.batches() * route.rows, pairs.y.rows);
  T* const distances = own.Take<T>(size);
  Slab<T> slab = {pass, 0, route.rows, distances, pass.backward ? own.Take<T>(size) : distances};
  for (int64_t first = 0; first < (own.only_sizes() ? 1 : pairs.x.rows); first += route.rows) {
    slab.first_row = std::min(first, pairs.x.rows - route.rows);
    EnqueueSlab(own, route, slab, scales);
  }
  if (route.term_parts > 1) own.Count(Way::kMerged, pairs.count());
}

template SlabsRoute ChooseSlabsRoute<float>(const ReductionJob&, const Pairs&);
template SlabsRoute ChooseSlabsRoute<double>(const ReductionJob&, const Pairs&);
template void EnqueueSlabsPass(Queue&, const SlabsRoute&, Pass<float>&);
template void EnqueueSlabsPass(Queue&, const SlabsRoute&, Pass<double>&);

}  // namespace calipers::cuda

// Kernel sums and logsumexp, and their gradients: which passes run, and where their sums go.

#include "cuda/gradient/distances.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/reduce/routes.cuh"

namespace calipers::cuda {
namespace {

// Writes the offset of one point of the x of some pairs.
template <class T>
struct WriteOffset {
  __device__ void operator()(int64_t point, const Team& /*alone*/) const {
    int64_t batch = point;
    const int64_t row = DivideOff(batch, pairs.x.rows);
    T offset = given.data ? given.In(pairs, batch).At(row, 0) : 0;
    if (pairs.x.is_x) {
      // A row whose incoming gradients are all 0 adds nothing, even if it is NaN. Nor does an empty
      // sum.
      const auto gradients = side.ValuesIn(pairs, batch);
      int64_t column = 0;
      while (column < width && gradients(row, column) == 0) ++column;
      offset = column == width || offset == kLeftOut<T> ? kLeftOut<T> : -offset;
    }
    side.offsets[point] = row < side.lengths.Of(pairs, batch) ? offset : kLeftOut<T>;
  }

  Pairs pairs;
  Contributions<T> side;
  Matrices<T> given;  // This is the bias or the result of logsumexp, if there is one.
  int64_t width;
};

// A team joins the parts of one of a pass's sums or slopes, and writes it.
template <class T>
struct Deliver {
  __device__ void operator()(int64_t number, const Team& team) const {
    const Pairs& pairs = pass.sets.pairs;
    const PartialSums<T>& partial = of_slopes ? pass.slopes : pass.sums;
    int64_t batch = number;
    const int64_t column = DivideOff(batch, partial.columns);
    const int64_t point = batch;
    const int64_t row = DivideOff(batch, pairs.x.rows);
    const bool counts = pass.backward ? pass.own.offsets[point] != kLeftOut<T>
                                      : row < pass.own.lengths.Of(pairs, batch);
    LogSum<T> logs;
    T sum = 0, total = 0;
    const auto step = [&](int64_t part) {
      const T value = partial.At(part, point)[column];
      if (pass.gives_logs()) logs.Add(value);
      sum += value;
    };
    const auto fold = [&] {
      logs.EndRun();
      Fold(sum, total);
    };
    WalkRuns<4>(team, counts ? partial.parts : 0, step, fold, kPartsPerRun);
    total = pass.gives_logs() ? logs.Log(team) : team.Sum(total);
    for (int n = 0; of_slopes && n < pass.missing_factors; ++n)
      total *= pass.FactorOf(batch, column);
    const Matrix<T> matrix = out.In(pairs, batch);
    if (team.member() == 0) matrix.Store(matrix.OffsetOf(row, column), total);
  }

  Pass<T> pass;
  bool of_slopes;
  Matrices<T> out;
};

// A block adds up the moments of one scale of one batch.
template <class T>
struct DeliverScaleGradient {
  __device__ void operator()(int64_t number, const Team& team) const {
    const Pairs& pairs = pass.sets.pairs;
    int64_t batch = number;
    const int64_t column = DivideOff(batch, pass.scale_count);
    double total = 0;
    for (int64_t row = team.member(); row < pairs.x.rows; row += team.size()) {
#pragma unroll 4
      for (int64_t part = 0; part < pass.moments.parts; ++part)
        total += pass.moments.At(part, batch * pairs.x.rows + row)[column];
    }
    total = team.Sum(total) * (pass.in_logs() ? 1 : -pass.FactorOf(batch, column));
    const Matrix<T> matrix = out.In(pairs, batch);
    if (team.member() == 0) matrix.Store(matrix.OffsetOf(0, column), static_cast<T>(total));
  }

  Pass<T> pass;
  Matrices<T> out;
};

// A pass with neither route has no pairs.
struct PassRoute {
  int64_t fused_parts = 0;
  std::optional<SlabsRoute> slabs;
};

struct ReductionRoute {
  PassRoute of_result, of_x, of_y;
};

template <class T>
PassRoute ChoosePassRoute(const ReductionJob& job, const Pairs& pairs, bool backward) {
  if (pairs.count() == 0) return {};
  // Forward, wider values repeat the terms for each few columns.
  const bool fits = (!job.in_logs() || pairs.traits.norm_degree == 2) &&
                    pairs.depth <= kMostFusedDepth<T> &&
                    job.width <= (backward ? kFusedWidth : 4 * kFusedWidth);
  if (!fits || !Takes(Way::kShallow, true)) return {0, ChooseSlabsRoute<T>(job, pairs)};
  const int64_t blocks = pairs.batches() * CeilDiv(pairs.x.rows, kFusedRows);
  return {ChooseParts(std::min(kTargetBlocks / blocks, pairs.y.rows / kFusedRows), pairs.y.rows),
          std::nullopt};
}

// What a pass writes, as far as it is wanted.
template <class T>
struct Outputs {
  std::optional<Matrices<T>> sums, slopes = std::nullopt, scale = std::nullopt;
};

template <class T>
void EnqueuePass(Queue queue, const PassRoute& route, Pass<T> pass, const Outputs<T>& out) {
  const Pairs& pairs = pass.sets.pairs;
  const int64_t points = pairs.batches() * pairs.x.rows;
  pass.sums = {nullptr, 0, points, out.sums ? pass.width : 0};
  pass.slopes = {nullptr, 0, points, out.slopes ? pairs.depth : 0};
  pass.moments = {nullptr, 0, points, out.scale ? pass.scale_count : 0};
  if (route.slabs) EnqueueSlabsPass(queue, *route.slabs, pass);
  if (route.fused_parts > 0) EnqueueFusedPass(queue, route.fused_parts, pass);
  if (route.fused_parts > 1) queue.Count(Way::kMerged, pairs.count());

  const auto deliver = [&](const PartialSums<T>& partial, bool of_slopes, const Matrices<T>& to) {
    const int64_t count = points * partial.columns;
    LaunchEach(queue, count, Deliver<T>{pass, of_slopes, to},
               BitsFor(std::min(partial.parts, kResidentThreads / std::max<int64_t>(count, 1)),
                       kWarpSize));
  };
  if (out.sums) deliver(pass.sums, false, *out.sums);
  if (out.slopes) deliver(pass.slopes, true, *out.slopes);
  if (out.scale) {
    LaunchEach(queue, pairs.batches() * pass.scale_count, DeliverScaleGradient<T>{pass, *out.scale},
               BitsFor(KernelDefaults::kThreads, KernelDefaults::kThreads));
  }
}

template <class T>
void EnqueueReduction(Queue queue, const ReductionJob& job, const ReductionRoute& route,
                      const Pointers& data) {
  const Pairs& pairs = job.pairs;
  const auto matrices = [&](const std::optional<MatrixLayout>& layout) {
    return layout ? std::optional(Matrices<T>::Of(data, pairs, *layout)) : std::nullopt;
  };
  const Matrices<T> none = {nullptr, pairs.dtype, {0, pairs.batch_shape}};
  const Matrices<T> values = matrices(job.values).value_or(none);
  Pass<T> pass = {{pairs, data},
                  job.reduction,
                  false,
                  job.width,
                  job.scale_count,
                  static_cast<const T*>(data[job.scale.operand]),
                  job.scale,
                  {none, nullptr, {data, pairs.x, job.x_lengths}},
                  {job.in_logs() ? none : values,
                   queue.Take<T>(pairs.y.point_count()),
                   {data, pairs.y, job.y_lengths}},
                  {},
                  {},
                  {}};
  pass.sets.EnqueuePacking(queue);
  LaunchEach(queue, pairs.y.point_count(),
             WriteOffset<T>{pairs.Swapped(), pass.other, job.in_logs() ? values : none, job.width});

  Matrices<T> result = matrices(job.result).value_or(none);
  // A result of 16 bits is too coarse for an exponent, so the gradient computes it again.
  const bool recomputes = job.gradients && job.in_logs() && pairs.dtype != kDTypeOf<T>;
  if (recomputes)
    result = {queue.Take<T>(pairs.x.point_count()), kDTypeOf<T>,
              DenseLayout(pairs, pairs.x.rows, 1)};
  if (recomputes || !job.gradients) EnqueuePass<T>(queue, route.of_result, pass, {result});
  if (!job.gradients) return;

  const ReductionGradients& wanted = *job.gradients;
  pass.backward = true;
  pass.own.values = Matrices<T>::Of(data, pairs, wanted.of_result);
  pass.own.offsets = queue.Take<T>(pairs.x.point_count());
  LaunchEach(queue, pairs.x.point_count(),
             WriteOffset<T>{pairs, pass.own, job.in_logs() ? result : none, job.width});
  std::optional<Matrices<T>> of_scale = matrices(wanted.of_scale);
  if (of_scale) of_scale->dtype = kDTypeOf<T>;
  const bool passes_y = wanted.of_y || wanted.of_values;
  if (wanted.of_x || !passes_y)
    EnqueuePass<T>(queue, route.of_x, pass,
                   {std::nullopt, matrices(wanted.of_x), std::exchange(of_scale, std::nullopt)});
  if (!passes_y) return;
  pass.sets = pass.sets.Swapped();
  std::swap(pass.own, pass.other);
  EnqueuePass<T>(queue, route.of_y, pass,
                 {matrices(wanted.of_values), matrices(wanted.of_y), of_scale});
}

}  // namespace

Launches PlanReduction(const ReductionJob& given) {
  ReductionJob job = given;
  job.pairs = given.pairs.InEachBatch();
  return InAccumulatorOf(job.pairs, [&]<class T>(T) -> Launches {
    const ReductionRoute route = {ChoosePassRoute<T>(job, job.pairs, false),
                                  ChoosePassRoute<T>(job, job.pairs, true),
                                  ChoosePassRoute<T>(job, job.pairs.Swapped(), true)};
    return [job, route](Queue queue, const Pointers& data) {
      EnqueueReduction<T>(queue, job, route, data);
    };
  });
}

}  // namespace calipers::cuda

// The gradient of one set, grad_x[i][k] = sum over j of weight(i, j) Slope(x[i][k] - y[j][k]), as
// a product of tiles. That of y is the same with the sets swapped.

#include "cuda/distance/forward.cuh"
#include "cuda/distance/gradient.cuh"
#include "cuda/distance/pair_weights.cuh"
#include "cuda/distance/staging.cuh"
#include "cuda/launch.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// A block owns 32 rows of the gradient and up to 32 packs of columns, and walks its share of y a
// tile at a time. A warp has 8 of the rows, and a lane one pack of each, in registers beside x's
// own. Lanes that short rows leave over take other rows of y, so 3 columns keep all of them busy.
template <class T>
struct GradientTiles {
  static constexpr int kThreads = PairWeights<T>::kThreads;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 3 : 2;
  static constexpr int kRows = kGradientTile * kWarpSize / kThreads;
  static constexpr int kPack = kPackSize<T>;
  static constexpr int kWidth = kWarpSize * kPack;

  using Values = Pack<T>[kRows];

  struct Shared {
    WeightTile<T> tile;
    alignas(kAccessBytes) T x[kGradientTile * kWidth];
    alignas(kAccessBytes) T y[kGradientTile * kWidth];
    alignas(kAccessBytes) T totals[kGradientTile][kWidth];  // A pack for each lane.
  };

  // The tiles of y that each block of one part would walk.
  CALIPERS_INLINE static int64_t StepsOf(const PointSets<T>& sets) {
    return sets.x.set.repeats() * CeilDiv(sets.y.rows, kGradientTile);
  }
  static int64_t BlocksPerPart(const PointSets<T>& sets) {
    return sets.x.set.batches() * CeilDiv(sets.x.rows, kGradientTile) *
           CeilDiv(sets.pairs.d, kWidth);
  }

  __device__ int lane_bits() const { return width_bits - kPack / 2; }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t part = block;
    const int64_t k = Peel(part, CeilDiv(pairs.d, kWidth)) * kWidth;
    const int64_t i = Peel(part, CeilDiv(sets.x.rows, kGradientTile)) * kGradientTile;
    const int64_t own_batch = Peel(part, sets.x.set.batches());
    // A cosine's gradient is linear in the unit rows, so their rounding errors go through it too,
    // as parts of their own, wherever rows are nearly parallel.
    const UnitPart unit_part = part < splits ? UnitPart::kRounded : UnitPart::kRemainder;
    const int rows = UpTo(kGradientTile, sets.x.rows - i);
    const int width = UpTo(kWidth, pairs.d - k);

    Stage<kThreads>(sets.x.In(pairs, sets.x.set.BatchOf(own_batch)).From(i, k), rows, width,
                    PanelOf(shared.x), unit_part);
    Values sums = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) OwnTotals(shared, r) = {};

    const int64_t tiles = CeilDiv(sets.y.rows, kGradientTile);
    int64_t step = part % splits * steps_per_split;
    const int64_t end = math::Min(step + steps_per_split, StepsOf(sets));
    int terms = 0;
    while (step < end) {
      const int64_t repeat = step / tiles;
      const int64_t batch = sets.x.set.BatchOf(own_batch, repeat);
      const Points<T> y = sets.y.In(pairs, batch).From(0, k);
      const Matrix<T> grads = weights.grad.matrices.In(pairs, batch);
      const Matrix<T> dists = weights.dist.matrices.In(pairs, batch);
      for (int64_t j = (step - repeat * tiles) * kGradientTile; j < y.rows && step < end;
           j += kGradientTile, ++step) {
        const typename PairWeights<T>::Place place = {batch, i, j, rows,
                                                      UpTo(kGradientTile, y.rows - j)};
        __syncthreads();
        Stage<kThreads>(y.From(j), place.columns, width, PanelOf(shared.y), unit_part);
        const bool own_unsafe = weights.Weigh(sets, grads, dists, place, shared.tile);
        AwaitStaged();
        const bool unsafe = __syncthreads_or(own_unsafe) != 0;
        if (unit_part == UnitPart::kRemainder && !unsafe) continue;
        const bool rescaled = unsafe && !sets.measure.normalises();
        if (rescaled) {
          weights.WeighRescaled(sets, place, shared.tile);
          __syncthreads();
        }
        if (Warp() * kRows >= rows) continue;
        sets.measure.VisitTerms(
            [&](const auto& metric) { Accumulate(metric, shared, place.columns, sums); }, rescaled);
        terms += 1 << lane_bits();
        if (terms % kGradientRunDepth == 0) EndRun(sums, shared);
        terms %= kGradientRunDepth;
      }
    }
    AwaitStaged();  // That of x, if there was no tile.
    EndRun(sums, shared);
    __syncthreads();
    Write(gradient.Part(sets, own_batch, part).From(i, k), rows, width, shared);
  }

  __device__ Panel<T> PanelOf(T* values) const { return {values, 1 << width_bits, width_bits}; }

  __device__ Pack<T> OwnPack(const T* panel, int row) const {
    return Pack<T>::At(panel + (row << width_bits) + ((Lane() * kPack) & ((1 << width_bits) - 1)));
  }

  __device__ static Pack<T>& OwnTotals(Shared& shared, int r) {
    return Pack<T>::At(&shared.totals[Warp() * kRows + r][Lane() * kPack]);
  }

  template <class Metric>
  __device__ __forceinline__ void Accumulate(const Metric& metric, const Shared& shared, int count,
                                             Values& sums) const {
    if constexpr (!std::is_same_v<Metric, math::Count>) {
      Values x;
#pragma unroll
      for (int r = 0; r < kRows; ++r) x[r] = OwnPack(shared.x, Warp() * kRows + r);
#pragma unroll(Metric::kCost == 1 ? 2 : 1)
      for (int j = Lane() >> lane_bits(); j < count; j += kWarpSize >> lane_bits()) {
        const Pack<T> y = OwnPack(shared.y, j);
#pragma unroll
        for (int first = 0; first < kRows; first += kPack) {
          const Pack<T> weight = Pack<T>::At(&shared.tile.weights[j][Warp() * kRows + first]);
          const Pack<T> scale = Pack<T>::At(&shared.tile.scales[j][Warp() * kRows + first]);
#pragma unroll
          for (int n = 0; n < kPack * kPack; ++n) {
            const int r = n / kPack;
            const int v = n % kPack;
            T& sum = sums[first + r][v];
            sum = math::MulAdd(weight[r], metric.Slope(x[first + r][v] - y[v], scale[r]), sum);
          }
        }
      }
    }
  }

  __device__ __forceinline__ static void EndRun(Values& sums, Shared& shared) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      Pack<T> totals = OwnTotals(shared, r);
#pragma unroll
      for (int v = 0; v < kPack; ++v) Fold(sums[r][v], totals[v]);
      OwnTotals(shared, r) = totals;
    }
  }

  // Adds up the lanes that shared a column.
  __device__ __forceinline__ void Write(const Matrix<T>& out, int rows, int width,
                                        const Shared& shared) const {
    const int column = Thread() & ((1 << width_bits) - 1);
#pragma unroll 1
    for (int row = Thread() >> width_bits; row < rows && column < width;
         row += kThreads >> width_bits) {
      T sum = 0;
#pragma unroll 1
      for (int at = column; at < kWidth; at += 1 << width_bits) sum += shared.totals[row][at];
      out.Store(out.OffsetOf(row, column), sum);
    }
  }

  PointSets<T> sets;
  PairWeights<T> weights;
  Gradient<T> gradient;
  int64_t splits;
  int64_t steps_per_split = CeilDiv(StepsOf(sets), splits);
  int width_bits = WidthBitsFor<T>(sets.pairs.d, kWidth);
};

template <class T>
void EnqueueGradient(Queue queue, const PointSets<T>& sets, const PairWeights<T>& weights,
                     const Matrices<T>& out) {
  using Kernel = GradientTiles<T>;
  const int64_t blocks = Kernel::BlocksPerPart(sets);
  const int64_t most_splits = Kernel::StepsOf(sets) * kGradientTile / kTermsPerPart;
  const int64_t splits = std::max<int64_t>(std::min(kTargetBlocks / blocks, most_splits), 1);
  const Gradient<T> gradient(queue, sets, out, sets.measure.normalises() ? 2 * splits : splits);
  Launch(queue, blocks * gradient.parts(), Kernel{sets, weights, gradient, splits});
  gradient.Collect(queue, sets);
}

// Measures the pairs again, for a slab of x's rows at a time. A slab has about as many values as y.
template <class T>
void EnqueueRemeasured(Queue queue, const PointSets<T>& sets, PairWeights<T> weights,
                       const Matrices<T>& out) {
  const Pairs& pairs = sets.pairs;
  const int64_t wanted = std::max(pairs.d, kPairsPerSlab / (pairs.batches() * sets.y.rows));
  const int64_t rows = std::min(RoundUp(wanted, kTile), sets.x.rows);
  // Laid out as the gradients are, so that one order of reading suits both.
  const MatrixLayout& like = weights.grad.matrices.layout;
  const bool along_rows = RunsAlongRows(like.row_stride, like.column_stride);
  MatrixLayout layout = {0, pairs.batch_shape, along_rows ? sets.y.rows : 1, along_rows ? 1 : rows};
  int64_t size = rows * sets.y.rows;
  for (int i = pairs.batch_shape.rank() - 1; i >= 0; --i) {
    layout.batch_strides[i] = size;
    size *= pairs.batch_shape[i];
  }
  weights.dist = {{queue.Take<T>(size), kDTypeOf<T>, layout}, false};

  PointSets<T> slab = sets;
  slab.pairs.pairing = Pairing::kCross;
  for (int64_t first = 0; first < sets.x.rows; first += rows) {
    slab.x = sets.x.Slice(first, std::min(rows, sets.x.rows - first));
    weights.grad.first_row = first;
    EnqueueMatrix(queue, slab, weights.dist.matrices);
    EnqueueGradient(queue, slab, weights, out.From(first));
  }
}

}  // namespace

void EnqueueDistanceBackward(Queue queue, const DistanceBackwardJob& job, const Pointers& data) {
  const Pairs& pairs = job.pairs;
  WithPointSets(pairs, data, [&]<class T>(PointSets<T> sets) {
    sets.MeasureUnits(queue);
    const auto matrices = [&](const MatrixLayout& layout) {
      return Matrices<T>::Of(data, pairs, layout);
    };
    const auto enqueue = [&](const PointSets<T>& oriented, const Matrices<T>& grad,
                             const Matrices<T>& dist, const MatrixLayout& out) {
      const bool condensed = pairs.pairing == Pairing::kCondensed;
      const PairWeights<T> weights = {{grad, condensed},
                                      {dist, condensed},
                                      pairs.pairing == Pairing::kSelf,
                                      math::LeastSavedDistance<T>(pairs)};
      if (math::Remeasures(pairs) && oriented.y.rows > 0) {
        return EnqueueRemeasured(queue, oriented, weights, matrices(out));
      }
      EnqueueGradient(queue, oriented, weights, matrices(out));
    };
    if (job.grad_x) enqueue(sets, matrices(job.grad), matrices(job.dist), *job.grad_x);
    if (job.grad_y) {
      enqueue(sets.Swapped(), matrices(job.grad).Transposed(), matrices(job.dist).Transposed(),
              *job.grad_y);
    }
  });
}

}  // namespace calipers::cuda

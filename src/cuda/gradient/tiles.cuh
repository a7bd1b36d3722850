// The gradient of x as a product of tiles:
//
//   grad_x[i][k] = the sum over j of weight(i, j) Slopes(x[i][k], y[j][k]).of_x
//
// Every metric is symmetric, so the gradient of y is the same with the sides swapped.
#pragma once

#include "cuda/gradient/tile_weights.cuh"
#include "cuda/gradient/totals.cuh"
#include "cuda/pairs/staging.cuh"

namespace calipers::cuda {

// A block owns 32 rows of the gradient and up to 32 packs of columns, and walks its part of y a
// tile at a time. A warp has 8 of the rows, and a lane one pack of each, in registers beside x's
// own. Lanes that short rows leave over take other rows of y, so 3 columns keep all of them busy.
template <class T>
struct GradientTiles {
  static constexpr int kThreads = TileWeights<T>::kThreads;
  static constexpr int kResidentBlocks = sizeof(T) == 4 ? 3 : 2;
  static constexpr int kOwnRows = kGradientTile * kWarpSize / kThreads;
  static constexpr int kPack = kPackSize<T>;
  static constexpr int kPanelDepth = kWarpSize * kPack;

  using Values = Pack<T>[kOwnRows];

  struct Shared {
    WeightTile<T> tile;
    alignas(kAccessBytes) T x[kGradientTile * kPanelDepth];
    alignas(kAccessBytes) T y[kGradientTile * kPanelDepth];
    alignas(kAccessBytes) T totals[kGradientTile][kPanelDepth];  // Each lane has a pack of a row.
  };

  // Gives the number of tiles of y that a block would walk if the sum were not split.
  CALIPERS_INLINE static int64_t StepsOf(const Pairs& pairs) {
    return pairs.x.repeats * CeilDiv(pairs.y.rows, kGradientTile);
  }
  static int64_t BlocksPerPart(const Pairs& pairs) {
    return pairs.x.own_batches() * CeilDiv(pairs.x.rows, kGradientTile) *
           CeilDiv(pairs.depth, kPanelDepth);
  }

  __device__ int lane_bits() const { return depth_bits - kPack / 2; }

  __device__ void operator()(int64_t block, Shared& shared) const {
    // A pair without weight adds 0 times its slope, which is NaN if the slope is not finite. Masks
    // that prevent this would slow a cheap metric, so it uses them only after finding a NaN.
    bool masks = sets.pairs.traits.cost >= kHeavyCost;
#pragma unroll 1
    while (__syncthreads_or(SumBlock(block, masks, shared)) != 0 && !masks) masks = true;
  }

  // Writes the block's share of the totals, and returns whether this thread wrote a NaN.
  __device__ __forceinline__ bool SumBlock(int64_t block, bool masks, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t part = block;
    const int64_t k = DivMod(part, CeilDiv(pairs.depth, kPanelDepth)) * kPanelDepth;
    const int64_t i = DivMod(part, CeilDiv(pairs.x.rows, kGradientTile)) * kGradientTile;
    const int64_t own_batch = DivMod(part, pairs.x.own_batches());
    // Remainders have parts of their own, and matter only in tiles that need care.
    const Piece piece = part < parts_per_piece ? Piece::kRounded : Piece::kRemainder;
    const int x_rows = UpTo(kGradientTile, pairs.x.rows - i);
    const int depth = UpTo(kPanelDepth, pairs.depth - k);

    Stage<kThreads>(sets.X(pairs.x.BatchOf(own_batch), piece).From(i, k), x_rows, depth,
                    PanelOf(shared.x));
    Values sums = {};
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) OwnTotals(shared, r) = {};

    const int64_t tiles = CeilDiv(pairs.y.rows, kGradientTile);
    int64_t step = part % parts_per_piece * steps_per_part;
    const int64_t end = math::Min(step + steps_per_part, StepsOf(pairs));
    int terms = 0;
    while (step < end) {
      const int64_t repeat = step / tiles;
      const int64_t batch = pairs.x.BatchOf(own_batch, repeat);
      const Points<T> y = sets.Y(batch, piece).From(0, k);
      const Matrix<T> grads = weights.grad.matrices.In(pairs, batch);
      const Matrix<T> dists = weights.dist.matrices.In(pairs, batch);
      for (int64_t j = (step - repeat * tiles) * kGradientTile; j < y.rows && step < end;
           j += kGradientTile, ++step) {
        const typename TileWeights<T>::Place place = {batch, i, j, x_rows,
                                                      UpTo(kGradientTile, y.rows - j)};
        __syncthreads();
        Stage<kThreads>(y.From(j), place.y_rows, depth, PanelOf(shared.y));
        const bool own_need_care = weights.Weigh(sets, grads, dists, place, shared.tile);
        AwaitStaged();
        const bool needs_care = __syncthreads_or(own_need_care) != 0;
        if (piece == Piece::kRemainder && !needs_care) continue;
        const bool rescaled = needs_care && pairs.traits.divides_by_distance;
        if (rescaled) {
          weights.WeighRescaled(sets, place, shared.tile);
          __syncthreads();
        }
        if (Warp() * kOwnRows >= x_rows) continue;
        sets.metric.VisitTerms(
            [&]<class Metric>(const Metric& metric) {
              if constexpr (Metric::kTraits.cost < kHeavyCost) {
                if (!masks) return Accumulate<false>(metric, shared, place.y_rows, sums);
              }
              Accumulate<true>(metric, shared, place.y_rows, sums);
            },
            rescaled);
        terms += 1 << lane_bits();
        if (terms % kGradientRunDepth == 0) EndRun(sums, shared);
        terms %= kGradientRunDepth;
      }
    }
    AwaitStaged();  // If there was no tile, x may still be on its way.
    EndRun(sums, shared);
    __syncthreads();
    return Write(totals.Part(pairs, own_batch, part).From(i, k), x_rows, depth, shared);
  }

  __device__ Panel<T> PanelOf(T* values) const { return {values, 1 << depth_bits, depth_bits}; }

  __device__ Pack<T> OwnPack(const T* panel, int row) const {
    return Pack<T>::At(panel + (row << depth_bits) + ((Lane() * kPack) & ((1 << depth_bits) - 1)));
  }

  __device__ static Pack<T>& OwnTotals(Shared& shared, int r) {
    return Pack<T>::At(&shared.totals[Warp() * kOwnRows + r][Lane() * kPack]);
  }

  template <bool kMasks, class Metric>
  __device__ __forceinline__ void Accumulate(const Metric& metric, const Shared& shared, int y_rows,
                                             Values& sums) const {
    const int own = Warp() * kOwnRows;
    Values x;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) x[r] = OwnPack(shared.x, own + r);
#pragma unroll(Metric::kTraits.cost == 1 && !kMasks ? 2 : 1)
    for (int j = Lane() >> lane_bits(); j < y_rows; j += kWarpSize >> lane_bits()) {
      const Pack<T> y = OwnPack(shared.y, j);
#pragma unroll
      for (int first = 0; first < kOwnRows; first += kPack) {
        const Pack<T> weight = Pack<T>::At(&shared.tile.weights[j][own + first]);
        const Pack<T> reference = Pack<T>::At(&shared.tile.references[j][own + first]);
#pragma unroll
        for (int n = 0; n < kPack * kPack; ++n) {
          const int r = n / kPack;
          const int v = n % kPack;
          T unused_of_y = 0;
          math::AddGradients<kMasks>(metric, x[first + r][v], y[v], {weight[r], reference[r]},
                                     sums[first + r][v], unused_of_y);
        }
      }
    }
  }

  __device__ __forceinline__ static void EndRun(Values& sums, Shared& shared) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      Pack<T> own_totals = OwnTotals(shared, r);
#pragma unroll
      for (int v = 0; v < kPack; ++v) Fold(sums[r][v], own_totals[v]);
      OwnTotals(shared, r) = own_totals;
    }
  }

  // Adds up the lanes that shared a column, and returns whether this thread wrote a NaN.
  __device__ __forceinline__ bool Write(const Matrix<T>& out, int x_rows, int depth,
                                        const Shared& shared) const {
    const int column = Thread() & ((1 << depth_bits) - 1);
    if (column >= depth) return false;
    bool wrote_nan = false;
#pragma unroll 1
    for (int row = Thread() >> depth_bits; row < x_rows; row += kThreads >> depth_bits) {
      T sum = 0;
#pragma unroll 1
      for (int at = column; at < kPanelDepth; at += 1 << depth_bits) sum += shared.totals[row][at];
      out.Store(out.OffsetOf(row, column), sum);
      wrote_nan |= math::IsNaN(sum);
    }
    return wrote_nan;
  }

  PackedPairs<T> sets;
  TileWeights<T> weights;
  Totals<T> totals;
  int64_t parts_per_piece;
  int64_t steps_per_part = CeilDiv(StepsOf(sets.pairs), parts_per_piece);
  int depth_bits = DepthBitsFor<T>(sets.pairs.depth, kPanelDepth);
};

}  // namespace calipers::cuda

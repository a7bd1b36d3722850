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

  // This says what a block owns: the gradient from row i and column k on, in one part of its sum.
  struct Origin {
    int64_t own_batch, i, k, part;
  };

  // This is what the block reads in one batch of the pairs.
  struct Batch {
    int64_t number;
    Points<T> y;
    Matrix<T> grads, dists;
  };

  // These are some rows of a tile, with the sums of their own gradients if those are wanted too.
  struct RowsOfY {
    int begin, end;
    T* sums = nullptr;
  };

  struct Shared {
    // These two are read once for a tile at most, so they are not worth registers.
    Origin origin;
    Batch batch;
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
    const Pairs& pairs = sets.pairs;
    int64_t part = block;
    const int64_t k = DivideOff(part, CeilDiv(pairs.depth, kPanelDepth)) * kPanelDepth;
    const int64_t i = DivideOff(part, CeilDiv(pairs.x.rows, kGradientTile)) * kGradientTile;
    const int64_t own_batch = DivideOff(part, pairs.x.own_batches());
    if (Thread() == 0) shared.origin = {own_batch, i, k, part};
    __syncthreads();

    // A pair without weight adds 0 times its slope, which is NaN if the slope is not finite. Masks
    // that prevent this would slow a cheap metric, so it sums again with them if it finds a NaN.
    // The loop runs at most twice, and keeps the kernel to one copy of SumBlock.
    bool masks = pairs.traits.cost >= kHeavyCost;
#pragma unroll 1
    while (__syncthreads_or(SumBlock(masks, shared)) != 0 && !masks) masks = true;
  }

  // Writes the block's share of the totals, and returns whether this thread wrote a NaN.
  __device__ __forceinline__ bool SumBlock(bool masks, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    const auto& [own_batch, i, k, part] = shared.origin;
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
      if (Thread() == 0) {
        const int64_t number = pairs.x.BatchOf(own_batch, repeat);
        shared.batch = {number, sets.Y(number, piece).From(0, k),
                        weights.grad.matrices.In(pairs, number),
                        weights.dist.matrices.In(pairs, number)};
      }
      for (int64_t j = (step - repeat * tiles) * kGradientTile; j < pairs.y.rows && step < end;
           j += kGradientTile, ++step) {
        __syncthreads();
        const Batch batch = shared.batch;
        const typename TileWeights<T>::Place place = {batch.number, i, j, x_rows,
                                                      UpTo(kGradientTile, pairs.y.rows - j)};
        Stage<kThreads>(batch.y.From(j), place.y_rows, depth, PanelOf(shared.y));
        const bool own_need_care =
            weights.Weigh(sets, batch.grads, batch.dists, place, shared.tile);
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
            [&](const auto& metric) {
              AddTile<false>(metric, masks, shared, {0, place.y_rows}, sums);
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

  template <class Value>
  __device__ auto& OwnPack(Value* panel, int row) const {
    return Pack<T>::At(panel + (row << depth_bits) + ((Lane() * kPack) & ((1 << depth_bits) - 1)));
  }

  __device__ static Pack<T>& OwnTotals(Shared& shared, int r) {
    return Pack<T>::At(&shared.totals[Warp() * kOwnRows + r][Lane() * kPack]);
  }

  template <bool kBothSides, class Metric>
  __device__ __forceinline__ void AddTile(const Metric& metric, bool masks, const Shared& shared,
                                          const RowsOfY& y_rows, Values& sums) const {
    if constexpr (Metric::kTraits.cost < kHeavyCost) {
      if (!masks) return AddRows<kOwnRows, false, kBothSides>(metric, shared, 0, y_rows, sums);
    }
    // Taking fewer rows of x at a time leaves registers for the masks and for costly slopes.
#pragma unroll
    for (int first = 0; first < kOwnRows; first += kPack) {
      AddRows<kPack, true, kBothSides>(metric, shared, first, y_rows, sums);
    }
  }

  // Adds the tile's pairs to kCount of the warp's rows, from row `first` on.
  template <int kCount, bool kMasks, bool kBothSides, class Metric>
  __device__ __forceinline__ void AddRows(const Metric& metric, const Shared& shared, int first,
                                          const RowsOfY& y_rows, Values& sums) const {
    const int x_row = Warp() * kOwnRows + first;
    Pack<T> x[kCount];
#pragma unroll
    for (int r = 0; r < kCount; ++r) x[r] = OwnPack(shared.x, x_row + r);
#pragma unroll(Metric::kTraits.cost == 1 && !kMasks ? 2 : 1)
    for (int j = y_rows.begin + (Lane() >> lane_bits()); j < y_rows.end;
         j += kWarpSize >> lane_bits()) {
      const Pack<T> y = OwnPack(shared.y, j);
      Pack<T> of_y = kBothSides ? OwnPack(y_rows.sums, j) : Pack<T>{};
#pragma unroll
      for (int group = 0; group < kCount; group += kPack) {
        const Pack<T> weight = Pack<T>::At(&shared.tile.weights[j][x_row + group]);
        const Pack<T> reference = Pack<T>::At(&shared.tile.references[j][x_row + group]);
#pragma unroll
        for (int n = 0; n < kPack * kPack; ++n) {
          const int r = n / kPack;
          const int v = n % kPack;
          math::AddGradients<kMasks>(metric, x[group + r][v], y[v], {weight[r], reference[r]},
                                     sums[first + group + r][v], of_y[v]);
        }
      }
      if constexpr (kBothSides) OwnPack(y_rows.sums, j) = of_y;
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
                                        const Shared& shared, bool adds = false) const {
    const int column = Thread() & ((1 << depth_bits) - 1);
    if (column >= depth) return false;
    bool wrote_nan = false;
#pragma unroll 1
    for (int row = Thread() >> depth_bits; row < x_rows; row += kThreads >> depth_bits) {
      T sum = 0;
#pragma unroll 1
      for (int at = column; at < kPanelDepth; at += 1 << depth_bits) sum += shared.totals[row][at];
      if (adds) sum += out.At(row, column);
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

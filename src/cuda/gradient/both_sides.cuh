// Both gradients of cdist from one pass over the pairs, with no atomics.
//
// Each side is cut into as many segments. In a round, which is a launch, every segment of x meets a
// few segments of y, and the w-th of those meetings adds to the w-th copy of both gradients. The
// rounds shift the partners, as in a Latin square, so no two blocks of one launch write the same
// memory.
#pragma once

#include "cuda/gradient/tiles.cuh"

namespace calipers::cuda {

struct LatinSquare {
  int64_t rounds() const { return CeilDiv(segments, copies); }

  int64_t segments = 0, copies = 0;
};

// Neither side is broadcast, packing does not round, and a row has at least 4 packs.
template <class T>
struct BothSidesTiles : GradientTiles<T> {
  using Base = GradientTiles<T>;
  using Base::depth_bits, Base::kOwnRows, Base::kPanelDepth, Base::kThreads, Base::sets,
      Base::weights;
  static constexpr int kWarps = kThreads / kWarpSize;

  struct Shared : Base::Shared {
    alignas(
        kAccessBytes) T y_sums[kGradientTile * kPanelDepth];  // They lie as the panel of y does.
  };

  static int64_t BlocksPerMeeting(const Pairs& pairs) {
    return pairs.batches() * CeilDiv(pairs.depth, kPanelDepth);
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    int64_t batch = block;
    const int64_t k = DivideOff(batch, CeilDiv(pairs.depth, kPanelDepth)) * kPanelDepth;
    const int64_t copy = DivideOff(batch, square.copies);
    const int64_t x_segment = DivideOff(batch, square.segments);
    const int64_t shift = round * square.copies + copy;
    if (shift >= square.segments) return;
    const int64_t y_segment = (x_segment + shift) % square.segments;
    const auto start_of = [&](const Side& side, int64_t segment) {
      return static_cast<int>(CeilDiv(side.rows, kGradientTile) * segment / square.segments *
                              kGradientTile);
    };
    if (Thread() == 0) {
      shared.origin = {batch, 0, k, copy};
      shared.batch = {batch, sets.Y(batch).From(0, k), weights.grad.matrices.In(pairs, batch),
                      weights.dist.matrices.In(pairs, batch)};
    }
    for (int at = Thread(); at < kGradientTile << depth_bits; at += kThreads) shared.y_sums[at] = 0;
    const int first_i = start_of(pairs.x, x_segment), end_i = start_of(pairs.x, x_segment + 1);
    const int first_j = start_of(pairs.y, y_segment), end_j = start_of(pairs.y, y_segment + 1);
#pragma unroll 1
    for (int i = first_i; i < end_i; i += kGradientTile)
      SumTileOfX(i, first_j, end_j, round > 0 || i > first_i, shared);
  }

  __device__ __forceinline__ void SumTileOfX(int i, int first_j, int end_j, bool adds_to_y,
                                             Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    __syncthreads();
    const auto& origin = shared.origin;
    const int x_rows = UpTo(kGradientTile, pairs.x.rows - i);
    const int depth = UpTo(kPanelDepth, pairs.depth - origin.k);
    Stage<kThreads>(sets.X(origin.own_batch).From(i, origin.k), x_rows, depth,
                    this->PanelOf(shared.x));
    typename Base::Values sums = {};
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) Base::OwnTotals(shared, r) = {};
#pragma unroll 1
    for (int j = first_j; j < end_j; j += kGradientTile) {
      const typename Base::Batch batch = shared.batch;
      const typename TileWeights<T>::Place place = {batch.number, i, j, x_rows,
                                                    UpTo(kGradientTile, pairs.y.rows - j)};
      Stage<kThreads>(batch.y.From(j), place.y_rows, depth, this->PanelOf(shared.y));
      const bool own_need_care = weights.Weigh(sets, batch.grads, batch.dists, place, shared.tile);
      AwaitStaged();
      const bool rescaled =
          __syncthreads_or(own_need_care) != 0 && pairs.traits.divides_by_distance;
      if (rescaled) {
        weights.WeighRescaled(sets, place, shared.tile);
        __syncthreads();
      }
      // What has been added cannot be taken back, so any pair without weight is masked at once.
      const bool masks = __syncthreads_or(LacksWeight(shared)) != 0;
      // The warps take the quarters of y's tile in turn, so that each sum of y has one writer at a
      // time.
#pragma unroll 1
      for (int turn = 0; turn < kWarps; ++turn) {
        const int first = (Warp() + turn) % kWarps * kOwnRows;
        const typename Base::RowsOfY rows = {first, math::Min(first + kOwnRows, place.y_rows),
                                             shared.y_sums};
        sets.metric.VisitTerms(
            [&](const auto& metric) {
              this->template AddTile<true>(metric, masks, shared, rows, sums);
            },
            rescaled);
        __syncthreads();
      }
      WriteY(y_totals.Part(pairs, origin.own_batch, origin.part).From(j, origin.k), place.y_rows,
             depth, adds_to_y, shared);
      if ((j - first_j) / kGradientTile % (kGradientRunDepth / kGradientTile) != 0)
        Base::EndRun(sums, shared);
    }
    Base::EndRun(sums, shared);
    __syncthreads();
    this->Write(this->totals.Part(pairs, origin.own_batch, origin.part).From(i, origin.k), x_rows,
                depth, shared, round > 0);
  }

  __device__ static bool LacksWeight(const Shared& shared) {
    bool lacks = false;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r)
      lacks |= shared.tile.weights[Warp() * kOwnRows + r][Lane()] == 0;
    return lacks;
  }

  // Moves the tile's sums to a copy of the gradient, which is of T and contiguous.
  __device__ __forceinline__ void WriteY(const Matrix<T>& out, int y_rows, int depth, bool adds,
                                         Shared& shared) const {
    const int column = Thread() & ((1 << depth_bits) - 1);
    if (column >= depth) return;
    // All loads come before any store, which would otherwise hold back the next.
    constexpr int kTogether = 8;
    const int step = kThreads >> depth_bits;
#pragma unroll 1
    for (int first = Thread() >> depth_bits; first < y_rows; first += kTogether * step) {
      T* const to = static_cast<T*>(out.data) + out.OffsetOf(first, column);
      T before[kTogether] = {};
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        if (adds && first + n * step < y_rows) before[n] = to[n * step * out.row_stride];
      }
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        if (first + n * step >= y_rows) break;
        T& sum = shared.y_sums[((first + n * step) << depth_bits) + column];
        to[n * step * out.row_stride] = before[n] + sum;
        sum = 0;
      }
    }
  }

  Totals<T> y_totals;
  LatinSquare square;
  int64_t round = 0;
};

}  // namespace calipers::cuda

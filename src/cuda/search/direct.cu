// Nearest neighbours, as an epilogue of the tile loop. With few queries y is split among blocks,
// and their lists are merged afterwards.

#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/pairs/tile_loop.cuh"
#include "cuda/search/cutoffs.cuh"
#include "cuda/search/direct.cuh"
#include "cuda/search/lists.cuh"
#include "cuda/search/scope.cuh"

namespace calipers::cuda {
namespace {

// Each query has a list for each part of y.
template <class T>
struct Lists {
  __device__ Candidate<T>* Of(int64_t slot, int64_t part = 0) const {
    return candidates + slot * stride() + part * k;
  }
  __device__ int64_t stride() const { return parts * k; }

  __device__ bool Has(Query query) const {
    return query.i < x_rows && (refused == nullptr || refused[query.batch * x_rows + query.i]);
  }

  Candidate<T>* candidates;
  int64_t parts, k;
  QuerySlab queries;
  int64_t x_rows;
  const uint8_t* refused;
};

// A block searches one part of y for a tile of x. A sum is compared in its register with its
// query's cutoff, and few pass. Each warp holds all sums of its queries, so it ranks those alone.
template <class T>
struct Search {
  using Loop = TileLoop<T>;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;
  // For each of a thread's rows of x, its warp holds this many.
  static constexpr int kRowsPerSlot = kWarpSize / Loop::kGridY;

  // This says where the block starts: at which pair, and at which list.
  struct Origin {
    int64_t batch, i, j;
    Candidate<T>* list;
    Findable findable;
  };

  struct Shared {
    Loop::Shared loop;
    T cutoffs[kTile];
    Origin origin;  // Only ranking needs it, so it is not worth registers.
  };

  // The warp's rows are numbered by the bits of a mask.
  __device__ static int RowOfBit(int bit) {
    return Warp() * kRowsPerSlot + bit % kRowsPerSlot + bit / kRowsPerSlot * Loop::kGridX;
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    // Blocks that run together read the same part of y.
    int64_t part = block;
    const int64_t tile = DivideOff(part, lists.queries.tiles);
    const auto [batch, i] = lists.queries.FirstOf(tile);
    if (!__syncthreads_or(lists.Has({batch, i + Thread() % kTile}))) return;
    const int64_t first = part * rows_per_part;
    Points<T> x = sets.X(batch).From(i);
    Points<T> y = sets.Y(batch).From(first);
    Candidate<T>* const first_list = lists.Of(tile * lists.queries.slots_per_tile, part);
    const Findable findable = scope.FindableIn(pairs, batch);
    if (Thread() == 0) shared.origin = {batch, i, first, first_list, findable};

#pragma unroll 1
    for (int bit = 0; bit < kRowsPerSlot * Loop::kOwnXRows && RowOfBit(bit) < x.rows; ++bit) {
      Candidate<T>* const list = first_list + RowOfBit(bit) * lists.stride();
#pragma unroll 1
      for (int64_t at = Lane(); at < lists.k; at += kWarpSize) list[at] = Candidate<T>::None();
    }
    x.rows = scope.x_lengths.Of(pairs, batch) - i;
    y.rows = math::Min(findable.length - first, rows_per_part);
    if (x.rows <= 0 || y.rows <= 0) return;
    const int x_rows = UpTo(kTile, x.rows);
    if (Thread() < kTile) shared.cutoffs[Thread()] = std::numeric_limits<T>::infinity();

    loop.Run(sets.metric, x, y, shared.loop, [&](int64_t j, const Loop::Sums& sums) {
      unsigned hits = 0;
      VisitScreen(sets, [&](const auto& is_beyond) {
#pragma unroll
        for (int r = 0; r < Loop::kOwnXRows; ++r) {
          const T cutoff = shared.cutoffs[Loop::XRowOf(r)];
          bool beyond = true;
#pragma unroll
          for (int c = 0; c < Loop::kOwnYRows; ++c) beyond &= is_beyond(sums[r][c], cutoff);
          if (!beyond && Loop::XRowOf(r) < x_rows) hits |= 1U << (r * kRowsPerSlot);
        }
      });
      hits = __reduce_or_sync(kWholeWarp, hits << (Lane() / Loop::kGridY));
      if (hits == 0) return;
      shared.loop.tile.Put(sums);
      __syncwarp();
      for (; hits != 0; hits &= hits - 1) {
        Rank(shared, RowOfBit(__ffs(hits) - 1), j, UpTo(kTile, y.rows - j));
      }
    });
  }

  // Offers one query its pairs with the tile of y that starts `first` rows into the part, and
  // tightens its cutoff.
  __device__ __forceinline__ void Rank(Shared& shared, int x_row, int64_t first, int y_rows) const {
    const Origin& origin = shared.origin;
    const int64_t i = origin.i + x_row;
    const int64_t j = origin.j + first;
    const T* const sums = &shared.loop.tile(x_row, 0);
    Candidate<T>* const list = origin.list + x_row * lists.stride();
    T& cutoff = shared.cutoffs[x_row];
    const bool largest_first = sets.pairs.traits.largest_first;
#pragma unroll 1
    for (int y_row = Lane(); y_row < kTile; y_row += kWarpSize) {
      bool passes =
          y_row < y_rows && j + y_row != scope.self_offset + i && origin.findable(j + y_row);
      VisitScreen(sets, [&](const auto& is_beyond) { passes &= !is_beyond(sums[y_row], cutoff); });
      if (__ballot_sync(kWholeWarp, passes) == 0) continue;
      Candidate<T> offered = Candidate<T>::None();
      if (passes) {
        const auto pair = [&] { return sets.Pair(origin.batch, i, j + y_row); };
        offered = Candidate<T>::Of(sets.metric.Finish(sums[y_row], pair), j + y_row, largest_first);
      }
      if (!Offer(list, lists.k, offered)) continue;
      if (Lane() == 0) cutoff = CutoffOf(sets.metric, list[lists.k - 1].Distance(largest_first));
      __syncwarp();
    }
  }

  PackedPairs<T> sets;
  SearchScope scope;
  Lists<T> lists;
  int64_t rows_per_part;
  Loop loop{sets};
};

// A warp merges a group of a query's lists, which are `step` parts apart, into the first of them.
template <class T>
struct MergeLists {
  static constexpr int kGroup = 16;

  CALIPERS_INLINE int64_t groups() const { return CeilDiv(lists.parts, step * kGroup); }

  __device__ void operator()(int64_t number, const Team& /*warp*/) const {
    int64_t slot = number;
    const int64_t first = DivideOff(slot, groups()) * step * kGroup;
    if (!lists.Has(lists.queries.At(slot))) return;
    const int64_t count = UpTo(kGroup, CeilDiv(lists.parts - first, step)) * lists.k;
    for (int64_t begin = lists.k; begin < count; begin += kWarpSize) {
      int64_t list = begin + Lane();
      const int64_t rank = DivideOff(list, lists.k);
      Offer(lists.Of(slot, first), lists.k,
            begin + Lane() < count ? lists.Of(slot, first + list * step)[rank]
                                   : Candidate<T>::None());
    }
  }

  Lists<T> lists;
  int64_t step;
};

template <class T>
struct WriteNeighbour {
  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    int64_t slot = number;
    const int64_t rank = DivideOff(slot, lists.k);
    const Query query = lists.queries.At(slot);
    if (!lists.Has(query)) return;
    const Candidate<T> found = lists.Of(slot)[rank];
    out.Put(pairs, query, rank, found.index, found.Distance(pairs.traits.largest_first));
  }

  Pairs pairs;
  Lists<T> lists;
  NeighbourOutputs<T> out;
};

constexpr int64_t kCandidateBytes = sizeof(Candidate<double>);

}  // namespace

DirectRoute ChooseDirectRoute(const NeighbourJob& job) {
  const int64_t rows = job.pairs.y.rows;
  const QuerySlab all(job.pairs, kTile);
  const int64_t paying =
      std::min({kTargetBlocks / all.tiles, kSearchBytes / kCandidateBytes / job.k / all.slots(),
                rows / std::max(kCandidatesPerPart, kCandidatesPerNeighbour * job.k)});
  const int64_t wanted = ChooseParts(paying, CeilDiv(rows, kTile));
  const int64_t rows_per_part = RoundUp(CeilDiv(rows, wanted), kTile);
  return {rows_per_part, CeilDiv(rows, rows_per_part)};
}

template <class T>
void EnqueueDirectSearch(const Queue& queue, const NeighbourJob& job, const DirectRoute& route,
                         const PackedPairs<T>& sets, const Pointers& data, const uint8_t* refused) {
  const Pairs& pairs = job.pairs;
  const NeighbourOutputs<T> out(data, pairs, job.of_x.value());
  QuerySlab(pairs, kTile)
      .Divide(kCandidateBytes * job.k * route.parts, [&](const QuerySlab& queries) {
        Queue own = queue;
        const Lists<T> lists = {own.Take<Candidate<T>>(queries.slots() * job.k * route.parts),
                                route.parts,
                                job.k,
                                queries,
                                pairs.x.rows,
                                refused};
        Launch(own, queries.tiles * route.parts,
               Search<T>{sets, {job, data}, lists, route.rows_per_part});
        for (MergeLists<T> merge = {lists, 1}; merge.step < route.parts;
             merge.step *= merge.kGroup) {
          LaunchEach(own, queries.slots() * merge.groups(), merge, kWarpBits);
        }
        LaunchEach(own, queries.slots() * job.k, WriteNeighbour<T>{pairs, lists, out});
      });
}

template void EnqueueDirectSearch(const Queue&, const NeighbourJob&, const DirectRoute&,
                                  const PackedPairs<float>&, const Pointers&, const uint8_t*);
template void EnqueueDirectSearch(const Queue&, const NeighbourJob&, const DirectRoute&,
                                  const PackedPairs<double>&, const Pointers&, const uint8_t*);

}  // namespace calipers::cuda

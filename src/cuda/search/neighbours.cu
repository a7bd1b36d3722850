// Nearest neighbours, as an epilogue of the tile loop. With few queries y is split among blocks,
// and their lists are merged afterwards.

#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/pairs/tile_loop.cuh"
#include "cuda/search/cutoffs.cuh"
#include "cuda/search/lists.cuh"

namespace calipers::cuda {
namespace {

// Each query has a list for each part of y.
template <class T>
struct Lists {
  __device__ Candidate<T>* Of(int64_t query, int64_t part = 0) const {
    return candidates + query * stride() + part * k;
  }
  __device__ int64_t stride() const { return parts * k; }

  Candidate<T>* candidates;
  int64_t parts, k;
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
  };

  struct Shared {
    typename Loop::Shared loop;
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
    int64_t batch = block;
    const int64_t i = DivideOff(batch, CeilDiv(pairs.x.rows, kTile)) * kTile;
    const int64_t part = DivideOff(batch, lists.parts);
    const int64_t first = part * rows_per_part;
    Points<T> x = sets.X(batch).From(i);
    Points<T> y = sets.Y(batch).From(first);
    Candidate<T>* const first_list = lists.Of(batch * pairs.x.rows + i, part);
    if (Thread() == 0) shared.origin = {batch, i, first, first_list};

#pragma unroll 1
    for (int bit = 0; bit < kRowsPerSlot * Loop::kOwnXRows && RowOfBit(bit) < x.rows; ++bit) {
      Candidate<T>* const list = first_list + RowOfBit(bit) * lists.stride();
#pragma unroll 1
      for (int64_t at = Lane(); at < lists.k; at += kWarpSize) list[at] = Candidate<T>::None();
    }
    x.rows = Length(x_lengths, batch, pairs.x.rows) - i;
    y.rows = math::Min(Length(y_lengths, batch, pairs.y.rows) - first, rows_per_part);
    if (x.rows <= 0 || y.rows <= 0) return;
    const int x_rows = UpTo(kTile, x.rows);
    if (Thread() < kTile) shared.cutoffs[Thread()] = std::numeric_limits<T>::infinity();

    loop.Run(sets.metric, x, y, shared.loop, [&](int64_t j, const typename Loop::Sums& sums) {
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

  // A wrong length cannot be reported without a synchronisation, so it is clamped.
  __device__ int64_t Length(const Integers& lengths, int64_t batch, int64_t rows) const {
    if (lengths.data == nullptr) return rows;
    return math::Min(math::Max<int64_t>(lengths.At(sets.pairs, batch, 0, 0), 0), rows);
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
      bool passes = y_row < y_rows && j + y_row != self_offset + i;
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
  Integers x_lengths, y_lengths;
  Lists<T> lists;
  int64_t rows_per_part;
  int64_t self_offset;  // It is very negative if a point may find itself.
  Loop loop{sets};
};

// A warp merges a group of a query's lists, which are `step` parts apart, into the first of them.
template <class T>
struct MergeLists {
  static constexpr int kGroup = 16;

  CALIPERS_INLINE int64_t groups() const { return CeilDiv(lists.parts, step * kGroup); }

  __device__ void operator()(int64_t number, const Team& /*warp*/) const {
    int64_t query = number;
    const int64_t first = DivideOff(query, groups()) * step * kGroup;
    const int64_t count = UpTo(kGroup, CeilDiv(lists.parts - first, step)) * lists.k;
    for (int64_t begin = lists.k; begin < count; begin += kWarpSize) {
      int64_t list = begin + Lane();
      const int64_t rank = DivideOff(list, lists.k);
      Offer(lists.Of(query, first), lists.k,
            begin + Lane() < count ? lists.Of(query, first + list * step)[rank]
                                   : Candidate<T>::None());
    }
  }

  Lists<T> lists;
  int64_t step;
};

template <class T>
struct WriteNeighbour {
  __device__ void operator()(int64_t number, const Team& /*alone*/) const {
    int64_t batch = number;
    const int64_t rank = DivideOff(batch, lists.k);
    const Candidate<T> found = lists.Of(batch)[rank];
    const int64_t i = DivideOff(batch, pairs.x.rows);
    const Matrix<T> matrix = distances.In(pairs, batch);
    const bool largest_first = pairs.traits.largest_first;
    matrix.Store(matrix.OffsetOf(i, rank), found.index < 0 ? math::Farthest<T>(largest_first)
                                                           : found.Distance(largest_first));
    indices.At(pairs, batch, i, rank) = found.index;
  }

  Pairs pairs;
  Lists<T> lists;
  Matrices<T> distances;
  Integers indices;
};

// This says how y is split for the search of x.
struct Route {
  int64_t rows_per_part = 0;
  int64_t parts = 0;
};

int64_t CountQueryTiles(const Pairs& pairs) {
  return pairs.batches() * CeilDiv(pairs.x.rows, kTile);
}

Route ChooseRoute(const NeighbourJob& job) {
  if (!job.of_x) return {};
  const int64_t rows = job.pairs.y.rows;
  const int64_t paying =
      std::min(kTargetBlocks / CountQueryTiles(job.pairs),
               rows / std::max(kCandidatesPerPart, kCandidatesPerNeighbour * job.k));
  const int64_t wanted = ChooseParts(paying, CeilDiv(rows, kTile));
  const int64_t rows_per_part = RoundUp(CeilDiv(rows, wanted), kTile);
  return {rows_per_part, CeilDiv(rows, rows_per_part)};
}

// Finds the neighbours of x, if the job wants them.
template <class T>
void EnqueueSearch(Queue queue, const NeighbourJob& job, const Route& route,
                   const PackedPairs<T>& sets, const Pointers& data) {
  if (!job.of_x) return;
  const Pairs& pairs = job.pairs;
  const auto lengths = [&](const std::optional<MatrixLayout>& layout) {
    return layout ? Integers::Of(data, *layout) : Integers();
  };
  const int64_t queries = pairs.batches() * pairs.x.rows;
  const Lists<T> lists = {queue.Take<Candidate<T>>(queries * job.k * route.parts), route.parts,
                          job.k};

  Launch(queue, CountQueryTiles(pairs) * route.parts,
         Search<T>{sets, lengths(job.x_lengths), lengths(job.y_lengths), lists, route.rows_per_part,
                   job.exclude_self ? job.self_offset : -kMaxSize});
  queue.Count(Way::kDirect, pairs.count());
  for (MergeLists<T> merge = {lists, 1}; merge.step < route.parts; merge.step *= merge.kGroup) {
    LaunchEach(queue, queries * merge.groups(), merge, BitsFor(kWarpSize, kWarpSize));
  }
  if (route.parts > 1) queue.Count(Way::kMerged, pairs.count());
  LaunchEach(queue, queries * job.k,
             WriteNeighbour<T>{pairs, lists, Matrices<T>::Of(data, pairs, job.of_x->distances),
                               Integers::Of(data, job.of_x->indices)});
}

}  // namespace

Launches PlanNeighbours(const NeighbourJob& job) {
  Require(!job.mask, Status::kUnsupported, "a search on a GPU takes no mask");
  const Route of_x = ChooseRoute(job);
  const Route of_y = ChooseRoute(job.Swapped());
  return [job, of_x, of_y](Queue queue, const Pointers& data) {
    InAccumulatorOf(job.pairs, [&]<class T>(T) {
      PackedPairs<T> sets(job.pairs, data);
      sets.EnqueuePacking(queue);
      EnqueueSearch(queue, job, of_x, sets, data);
      EnqueueSearch(queue, job.Swapped(), of_y, sets.Swapped(), data);
    });
  };
}

}  // namespace calipers::cuda

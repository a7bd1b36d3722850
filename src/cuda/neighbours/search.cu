// Nearest neighbours, as an epilogue of the tile loop. With few queries y is split among blocks,
// and their lists are merged afterwards.

#include "cuda/distance/tile_loop.cuh"
#include "cuda/launch.cuh"
#include "cuda/neighbours/lists.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

// For each query, a list for each part of y.
template <class T>
struct Lists {
  __device__ Candidate<T>* Of(int64_t query, int64_t part = 0) const {
    return candidates + query * stride() + part * k;
  }
  __device__ int64_t stride() const { return parts * k; }

  Candidate<T>* candidates;
  int64_t parts, k;
};

// A block searches one part of y for a tile of x. A sum is compared in its register with a limit
// for its row, and few pass. Each warp holds whole rows of the tile, so it ranks those alone.
template <class T>
struct Search {
  using Loop = TileLoop<T>;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;
  static constexpr int kRowsPerSlot = kWarpSize / Loop::kGridColumns;  // Of a warp, for each r.

  // The block's first pair, and the list of its first row.
  struct Origin {
    int64_t batch, i, j;
    Candidate<T>* list;
  };

  struct Shared {
    typename Loop::Shared loop;
    T limits[kTile];
    Origin origin;  // Only ranking needs it, so it is not worth registers.
  };

  // The warp's rows are numbered by the bits of a mask.
  __device__ static int RowOfBit(int bit) {
    return Warp() * kRowsPerSlot + bit % kRowsPerSlot + bit / kRowsPerSlot * Loop::kGridRows;
  }

  __device__ void operator()(int64_t block, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    // Blocks that run together read the same part of y.
    int64_t batch = block;
    const int64_t i = Peel(batch, CeilDiv(sets.x.rows, kTile)) * kTile;
    const int64_t part = Peel(batch, lists.parts);
    const int64_t first = part * rows_per_part;
    Points<T> x = sets.x.In(pairs, batch).From(i);
    Points<T> y = sets.y.In(pairs, batch).From(first);
    Candidate<T>* const first_list = lists.Of(batch * sets.x.rows + i, part);
    if (Thread() == 0) shared.origin = {batch, i, first, first_list};

#pragma unroll 1
    for (int bit = 0; bit < kRowsPerSlot * Loop::kRows && RowOfBit(bit) < x.rows; ++bit) {
      Candidate<T>* const list = first_list + RowOfBit(bit) * lists.stride();
#pragma unroll 1
      for (int64_t at = Lane(); at < lists.k; at += kWarpSize) list[at] = Candidate<T>::None();
    }
    x.rows = Length(x_lengths, batch, sets.x.rows) - i;
    y.rows = math::Min(Length(y_lengths, batch, sets.y.rows) - first, rows_per_part);
    if (x.rows <= 0 || y.rows <= 0) return;
    const int rows = UpTo(kTile, x.rows);
    if (Thread() < kTile) shared.limits[Thread()] = std::numeric_limits<T>::infinity();

    loop.Run(sets.measure, x, y, shared.loop, [&](int64_t j, const typename Loop::Sums& sums) {
      unsigned hits = 0;
#pragma unroll
      for (int r = 0; r < Loop::kRows; ++r) {
        const T limit = shared.limits[Loop::RowOf(r)];
        bool beyond = true;
#pragma unroll
        for (int c = 0; c < Loop::kColumns; ++c) beyond &= sums[r][c] > limit;
        if (!beyond && Loop::RowOf(r) < rows) hits |= 1U << (r * kRowsPerSlot);
      }
      hits = __reduce_or_sync(kWholeWarp, hits << (Lane() / Loop::kGridColumns));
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

  // Offers a row of the tile that starts `first` rows into the part, and tightens the row's limit.
  __device__ __forceinline__ void Rank(Shared& shared, int row, int64_t first, int columns) const {
    const Origin& origin = shared.origin;
    const int64_t i = origin.i + row;
    const int64_t j = origin.j + first;
    const T* const sums = &shared.loop.tile(row, 0);
    Candidate<T>* const list = origin.list + row * lists.stride();
    T& limit = shared.limits[row];
#pragma unroll 1
    for (int column = Lane(); column < kTile; column += kWarpSize) {
      const bool passes =
          column < columns && !(sums[column] > limit) && !(exclude_self && j + column == i);
      if (__ballot_sync(kWholeWarp, passes) == 0) continue;
      Candidate<T> offered = Candidate<T>::None();
      if (passes) {
        const auto pair = [&] { return sets.Pair(origin.batch, i, j + column); };
        offered = Candidate<T>::Of(sets.measure.Finish(sums[column], pair), j + column);
      }
      if (!Offer(list, lists.k, offered)) continue;
      if (Lane() == 0) limit = sets.measure.SumBeyond(list[lists.k - 1].distance());
      __syncwarp();
    }
  }

  PointSets<T> sets;
  Integers x_lengths, y_lengths;
  Lists<T> lists;
  int64_t rows_per_part;
  bool exclude_self;
  Loop loop{sets};
};

// A warp merges a group of a query's lists, which are `step` parts apart, into the first of them.
template <class T>
struct MergeLists {
  static constexpr int kGroup = 16;

  CALIPERS_INLINE int64_t groups() const { return CeilDiv(lists.parts, step * kGroup); }

  __device__ void operator()(int64_t number, const Team& /*warp*/) const {
    int64_t query = number;
    const int64_t first = Peel(query, groups()) * step * kGroup;
    const int64_t count = UpTo(kGroup, CeilDiv(lists.parts - first, step)) * lists.k;
    for (int64_t begin = lists.k; begin < count; begin += kWarpSize) {
      int64_t list = begin + Lane();
      const int64_t rank = Peel(list, lists.k);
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
    const int64_t rank = Peel(batch, lists.k);
    const Candidate<T> found = lists.Of(batch)[rank];
    const int64_t i = Peel(batch, rows);
    const Matrix<T> matrix = distances.In(pairs, batch);
    matrix.Store(matrix.OffsetOf(i, rank),
                 found.index < 0 ? std::numeric_limits<T>::infinity() : found.distance());
    indices.At(pairs, batch, i, rank) = found.index;
  }

  Pairs pairs;
  Lists<T> lists;
  int64_t rows;
  Matrices<T> distances;
  Integers indices;
};

template <class T>
void EnqueueSearch(Queue queue, const NeighbourJob& job, const Pointers& data,
                   const PointSets<T>& sets, const NeighbourLayout& out) {
  const Pairs& pairs = job.pairs;
  const auto lengths_of = [&](const Side<T>& side) {
    const auto& layout = side.set.is_x ? job.x_lengths : job.y_lengths;
    return layout ? Integers::Of(data, *layout) : Integers();
  };
  const int64_t tiles = pairs.batches() * CeilDiv(sets.x.rows, kTile);
  const int64_t most_parts =
      sets.y.rows / std::max(kCandidatesPerPart, kCandidatesPerNeighbour * job.k);
  const int64_t wanted = std::max<int64_t>(std::min(kTargetBlocks / tiles, most_parts), 1);
  const int64_t rows_per_part = RoundUp(CeilDiv(sets.y.rows, wanted), kTile);
  const int64_t parts = CeilDiv(sets.y.rows, rows_per_part);
  const int64_t queries = pairs.batches() * sets.x.rows;
  const Lists<T> lists = {queue.Take<Candidate<T>>(queries * job.k * parts), parts, job.k};

  Launch(queue, tiles * parts,
         Search<T>{sets, lengths_of(sets.x), lengths_of(sets.y), lists, rows_per_part,
                   job.exclude_self});
  for (MergeLists<T> merge = {lists, 1}; merge.step < parts; merge.step *= merge.kGroup) {
    LaunchEach(queue, queries * merge.groups(), merge, BitsFor(kWarpSize, kWarpSize));
  }
  LaunchEach(
      queue, queries * job.k,
      WriteNeighbour<T>{pairs, lists, sets.x.rows, Matrices<T>::Of(data, pairs, out.distances),
                        Integers::Of(data, out.indices)});
}

}  // namespace

void EnqueueNeighbours(Queue queue, const NeighbourJob& job, const Pointers& data) {
  WithPointSets(job.pairs, data, [&]<class T>(PointSets<T> sets) {
    sets.MeasureUnits(queue);
    EnqueueSearch(queue, job, data, sets, job.of_x);
    if (job.of_y) EnqueueSearch(queue, job, data, sets.Swapped(), *job.of_y);
  });
}

}  // namespace calipers::cuda

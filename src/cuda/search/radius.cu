// The search for all points within a radius. Codes or direct tiles mark the pairs that may lie
// within it. A block for each query then measures those, to count them or to fill its list.

#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/pairs/tile_loop.cuh"
#include "cuda/search/cutoffs.cuh"
#include "cuda/search/screen.cuh"
#include "cuda/sequences.cuh"

namespace calipers::cuda {
namespace {

// A pair is a neighbour if its distance is within the radius once both have the points' dtype.
template <class T>
struct Ball {
  __device__ T Rounded(T value) const {
    return Matrix<T>{nullptr, dtype, 0, 0}.Visit(
        [&](auto elements) { return elements.Rounded(value); });
  }

  __device__ bool Holds(const Entry<T>& entry) const {
    return math::OrderOf(Rounded(entry.Distance(largest_first)), largest_first) <=
           math::OrderOf(Rounded(radius), largest_first);
  }

  // Nothing in the ball is farther than this before it is rounded.
  __device__ T Farthest() const {
    const T rounded = Rounded(radius);
    if (dtype == kDTypeOf<T> || math::IsInf(rounded)) return rounded;
    const T spacing = math::Abs(rounded) * T{0x1p-7} + T{0x1p-24};  // This suits both 16-bit types.
    return largest_first ? rounded - spacing : rounded + spacing;
  }

  T radius;
  DType dtype;
  bool largest_first;
};

template <class T>
struct ReachToRadius {
  __device__ void operator()(int64_t slot, const Team& /*alone*/) const {
    const Query query = queries.At(slot);
    const RowFacts& facts = *x.FactsAt(sets.pairs.x.OwnBatchOf(query.batch), query.i);
    reaches[slot] = Reach::To(ball.Farthest(), facts, sets);
  }

  PackedPairs<T> sets;
  CodedSet x;
  QuerySlab queries;
  Ball<T> ball;
  Reach* reaches;
};

// A block marks a tile of queries against one part of y, by their sums.
template <class T>
struct MarkTiles {
  using Loop = TileLoop<T>;
  using Shared = Loop::Shared;
  static constexpr int kThreads = Loop::kThreads;
  static constexpr int kResidentBlocks = Loop::kResidentBlocks;
  static_assert(Loop::kGridY == Marks::kBits && Loop::kOwnYRows == Marks::kPerWord);

  __device__ void operator()(int64_t block, Shared& shared) const {
    int64_t part = block;
    const int64_t tile = DivideOff(part, queries.tiles);
    const Query first = queries.FirstOf(tile);
    const Points<T> x = sets.X(first.batch).From(first.i);
    Points<T> y = sets.Y(first.batch).From(part * rows_per_part);
    y.rows = math::Min(y.rows, rows_per_part);
    const T cutoff = CutoffAround(sets.metric, ball.Farthest());
    uint16_t* const own_marks =
        marks.Of(tile * queries.slots_per_tile) + part * rows_per_part / Marks::kBits;
    loop.Run(sets.metric, x, y, shared, [&](int64_t j, const Loop::Sums& sums) {
      unsigned within = 0;
      VisitScreen(sets, [&](const auto& is_beyond) {
#pragma unroll
        for (int n = 0; n < Loop::kOwnXRows * Loop::kOwnYRows; ++n) {
          if (!is_beyond(sums[n / Loop::kOwnYRows][n % Loop::kOwnYRows], cutoff)) within |= 1U << n;
        }
      });
      // Half a warp holds a row of the tile, and its lane r writes the marks of the r-th such row.
      uint64_t word = 0;
      for (unsigned left = __reduce_or_sync(kWholeWarp, within); left != 0; left &= left - 1) {
        const int n = __ffs(left) - 1;
        const auto mark = static_cast<uint16_t>(__ballot_sync(kWholeWarp, (within >> n & 1) != 0) >>
                                                (Lane() & Loop::kGridY));
        if (Lane() % Loop::kGridY == n / Loop::kOwnYRows)
          word |= uint64_t{mark} << n % Loop::kOwnYRows * Marks::kBits;
      }
      const int r = Lane() % Loop::kGridY;
      if (r < Loop::kOwnXRows && Loop::XRowOf(r) < x.rows)
        *reinterpret_cast<uint64_t*>(own_marks + Loop::XRowOf(r) * marks.per_query +
                                     j / Marks::kBits) = word;
    });
  }

  PackedPairs<T> sets;
  QuerySlab queries;
  Ball<T> ball;
  Marks marks;
  int64_t rows_per_part;
  Loop loop{sets};
};

template <class T>
struct RadiusLists {
  int64_t* offsets;
  MatrixLayout layout;
  int64_t capacity;
  int64_t most;  // No list is longer.
  Matrix<T> distances;
  int64_t* indices;
  Entry<T>* room;  // A long list is sorted at twice its offset.
};

template <class T>
struct ListMarked {
  static constexpr int kThreads = kSelectingThreads;
  static constexpr int kResidentBlocks = 3;

  struct Shared {
    MarkedPairs<T>::Shared marked;
    Selection<T>::Shared selection;
    uint64_t scratch[kThreads / kWarpSize];
  };

  __device__ void operator()(int64_t slot, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    const Query query = queries.At(slot);
    if (query.i >= pairs.x.rows) return;
    int64_t* const own_offsets =
        lists.offsets + pairs.BatchOffset(lists.layout, query.batch) + query.i;
    const MarkedPairs<T> marked(sets, scope, marks, slot, query, shared.marked);
    if (counts) return Count(marked, own_offsets, shared);
    // Wrong offsets cannot be reported without a synchronisation, but must not lead astray.
    const int64_t begin = own_offsets[0], end = own_offsets[1];
    const int64_t total = lists.offsets[pairs.batches() * pairs.x.rows];
    if (total > lists.capacity || begin < 0 || end <= begin || end > total ||
        end - begin > lists.most)
      return;
    Fill(marked, begin, static_cast<int>(end - begin), shared);
  }

  __device__ __forceinline__ void Count(const MarkedPairs<T>& marked, int64_t* own_offsets,
                                        Shared& shared) const {
    unsigned count = 0;
    if (marked.Count() > 0) {
      marked.Measure([&](const Entry<T>& entry) { count += ball.Holds(entry); });
      count = Team{BitsFor(Threads(), kThreads), shared.scratch}.Sum(count);
    }
    if (Thread() != 0) return;
    own_offsets[1] = math::Min<int64_t>(count, lists.most);
    if (own_offsets == lists.offsets) own_offsets[0] = 0;
  }

  __device__ __forceinline__ void Fill(const MarkedPairs<T>& marked, int64_t begin, int length,
                                       Shared& shared) const {
    marked.Count();
    Selection<T> nearest(length, lists.room + 2 * begin, shared.selection);
    marked.Measure([&](const Entry<T>& entry) {
      nearest.Offer(ball.Holds(entry) ? entry : Entry<T>::None());
    });
    const int found = nearest.Finish();
    for (int rank = Thread(); rank < length; rank += Threads()) {
      const bool exists = rank < found;
      lists.distances.Store(begin + rank, exists ? nearest[rank].Distance(ball.largest_first)
                                                 : math::Farthest<T>(ball.largest_first));
      lists.indices[begin + rank] = exists ? int64_t{nearest[rank].row} : -1;
    }
  }

  PackedPairs<T> sets;
  SearchScope scope;
  QuerySlab queries;
  Marks marks;
  Ball<T> ball;
  RadiusLists<T> lists;
  bool counts;  // Otherwise it fills.
};

template <class T>
class RadiusSearch {
 public:
  RadiusSearch(Queue& queue, const RadiusJob& job, bool screened, const Pointers& data)
      : sets_(job.pairs, data),
        scope_(job, data),
        ball_{static_cast<T>(job.radius), job.pairs.dtype, job.pairs.traits.largest_first},
        lists_{
            static_cast<int64_t*>(data[job.lists.offsets.operand]),
            job.lists.offsets,
            job.lists.capacity,
            job.k,
            {data[job.distances], job.pairs.dtype, 0, 1},
            static_cast<int64_t*>(data[job.indices]),
            queue.Take<Entry<T>>(Selection<T>::RoomFor(job.k) > 0 ? 2 * job.lists.capacity : 0)} {
    sets_.EnqueuePacking(queue);
    if (screened) codes_ = EnqueueCoding<1>(queue, sets_);
  }

  int64_t* offsets() const { return lists_.offsets; }

  void EnqueuePass(const Queue& queue, bool counts) const {
    const Pairs& pairs = sets_.pairs;
    const int64_t usual_length = counts ? 0 : lists_.capacity / (pairs.batches() * pairs.x.rows);
    const int64_t bytes_per_slot = 2 * ScreenedSlab::MarksPerQuery(pairs) + sizeof(Reach);
    QuerySlab(pairs, codes_ ? kCodedTile : kTile)
        .Divide(bytes_per_slot, [&](const QuerySlab& queries) {
          Queue own = queue;
          const Marks marks =
              codes_ ? MarkByCodes(own, queries, *codes_) : MarkByTiles(own, queries);
          Launch(own, queries.slots(),
                 ListMarked<T>{sets_, scope_, queries, marks, ball_, lists_, counts},
                 ThreadsToSelect(queries.slots(), usual_length / 2));
        });
    queue.Count(codes_ ? Way::kInteger : Way::kDirect, pairs.count());
  }

 private:
  Marks MarkByCodes(Queue& queue, const QuerySlab& queries, const CodedPairs& codes) const {
    Reach* const reaches = queue.Take<Reach>(queries.slots());
    LaunchEach(queue, queries.slots(), ReachToRadius<T>{sets_, codes.x, queries, ball_, reaches});
    return ScreenedSlab{sets_.pairs, scope_, codes, queries}.EnqueueMarks(queue, reaches);
  }

  Marks MarkByTiles(Queue& queue, const QuerySlab& queries) const {
    const int64_t y_tiles = CeilDiv(sets_.pairs.y.rows, kTile);
    const int64_t per_query = y_tiles * Marks::kPerWord;
    const Marks marks = {queue.Take<uint16_t>(queries.slots() * per_query), per_query, Marks::kBits,
                         1};
    const int64_t each = CeilDiv(y_tiles, CeilDiv(kTargetBlocks, queries.tiles));
    Launch(queue, queries.tiles * CeilDiv(y_tiles, each),
           MarkTiles<T>{sets_, queries, ball_, marks, each * kTile});
    return marks;
  }

  PackedPairs<T> sets_;
  SearchScope scope_;
  Ball<T> ball_;
  RadiusLists<T> lists_;
  std::optional<CodedPairs> codes_;
};

}  // namespace

Launches PlanRadius(const RadiusJob& job) {
  const Pairs& pairs = job.pairs;
  Require(pairs.y.rows <= kMostSelectedRows, Status::kBadShape, "y has ", pairs.y.rows,
          " points, but on a GPU may have only ", kMostSelectedRows);
  // A small ball in a large cloud is finer than the codes, and short rows are cheap as they are.
  const bool screened = AllowsScreen(pairs) &&
                        Takes(Way::kInteger, ScreenPays(pairs) && pairs.depth > kMostShallowDepth);
  return [job, screened](Queue queue, const Pointers& data) {
    InAccumulatorOf(job.pairs, [&]<class T>(T) {
      const RadiusSearch<T> search(queue, job, screened, data);
      if (job.counts) {
        search.EnqueuePass(queue, true);
        EnqueueRunningSums(queue, search.offsets(), job.pairs.batches() * job.pairs.x.rows + 1);
      }
      if (job.lists.capacity > 0) search.EnqueuePass(queue, false);
    });
  };
}

}  // namespace calipers::cuda

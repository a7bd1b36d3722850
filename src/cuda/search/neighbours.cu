// Nearest neighbours. Where codes pay, they find each query some leaders, whose measured distances
// give it a cutoff. A second pass marks the pairs that may lie within that, and those are measured
// and sorted. No pass waits for a list to tighten, so each fills the card.

#include "cuda/launch.cuh"
#include "cuda/operators.h"
#include "cuda/search/direct.cuh"
#include "cuda/search/screen.cuh"

namespace calipers::cuda {
namespace {

// A block measures the best leaders of one query. The farthest of them sets its reach.
template <class T>
struct ReachToLeaders {
  static constexpr int kThreads = kSelectingThreads;
  static constexpr int kResidentBlocks = 4;

  struct Shared {
    Selection<float>::Shared selection;
    uint64_t scratch[kThreads / kWarpSize];
  };

  __device__ void operator()(int64_t slot, Shared& shared) const {
    const Query query = queries.At(slot);
    if (query.i >= sets.pairs.x.rows) return;
    Selection<float> best(wanted, room + slot * Selection<float>::RoomFor(wanted),
                          shared.selection);
    for (int64_t first = 0; first < leaders.per_query; first += Threads()) {
      const int64_t at = first + Thread();
      best.Offer(at < leaders.per_query ? leaders.entries[slot * leaders.per_query + at]
                                        : Entry<float>::None());
    }
    const bool largest_first = sets.pairs.traits.largest_first;
    typename Entry<T>::Key farthest = Entry<T>::None().key;  // Its distance is NaN.
    if (best.Finish() == wanted) {
      const OrderedBatch<T> batch = {sets, query.batch};
      farthest = 0;
#pragma unroll 1
      for (int rank = Thread(); rank < wanted; rank += Threads())
        farthest = math::Max(farthest,
                             math::OrderOf(batch.Distance(query.i, best[rank].row), largest_first));
      farthest = ~Team{BitsFor(Threads(), kThreads), shared.scratch}.Least(~farthest);
    }
    if (Thread() != 0) return;
    reaches[slot] = Reach::To(Entry<T>{farthest, 0}.Distance(largest_first),
                              *x.FactsAt(sets.pairs.x.OwnBatchOf(query.batch), query.i), sets);
  }

  PackedPairs<T> sets;
  CodedSet x;
  QuerySlab queries;
  Leaders leaders;
  int wanted;
  Entry<float>* room;
  Reach* reaches;
};

// A block ranks the marked pairs of one query, or refuses if the direct route is cheaper.
template <class T>
struct RankMarked {
  static constexpr int kThreads = kSelectingThreads;
  static constexpr int kResidentBlocks = 4;

  struct Shared {
    MarkedPairs<T>::Shared marked;
    Selection<T>::Shared selection;
  };

  __device__ void operator()(int64_t slot, Shared& shared) const {
    const Pairs& pairs = sets.pairs;
    const Query query = queries.At(slot);
    if (query.i >= pairs.x.rows) return;
    const MarkedPairs<T> marked(sets, scope, marks, slot, query, shared.marked);
    const bool refuses =
        marked.Count() > pairs.y.rows / kMarkedPairCost + 4 * int64_t{k} + kThreads;
    if (Thread() == 0) refused[query.batch * pairs.x.rows + query.i] = refuses;
    if (refuses) return;
    Selection<T> nearest(k, room + slot * Selection<T>::RoomFor(k), shared.selection);
    marked.Measure([&](const Entry<T>& entry) { nearest.Offer(entry); });
    const int found = nearest.Finish();
    for (int rank = Thread(); rank < k; rank += Threads()) {
      const Entry<T> entry = rank < found ? nearest[rank] : Entry<T>::None();
      out.Put(pairs, query, rank, rank < found ? int64_t{entry.row} : -1,
              entry.Distance(pairs.traits.largest_first));
    }
  }

  PackedPairs<T> sets;
  SearchScope scope;
  QuerySlab queries;
  Marks marks;
  int k;
  Entry<T>* room;
  NeighbourOutputs<T> out;
  uint8_t* refused;
};

template <class T>
void EnqueueScreenedSearch(Queue queue, const NeighbourJob& job, const PackedPairs<T>& sets,
                           const NeighbourOutputs<T>& out, const SearchScope& scope,
                           uint8_t* refused) {
  const Pairs& pairs = sets.pairs;
  const CodedPairs codes = EnqueueCoding<1>(queue, sets);
  const auto k = static_cast<int>(job.k);
  const int leader_count = k + (job.exclude_self ? 1 : 0);  // The query itself may be one.
  const int64_t bytes_per_slot = 2 * ScreenedSlab::MarksPerQuery(pairs) + sizeof(Reach) +
                                 ScreenedSlab::HandsFor(leader_count) * sizeof(Entry<T>);
  QuerySlab(pairs, kCodedTile).Divide(bytes_per_slot, [&](const QuerySlab& queries) {
    const ScreenedSlab slab = {pairs, scope, codes, queries};
    const int64_t slots = queries.slots();
    const int threads = ThreadsToSelect(slots, k);
    Queue own = queue;
    Reach* const reaches = own.Take<Reach>(slots);
    {
      Queue first_pass = own;
      const Leaders leaders = slab.EnqueueLeaders(first_pass, leader_count);
      auto* const room =
          first_pass.Take<Entry<float>>(slots * Selection<float>::RoomFor(leader_count));
      Launch(own, slots,
             ReachToLeaders<T>{sets, codes.x, queries, leaders, leader_count, room, reaches},
             threads);
    }
    const Marks marks = slab.EnqueueMarks(own, reaches);
    auto* const room = own.Take<Entry<T>>(slots * Selection<T>::RoomFor(k));
    Launch(own, slots, RankMarked<T>{sets, scope, queries, marks, k, room, out, refused}, threads);
  });
}

struct SearchRoute {
  bool screened = false;
  DirectRoute direct;  // After a screen, it takes the queries that were refused.
};

SearchRoute ChooseRoute(const NeighbourJob& job) {
  if (!job.of_x) return {};
  const Pairs& pairs = job.pairs;
  // With too few hands, a query has no cutoff.
  const bool pays = ScreenPays(pairs) && 2 * job.k <= ScreenedSlab::MarksPerQuery(pairs);
  return {AllowsScreen(pairs) && job.k < kMostSelectedRows && Takes(Way::kInteger, pays),
          ChooseDirectRoute(job)};
}

// Finds the neighbours of x, if the job wants them.
template <class T>
void EnqueueSearch(Queue queue, const NeighbourJob& job, const SearchRoute& route,
                   const PackedPairs<T>& sets, const Pointers& data) {
  if (!job.of_x) return;
  const Pairs& pairs = job.pairs;
  uint8_t* refused = nullptr;
  if (route.screened) {
    refused = queue.Take<uint8_t>(pairs.batches() * pairs.x.rows);
    EnqueueScreenedSearch<T>(queue, job, sets, {data, pairs, *job.of_x}, {job, data}, refused);
  }
  EnqueueDirectSearch(queue, job, route.direct, sets, data, refused);
  queue.Count(route.screened ? Way::kInteger : Way::kDirect, pairs.count());
  if (!route.screened && route.direct.parts > 1) queue.Count(Way::kMerged, pairs.count());
}

}  // namespace

Launches PlanNeighbours(const NeighbourJob& job) {
  const SearchRoute of_x = ChooseRoute(job);
  const SearchRoute of_y = ChooseRoute(job.Swapped());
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

// Collects, in any order, the measured pairs that lie within the radius of a few queries, and turns
// them into sorted lists. Each query has a slot.
#pragma once

#include "cpu/search/radius_lists.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// The farthest distance in T that is reported as lying within the radius, once both are rounded to
// the points' dtype.
template <class T>
T RadiusIn(const RadiusJob& job) {
  const Pairs& pairs = job.pairs;
  const auto radius = static_cast<T>(job.radius);
  if (pairs.dtype == kDTypeOf<T>) return radius;
  const auto order_when_rounded = [&](T value) {
    uint16_t bits;
    const Matrix narrow = {reinterpret_cast<std::byte*>(&bits), pairs.dtype, 0, 1};
    CopyBlock(Matrix::Of(&value, 0), narrow, 1, 1);
    return OrderOf(narrow.At<T>(0, 0), pairs.traits.largest_first);
  };
  const auto distance_of = [&](Key<T> order) {
    return hn::GetLane(DistanceOf<T>(hn::Set(Tag<Key<T>>(), order), pairs.traits.largest_first));
  };
  const Key<T> wanted = order_when_rounded(radius);
  Key<T> within = OrderOf(radius, pairs.traits.largest_first);
  for (Key<T> beyond = OrderOf(std::numeric_limits<T>::infinity(), false) + 1;
       beyond - within > 1;) {
    const Key<T> middle = within + (beyond - within) / 2;
    (order_when_rounded(distance_of(middle)) <= wanted ? within : beyond) = middle;
  }
  return distance_of(within);
}

template <class T>
class HitLog {
 public:
  using K = Key<T>;

  HitLog(RadiusLists<T>& lists, T radius, int slots, Arena& arena)
      : lists_(lists),
        traits_(lists.job().pairs.traits),
        most_(lists.job().k),
        radius_(OrderOf(radius, traits_.largest_first)),
        bounds_(arena.Take<K>(slots + kLanes<K>)),
        counts_(arena.Take<K>(slots + kLanes<K>)),
        starts_(arena.Take<int64_t>(slots + 2)) {
    // One list that fits the outputs always fits here. One that may be cut needs as much to spare.
    const int64_t longest = std::min(most_, lists.job().lists.capacity);
    const int64_t needed = most_ < lists.job().pairs.y.rows ? 2 * longest : longest;
    capacity_ = std::max(needed, std::min(kLoggedHits, 4 * slots * longest)) + 4 * kLanes<K>;
    for (K** values : {&log_.orders, &log_.indices, &slots_, &sorted_.orders, &sorted_.indices}) {
      *values = arena.Take<K>(capacity_ + kLanes<K>);
    }
  }

  // Lists the neighbours of the queries in some slots, of which query_of(slot) gives the numbers.
  // search(slots) must add their hits, and may stop early once the log is full. It is then called
  // again for fewer slots at a time.
  template <class QueryOf, class Search>
  void Collect(Range slots, const QueryOf& query_of, const Search& search) {
    Start(slots);
    search(slots);
    if (!full_) return Deliver(query_of);
    const int64_t middle = (slots.begin + slots.end + 1) / 2;
    if (middle == slots.end) lists_.Overflow();
    Collect({slots.begin, middle}, query_of, search);
    if (middle < slots.end) Collect({middle, slots.end}, query_of, search);
  }

  bool full() const { return full_; }

  // For each slot, the order of the farthest distance that can still be listed. They only ever
  // fall.
  const K* bounds() const { return bounds_; }

  HWY_INLINE void Add(int slot, K order, K index) {
    if (order > bounds_[slot]) return;
    if (only_counts_) {
      if (static_cast<int64_t>(++counts_[slot]) >= most_) bounds_[slot] = Nearest();
      return;
    }
    log_.orders[size_] = order;
    log_.indices[size_] = index;
    slots_[size_] = slot;
    if (++size_ >= limit_) MakeRoom();
  }

  // Adds some points, each for the slots whose lanes are offered it. hit_at(n) gives its distances,
  // row and lanes. Returns whether any slot took one.
  template <class HitAt>
  HWY_INLINE bool AddToLanes(int count, const HitAt& hit_at) {
    const Tag<K> d;
    const auto orders_of = [](Vec<T> distances) { return math::OrderedBits(distances); };
    Vec<K> bounds = hn::Load(d, bounds_);
    if (only_counts_) {
      const Vec<K> before = hn::Load(d, counts_), most = hn::Set(d, most_);
      Vec<K> counts = before;
      for (int n = 0; n < count; ++n) {
        const auto [distances, row, lanes] = hit_at(n);
        const auto hit = hn::And(hn::RebindMask(d, lanes), orders_of(distances) <= bounds);
        counts = hn::MaskedAddOr(counts, hn::And(hit, counts < most), counts, hn::Set(d, 1));
      }
      hn::Store(counts, d, counts_);
      hn::Store(hn::IfThenElse(counts == most, hn::Set(d, Nearest()), bounds), d, bounds_);
      return !hn::AllTrue(d, counts == before);
    }
    // The stores below could alias any member.
    const Hits<K> log = log_;
    K* const slots = slots_;
    const int64_t limit = limit_;
    int64_t size = size_, taken = 0;
    for (int n = 0; n < count; ++n) {
      const auto [distances, row, lanes] = hit_at(n);
      const auto hit = hn::And(hn::RebindMask(d, lanes), orders_of(distances) <= bounds);
      hn::StoreU(hn::Compress(orders_of(distances), hit), d, log.orders + size);
      hn::StoreU(hn::Set(d, row), d, log.indices + size);
      hn::StoreU(hn::Compress(hn::Iota(d, 0), hit), d, slots + size);
      const auto added = static_cast<int64_t>(hn::CountTrue(d, hit));
      taken += added;
      size += added;
      if (HWY_LIKELY(size < limit)) continue;
      size_ = size;
      MakeRoom();
      size = size_;
      bounds = hn::Load(d, bounds_);
    }
    size_ = size;
    return taken > 0;
  }

 private:
  // A slot that has counted all that it may list needs to hear of as little more as possible.
  K Nearest() const {
    return OrderOf(traits_.positive_terms ? 0 : -std::numeric_limits<T>::infinity(), false);
  }

  void Start(Range slots) {
    taken_ = slots;
    size_ = 0;
    full_ = false;
    only_counts_ = lists_.only_counts();
    limit_ = std::min(capacity_, 4 * most_ * (slots.end - slots.begin) + kLanes<K>);
    std::fill(bounds_, bounds_ + RoundUp(slots.end, kLanes<K>), radius_);
    std::fill(counts_, counts_ + RoundUp(slots.end, kLanes<K>), 0);
  }

  // Gathers each slot's hits in `sorted_`, and returns how many of them would be listed.
  int64_t Gather() {
    const auto [first, end] = taken_;
    int64_t* const starts = starts_;
    const Hits<K> log = log_, sorted = sorted_;
    const K* const slots = slots_;
    const int64_t size = size_;
    std::fill(starts + first, starts + end + 2, 0);
    for (int64_t i = 0; i < size; ++i) ++starts[slots[i] + 2];
    int64_t listed = 0;
    for (int64_t slot = first; slot < end; ++slot) {
      listed += std::min(starts[slot + 2], most_);
      starts[slot + 2] += starts[slot + 1];
    }
    for (int64_t i = 0; i < size; ++i) {
      const int64_t to = starts[slots[i] + 1]++;
      sorted.orders[to] = log.orders[i];
      sorted.indices[to] = log.indices[i];
    }
    return listed;
  }

  // Sorts the gathered hits, and calls body(slot, hits, count) with each list.
  template <class Body>
  void ForEachList(const Body& body) {
    for (int64_t slot = taken_.begin; slot < taken_.end; ++slot) {
      const int64_t start = starts_[slot], count = starts_[slot + 1] - start,
                    wanted = std::min(count, most_);
      // The log is spent, and the body writes only to what earlier lists have used of it.
      SortHits(sorted_.From(start), count, wanted, log_.From(start));
      body(slot, sorted_.From(start), wanted);
    }
  }

  // Keeps only the nearest of each slot, and lowers the bounds of those that have enough.
  HWY_NOINLINE void MakeRoom() {
    int64_t kept = 0;
    full_ = full_ || most_ > limit_ / 2 || Gather() > limit_ / 2;
    if (!full_) {
      ForEachList([&](int64_t slot, const Hits<K>& hits, int64_t count) {
        if (count == most_) bounds_[slot] = hits.orders[count - 1];
        hits.CopyTo(log_.From(kept), count);
        std::fill_n(slots_ + kept, count, slot);
        kept += count;
      });
    }
    size_ = kept;
  }

  template <class QueryOf>
  void Deliver(const QueryOf& query_of) {
    if (only_counts_) {
      for (int64_t slot = taken_.begin; slot < taken_.end; ++slot) {
        lists_.PutCount(query_of(slot), std::min<int64_t>(counts_[slot], most_));
      }
      return;
    }
    int64_t place = lists_.Reserve(Gather());
    ForEachList([&](int64_t slot, const Hits<K>& hits, int64_t count) {
      lists_.Put(query_of(slot), hits, count, std::exchange(place, place + count));
    });
  }

  RadiusLists<T>& lists_;
  const Traits& traits_;
  int64_t most_;
  K radius_;
  K* bounds_;
  K* counts_;
  int64_t* starts_;
  int64_t capacity_;
  Hits<K> log_, sorted_;
  K* slots_;

  Range taken_{};
  int64_t size_ = 0, limit_ = 0;
  bool only_counts_ = false, full_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// For each point of a block, the candidates whose keys are within its limit.
//
// They are ranked by MetricKernels::Measure. The result is thus the k smallest of (that distance,
// index), whatever the route, the blocks or the threads.
#pragma once

#include <cstring>
#include <span>
#include <utility>

#include "cpu/distance/tile_loop.h"
#include "cpu/neighbours/leaders.h"
#include "cpu/neighbours/limits.h"
#include "cpu/neighbours/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// The results of a block of points, k for each. A missing one has the index -1.
template <class T>
struct Nearest {
  T* distances;
  int64_t* indices;
};

// A list's candidates must come in the order of their indices. For k = 1 their keys need only be
// lower bounds, and it is the caller who tightens the limit.
template <class T>
class Shortlists {
 public:
  using K = Key<T>;

  // Indices are held in the lanes of keys.
  static constexpr int64_t kMostCandidates = 1 << 30;

  Shortlists(const MetricKernels<T>& kernels, const Pairs& pairs, Route route, int lists, int64_t k,
             Arena& arena)
      : kernels_(kernels),
        k_(k),
        capacity_(RoundUp(
            k == 1 ? 1 + kSpareCandidates : std::max(2 * k + kSpareCandidates, kLeastCapacity),
            kLanes<T>)),
        keys_are_sums_(route == Route::kPairs && k > 1 && k < kMostCandidates / 2),
        most_unpruned_(
            k + static_cast<int64_t>(kCyclesPerPruning /
                                     (keys_are_sums_
                                          ? 2 * kCyclesPerPair
                                          : CyclesOfSinglePair<T>(pairs, kernels.traits().cost)))),
        limits_(pairs, kernels.traits(), lists, arena),
        counts_(arena.Take<int64_t>(lists)),
        settled_(arena.Take<bool>(lists)),
        keys_(arena.Take<K>(lists * capacity_)),
        indices_(arena.Take<K>(lists * capacity_)),
        latest_keys_(arena.Take<K>(lists + kLanes<T>)),
        latest_indices_(arena.Take<K>(lists + kLanes<T>)),
        rows_(arena.Take<int64_t>(capacity_)),
        doubts_(arena.Take<int64_t>(capacity_ + kUnaskedLanes)),
        measured_(arena.Take<T>(capacity_)),
        order_(arena.Take<K>(capacity_)),
        ranks_(arena.Take<K>(capacity_)),
        nearest_{arena.Take<T>(lists * k + 1), arena.Take<int64_t>(lists * k + 1)} {}

  // The lists belong to the rows of first.x. Their candidates are rows of first.y, from `base` on.
  void Reset(const RowPair<T>& first, int lists, int64_t base) {
    first_ = first;
    base_ = base;
    limits_.Reset(lists);
    std::fill_n(counts_, lists, 0);
    std::fill_n(settled_, lists, false);
    std::fill_n(latest_keys_, lists + kLanes<T>, kLastKey<T>);
  }

  int64_t k() const { return k_; }
  Limits<T>& limits() { return limits_; }

  HWY_INLINE void Offer(int list, K key, int64_t index) {
    ListLatest(list);
    Append(list, key, static_cast<K>(index - base_));
  }

  // Offers the listed columns of a row of sums, whose first has the given index.
  void Offer(int list, const T* sums, int64_t index, std::span<const int64_t> columns) {
    ListLatest(list);
    K* const keys = keys_ + list * capacity_;
    K* const indices = indices_ + list * capacity_;
    const int64_t first = index - base_;
    while (!columns.empty() && !settled_[list]) {
      const K limit = limits_[list];
      int64_t count = counts_[list];
      const size_t fitting = std::min<size_t>(columns.size(), capacity_ - count);
      for (const int64_t column : columns.first(fitting)) {
        const K key = KeyOf(sums[column]);
        keys[count] = key;
        indices[count] = static_cast<K>(first + column);
        count += key <= limit;
      }
      columns = columns.subspan(fitting);
      counts_[list] = count;
      if (count == capacity_) MakeRoom(list);
    }
  }

  bool HasRoomFor(int candidates) const { return candidates < capacity_; }

  // Fills an empty list with a whole row of sums, which it has room for.
  HWY_INLINE void OfferFirst(int list, const T* sums, int64_t index, int count) {
    const Tag<K> d;
    for (int i = 0; i < count; i += kLanes<T>) {
      hn::Store(LoadKeys(sums + i), d, keys_ + list * capacity_ + i);
      hn::Store(hn::Iota(d, index - base_ + i), d, indices_ + list * capacity_ + i);
    }
    counts_[list] = count;
  }

  // For k = 1 and the `count` lists from `first` on, whose leaders' places count from `index`.
  // Returns a bit for each list whose leader has a close rival, and has therefore not been offered.
  HWY_INLINE uint64_t OfferLeaders(int first, int count, const Leaders<K>& leaders, int64_t index) {
    const Tag<K> d;
    const auto real = hn::FirstN(d, count);
    const Vec<K> limits = limits_.TightenEach(
        first,
        hn::IfThenElse(real, Leaders<K>::UpperBound(leaders.first), hn::Set(d, kLastKey<T>)));
    const Vec<K> keys = Leaders<K>::LowerBound(leaders.first);
    const auto contested = hn::And(real, Leaders<K>::LowerBound(leaders.second) <= limits);
    const auto taken = hn::AndNot(contested, hn::And(real, keys <= limits));
    const Vec<K> latest = hn::LoadU(d, latest_keys_ + first);
    const Vec<K> latest_indices = hn::LoadU(d, latest_indices_ + first);
    ForEachTrue(d, hn::And(taken, latest <= limits), [&](int lane) { ListLatest(first + lane); });
    const Vec<K> indices = Leaders<K>::Place(leaders.first) + hn::Set(d, index - base_);
    hn::StoreU(hn::IfThenElse(taken, keys, latest), d, latest_keys_ + first);
    hn::StoreU(hn::IfThenElse(taken, indices, latest_indices), d, latest_indices_ + first);
    return BitsOf(d, contested);
  }

  Nearest<T> Conclude(int lists) {
    if (k_ == 1) return ConcludeNearest(lists);
    for (int list = 0; list < lists; ++list) {
      if (counts_[list] > most_unpruned_) Prune(list);
      Rank(list);
      const int64_t count = counts_[list];
      const int64_t k = k_;
      T* const distances = nearest_.distances + list * k;
      int64_t* const indices = nearest_.indices + list * k;
      for (int64_t i = 0; i < count; ++i) {
        // Those past the k-th land on the next list's first place, which is written later.
        const int64_t place = std::min<int64_t>(ranks_[i], k);
        distances[place] = measured_[i];
        indices[place] = rows_[i];
      }
      for (int64_t i = count; i < k; ++i) MarkMissing(list * k + i);
    }
    return nearest_;
  }

 private:
  static constexpr int kSpareCandidates = 8;
  static constexpr int64_t kLeastCapacity = 32;

  HWY_INLINE void Append(int list, K key, K index) {
    if (settled_[list]) return;
    const int64_t at = list * capacity_ + counts_[list];
    keys_[at] = key;
    indices_[at] = index;
    if (++counts_[list] == capacity_) MakeRoom(list);
  }

  // Most lists of one neighbour never hold more than their latest leader, which is kept in lanes.
  HWY_INLINE void ListLatest(int list) {
    const K key = std::exchange(latest_keys_[list], kLastKey<T>);
    if (key != kLastKey<T> && key <= limits_[list]) Append(list, key, latest_indices_[list]);
  }

  // Lone candidates need no ranking, and are measured together.
  Nearest<T> ConcludeNearest(int lists) {
    bool complete = true;
    for (int list = 0; list < lists; ++list) {
      const bool lone = counts_[list] == 0 && latest_keys_[list] != kLastKey<T>;
      nearest_.indices[list] = HWY_LIKELY(lone) ? base_ + latest_indices_[list] : BestOf(list);
      complete &= nearest_.indices[list] >= 0;
    }
    for (int list = 0; !complete && list < lists; ++list) {
      counts_[list] = nearest_.indices[list] >= 0;
      nearest_.indices[list] = std::max<int64_t>(nearest_.indices[list], 0);
    }
    for (int list = 0; list < lists; list += kRowNumbers.size()) {
      const int64_t count = std::min<int64_t>(lists - list, kRowNumbers.size());
      kernels_.Measure(first_.From(list, 0), {kRowNumbers.data(), nearest_.indices + list, count},
                       nearest_.distances + list);
    }
    for (int list = 0; !complete && list < lists; ++list) {
      if (counts_[list] == 0) MarkMissing(list);
    }
    return nearest_;
  }

  HWY_NOINLINE int64_t BestOf(int list) {
    ListLatest(list);
    Prune(list);
    if (counts_[list] == 0) return -1;
    if (counts_[list] == 1) return base_ + indices_[list * capacity_];
    Rank(list);
    return rows_[std::find(ranks_, ranks_ + counts_[list], 0) - ranks_];
  }

  void MarkMissing(int64_t place) {
    nearest_.distances[place] = std::numeric_limits<T>::infinity();
    nearest_.indices[place] = -1;
  }

  HWY_NOINLINE void MakeRoom(int list) {
    Prune(list);
    if (counts_[list] <= (k_ + capacity_) / 2) return;
    // Too many keys are close: only the distances can tell them apart.
    Rank(list);
    for (int64_t i = 0; i < counts_[list]; ++i) {
      // No later index can beat k distances of 0.
      if (ranks_[i] + 1 == static_cast<K>(k_) && measured_[i] == 0) settled_[list] = true;
    }
    KeepUpTo(list, ranks_, k_ - 1);
  }

  void Prune(int list) {
    K* const keys = keys_ + list * capacity_;
    if (k_ > 1) limits_.Tighten(list, BoundOfSmallest<T>(keys, counts_[list], k_));
    KeepUpTo(list, keys, limits_[list]);
  }

  // Keeps the candidates whose score is at most `most`.
  void KeepUpTo(int list, const K* scores, K most) {
    const Tag<K> d;
    K* const keys = keys_ + list * capacity_;
    K* const indices = indices_ + list * capacity_;
    int64_t kept = 0;
    ForEachVector<K>(counts_[list], [&](int64_t i, auto count) {
      const auto keeps = hn::And(hn::Load(d, scores + i) <= hn::Set(d, most), hn::FirstN(d, count));
      hn::StoreU(hn::Compress(hn::Load(d, keys + i), keeps), d, keys + kept);
      hn::StoreU(hn::Compress(hn::Load(d, indices + i), keeps), d, indices + kept);
      kept += hn::CountTrue(d, keeps);
    });
    counts_[list] = kept;
  }

  void Rank(int list) {
    const int64_t count = counts_[list];
    const K* const indices = indices_ + list * capacity_;
    std::transform(indices, indices + count, rows_,
                   [base = base_](K index) { return base + index; });
    const RowPair<T> first = first_.From(list, 0);
    if (keys_are_sums_) {
      std::memcpy(measured_, keys_ + list * capacity_, RoundUp(count, kLanes<T>) * sizeof(T));
      const int doubts =
          kernels_.Finish(measured_, static_cast<int>(count), false, measured_, doubts_);
      for (const int64_t i : std::span(doubts_, doubts)) {
        kernels_.Measure(first, {nullptr, rows_ + i, 1}, measured_ + i);
      }
    } else {
      kernels_.Measure(first, {nullptr, rows_, count}, measured_);
    }
    RankDistances(measured_, count, ranks_, order_);
  }

  const MetricKernels<T>& kernels_;
  int64_t k_;
  int64_t capacity_;
  bool keys_are_sums_;  // The very ones that Measure would find.
  int64_t most_unpruned_;
  RowPair<T> first_{};
  int64_t base_ = 0;

  // For each list.
  Limits<T> limits_;
  int64_t* counts_;
  bool* settled_;
  K* keys_;
  K* indices_;
  K* latest_keys_;  // The last key if there is none.
  K* latest_indices_;

  // For the list being ranked.
  int64_t* rows_;
  int64_t* doubts_;
  T* measured_;
  K* order_;
  K* ranks_;

  Nearest<T> nearest_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

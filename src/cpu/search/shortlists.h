// For each point of a block, the candidates whose keys are within its cutoff.
//
// They are ranked by MetricKernels::Measure. The result is thus the k smallest of (that distance,
// index), whatever the route, the blocks or the threads.
#pragma once

#include <cstring>
#include <span>
#include <utility>

#include "cpu/pairs/tiling.h"
#include "cpu/search/cutoffs.h"
#include "cpu/search/top_two.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// The results of a block of points, k for each. A missing one has the index -1.
template <class T>
struct Nearest {
  T* distances;
  int64_t* indices;
};

// A list's candidates must come in the order of their indices. For k = 1 their keys need only be
// lower bounds, and it is the caller who tightens the cutoff.
template <class T>
class Shortlists {
 public:
  using K = Key<T>;

  Shortlists(const MetricKernels<T>& kernels, const Pairs& pairs, Form form, int lists, int64_t k,
             Arena& arena)
      : kernels_(kernels),
        traits_(pairs.traits),
        k_(k),
        capacity_(RoundUp(
            k == 1 ? 1 + kSpareCandidates : std::max(2 * k + kSpareCandidates, kLeastCapacity),
            kLanes<T>)),
        keys_are_sums_(form == Form::kSinglePairs && traits_.positive_terms && k > 1 &&
                       k < kMostCandidates / 2),
        most_unpruned_(k + static_cast<int64_t>(kCyclesPerPruning /
                                                (keys_are_sums_ ? 2 * kCyclesPerPair
                                                                : CyclesOfSinglePair<T>(pairs)))),
        cutoffs_(pairs, lists, arena),
        counts_(arena.Take<int64_t>(lists)),
        settled_(arena.Take<bool>(lists)),
        keys_(arena.Take<K>(lists * capacity_)),
        indices_(arena.Take<K>(lists * capacity_)),
        latest_keys_(arena.Take<K>(lists + kLanes<T>)),
        latest_indices_(arena.Take<K>(lists + kLanes<T>)),
        rows_(arena.Take<int64_t>(capacity_)),
        doubts_(arena.Take<int64_t>(capacity_ + kOverrunPadding)),
        measured_(arena.Take<T>(capacity_)),
        order_(arena.Take<K>(capacity_)),
        ranks_(arena.Take<K>(capacity_)),
        nearest_{arena.Take<T>(lists * k + 1), arena.Take<int64_t>(lists * k + 1)} {}

  // The lists belong to the rows of first.x. Their candidates are rows of first.y, from `base` on.
  void Reset(const RowPair<T>& first, int lists, int64_t base) {
    first_ = first;
    base_ = base;
    cutoffs_.Reset(lists);
    std::fill_n(counts_, lists, 0);
    std::fill_n(settled_, lists, false);
    std::fill_n(latest_keys_, lists + kLanes<T>, kLastKey<T>);
  }

  Cutoffs<T>& cutoffs() { return cutoffs_; }

  HWY_INLINE void Offer(int list, K key, int64_t index) {
    ListLatest(list);
    Append(list, key, static_cast<K>(index - base_));
  }

  // Offers the listed places of a row of keys, whose first has the given index.
  void Offer(int list, const T* row, int64_t index, std::span<const int64_t> places) {
    ListLatest(list);
    K* const keys = keys_ + list * capacity_;
    K* const indices = indices_ + list * capacity_;
    const int64_t first = index - base_;
    while (!places.empty() && !settled_[list]) {
      const K cutoff = cutoffs_[list];
      int64_t count = counts_[list];
      const size_t fitting = std::min<size_t>(places.size(), capacity_ - count);
      for (const int64_t place : places.first(fitting)) {
        const K key = KeyOf(row[place]);
        keys[count] = key;
        indices[count] = static_cast<K>(first + place);
        count += key <= cutoff;
      }
      places = places.subspan(fitting);
      counts_[list] = count;
      if (count == capacity_) MakeRoom(list);
    }
  }

  bool HasRoomFor(int candidates) const { return candidates < capacity_; }

  // Fills an empty list with a whole row of keys, which it has room for.
  HWY_INLINE void OfferFirst(int list, const T* row, int64_t index, int count) {
    const Tag<K> d;
    for (int i = 0; i < count; i += kLanes<T>) {
      hn::Store(LoadKeys(row + i), d, keys_ + list * capacity_ + i);
      hn::Store(hn::Iota(d, index - base_ + i), d, indices_ + list * capacity_ + i);
    }
    counts_[list] = count;
  }

  // This is for k = 1 and the `count` lists from `first` on, with places that count from `index`.
  // Returns a bit for each list whose leader has a close rival, and has therefore not been offered.
  HWY_INLINE uint64_t OfferTopTwo(int first, int count, const TopTwo<K>& top, int64_t index) {
    const Tag<K> d;
    const auto real = hn::FirstN(d, count);
    const Vec<K> cutoffs = cutoffs_.TightenEach(
        first, hn::IfThenElse(real, TopTwo<K>::UpperBound(top.first), hn::Set(d, kLastKey<T>)));
    const Vec<K> keys = TopTwo<K>::LowerBound(top.first);
    const auto contested = hn::And(real, TopTwo<K>::LowerBound(top.second) <= cutoffs);
    const auto taken = hn::AndNot(contested, hn::And(real, keys <= cutoffs));
    const Vec<K> latest = hn::LoadU(d, latest_keys_ + first);
    const Vec<K> latest_indices = hn::LoadU(d, latest_indices_ + first);
    ForEachTrue(d, hn::And(taken, latest <= cutoffs), [&](int lane) { ListLatest(first + lane); });
    const Vec<K> indices = TopTwo<K>::Place(top.first) + hn::Set(d, index - base_);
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
      InParts(count, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          // Those past the k-th land on the next list's first place, which is written later.
          const int64_t place = std::min<int64_t>(ranks_[i], k);
          distances[place] = measured_[i];
          indices[place] = rows_[i];
        }
      });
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
    if (key != kLastKey<T> && key <= cutoffs_[list]) Append(list, key, latest_indices_[list]);
  }

  // Lone candidates need no ranking, and are measured together.
  Nearest<T> ConcludeNearest(int lists) {
    for (int first = 0; first < lists; first += kRowNumbers.size()) {
      const int count = std::min<int>(lists - first, kRowNumbers.size());
      int64_t* const indices = nearest_.indices + first;
      std::bitset<kRowNumbers.size()> missing;
      for (int i = 0, list = first; i < count; ++i, ++list) {
        const bool lone = counts_[list] == 0 && latest_keys_[list] != kLastKey<T>;
        indices[i] = HWY_LIKELY(lone) ? base_ + latest_indices_[list] : BestOf(list);
        if (HWY_LIKELY(indices[i] >= 0)) continue;
        missing.set(i);
        indices[i] = 0;  // Any row will do, to be measured with the others.
      }
      kernels_.Measure(first_.From(first, 0), {kRowNumbers.data(), indices, count},
                       nearest_.distances + first);
      if (missing.none()) continue;
      for (int i = 0; i < count; ++i) {
        if (missing[i]) MarkMissing(first + i);
      }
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
    nearest_.distances[place] = math::Farthest<T>(traits_.largest_first);
    nearest_.indices[place] = -1;
  }

  HWY_NOINLINE void MakeRoom(int list) {
    Prune(list);
    if (counts_[list] <= (k_ + capacity_) / 2) return;
    // Too many keys are close: only the distances can tell them apart.
    Rank(list);
    for (int64_t i = 0; i < counts_[list]; ++i) {
      if (ranks_[i] + 1 != static_cast<K>(k_)) continue;
      cutoffs_.TightenToMeasured(list, OrderOf(measured_[i], traits_.largest_first));
      // No later index can beat k distances of 0.
      settled_[list] = traits_.positive_terms && measured_[i] == 0;
    }
    KeepUpTo(list, ranks_, k_ - 1);
  }

  void Prune(int list) {
    K* const keys = keys_ + list * capacity_;
    if (k_ > 1) cutoffs_.Tighten(list, BoundOfSmallest<T>(keys, counts_[list], k_));
    KeepUpTo(list, keys, cutoffs_[list]);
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
    RankDistances(measured_, count, traits_.largest_first, ranks_, order_);
  }

  const MetricKernels<T>& kernels_;
  const Traits& traits_;
  int64_t k_;
  int64_t capacity_;
  bool keys_are_sums_;  // They are then the very ones that Measure would find.
  int64_t most_unpruned_;
  RowPair<T> first_{};
  int64_t base_ = 0;

  // These are for each list.
  Cutoffs<T> cutoffs_;
  int64_t* counts_;
  bool* settled_;
  K* keys_;
  K* indices_;
  K* latest_keys_;  // Without a leader, this is the last key.
  K* latest_indices_;

  // These are for the list that is being ranked.
  int64_t* rows_;
  int64_t* doubts_;
  T* measured_;
  K* order_;
  K* ranks_;

  Nearest<T> nearest_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

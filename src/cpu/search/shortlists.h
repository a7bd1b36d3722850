// For each point of a block, the nearest of the candidates that have been measured, and those that
// wait for it with keys under the cutoff. Most of these are ruled out before their turn comes.
//
// Only MetricKernels::Measure ranks. The result is thus the k smallest of (that distance, index),
// whatever the route, the blocks or the threads.
#pragma once

#include <span>
#include <tuple>
#include <utility>

#include "cpu/pairs/tiling.h"
#include "cpu/search/cutoffs.h"
#include "cpu/search/grid.h"
#include "cpu/search/known_answers.h"
#include "cpu/search/sort.h"
#include "cpu/search/top_two.h"

namespace calipers::cpu::CALIPERS_ISA {

// The results of a block of points, k for each. A missing one has the index -1.
template <class T>
struct Nearest {
  T* distances;
  int64_t* indices;
};

template <class T>
class Shortlists {
 public:
  using K = Key<T>;

  // `candidates` bounds the number that a list meets.
  Shortlists(const MetricKernels<T>& kernels, const Pairs& pairs, Grid<T>& grid, int lists,
             int64_t k, int64_t candidates, Arena& arena)
      : kernels_(kernels),
        traits_(pairs.traits),
        grid_(grid),
        k_(k),
        first_due_(std::clamp<int64_t>(CyclesOfSinglePair<T>(pairs) / kCyclesPerWaitingCandidate,
                                       kLeastWaitingPerNeighbour, kMostWaitingPerNeighbour) *
                       k +
                   kSpareCandidates),
        capacity_(
            RoundUp(std::min(candidates + 1,
                             3 * first_due_ / 2 +
                                 std::min<int64_t>(pairs.depth / kColumnsPerRival, kMostRivals) *
                                     (k + kSpareCandidates)),
                    kLanes<T>)),
        most_unpruned_(k + static_cast<int64_t>(kCyclesPerPruning / CyclesOfSinglePair<T>(pairs))),
        cutoffs_(kernels, pairs, lists, arena),
        states_(arena.Take<State>(lists)),
        keys_(arena.Take<K>(lists * capacity_)),
        indices_(arena.Take<K>(lists * capacity_)),
        best_(TakeHits(lists * k, arena)),
        rows_(arena.Take<int64_t>(capacity_ + kMostBundle)),
        measured_(arena.Take<T>(capacity_ + kMostBundle)),
        merged_(TakeHits(k + capacity_, arena)),
        scratch_(TakeHits(k + capacity_, arena)),
        nearest_{arena.Take<T>(lists * k + kLanes<T>), arena.Take<int64_t>(lists * k)} {}

  // The lists belong to the rows of x from `first` on, and their candidates are some rows of y.
  void Reset(const Candidates& all, T* scratch, int64_t depth, int64_t first, int lists,
             Range rows) {
    candidates_ = all.Among(rows);
    origin_ = {candidates_.x, candidates_.y, depth, nullptr, scratch};
    first_ = first;
    base_ = rows.begin;
    cutoffs_.Reset(lists);
    std::fill_n(states_, lists, State{0, std::min(first_due_, capacity_)});
    Fill(best_.orders, lists * k_ + kLanes<T>, kLastKey<T>);
    for (auto list = static_cast<int>(std::clamp<int64_t>(all.x_length - first, 0, lists));
         list < lists; ++list)
      cutoffs_.Close(list);
  }

  const Cutoffs<T>& cutoffs() const { return cutoffs_; }

  // More candidates than this at once are worth seeds.
  int64_t many() const { return 2 * first_due_; }

  // These count the measured pairs that tied with a list's last neighbour, and those that were
  // farther though they had waited. The latter starts again from 0.
  int64_t ties() const { return ties_; }
  int64_t TakeMeasuredInVain() { return std::exchange(in_vain_, 0); }

  // Measures a few candidates at once. Their places count from `index`.
  void Seed(int list, int64_t index, std::span<const int64_t> places) {
    if (CloseIfKnown(list)) return;
    const int64_t count = std::min<int64_t>(places.size(), capacity_);
    for (int64_t i = 0; i < count; ++i) rows_[i] = index - base_ + places[i];
    Admit(list, count);
  }

  // The same for k = 1, and for the leader of each of the `count` lists from `first` on. Returns a
  // bit for each list that may have another candidate under its cutoff.
  HWY_INLINE uint64_t SeedEach(int first, int count, const TopTwo<K>& top, int64_t index) {
    const Tag<K> d;
    const auto leads =
        hn::And(hn::FirstN(d, count), TopTwo<K>::LowerBound(top.first) < cutoffs_.From(first));
    if (hn::AllFalse(d, leads)) return 0;
    const Vec<K> indices = TopTwo<K>::Place(top.first) + hn::Set(d, index - base_);
    HWY_ALIGN K chosen[kLanes<T>];
    int64_t lanes[kLanes<T> + kOverrunPadding];
    hn::Store(hn::Compress(indices, leads), d, chosen);
    std::copy_n(chosen, kLanes<T>, rows_);
    const int leaders = ListBits(BitsOf(d, leads), 0, lanes);
    kernels_.Measure(origin_.From(first_ + first, 0), {lanes, rows_, leaders}, measured_);
    const Vec<K> orders =
        hn::Expand(math::OrderOf(hn::Load(Tag<T>(), measured_), traits_.largest_first), leads);
    // A leader comes after all that its list has measured, and so loses a tie.
    const Vec<K> before = hn::LoadU(d, best_.orders + first);
    const auto wins = hn::And(leads, orders < hn::Min(before, hn::Set(d, NanOrder())));
    const Vec<K> best = hn::IfThenElse(wins, orders, before);
    hn::StoreU(best, d, best_.orders + first);
    hn::StoreU(hn::IfThenElse(wins, indices, hn::LoadU(d, best_.indices + first)), d,
               best_.indices + first);
    cutoffs_.TightenEach(first, hn::IfThenElse(wins, orders, hn::Set(d, kLastKey<T>)));
    return BitsOf(d, hn::And(leads, TopTwo<K>::LowerBound(top.second) < cutoffs_.From(first)));
  }

  // A list's offers must come in the order of their indices, and none may have been a seed.
  HWY_INLINE void Offer(int list, K key, int64_t index) {
    State& state = states_[list];
    keys_[list * capacity_ + state.waiting] = key;
    indices_[list * capacity_ + state.waiting] = static_cast<K>(index - base_);
    state.waiting += key < cutoffs_[list];
    if (state.waiting == state.due) MakeRoom(list, index - base_);
  }

  // Offers the listed places of a row of keys, whose first has the given index.
  HWY_INLINE void Offer(int list, const T* row, int64_t index, std::span<const int64_t> places) {
    State& state = states_[list];
    K* const keys = keys_ + list * capacity_;
    K* const indices = indices_ + list * capacity_;
    const int64_t first = index - base_;
    while (!places.empty() && cutoffs_[list] != 0) {
      const K cutoff = cutoffs_[list];
      int64_t count = state.waiting;
      const size_t fitting = std::min<size_t>(places.size(), state.due - count);
      for (const int64_t place : places.first(fitting)) {
        const K key = KeyOf(row[place]);
        keys[count] = key;
        indices[count] = static_cast<K>(first + place);
        count += key < cutoff;
      }
      state.waiting = count;
      if (count == state.due) MakeRoom(list, first + places[fitting - 1]);
      places = places.subspan(fitting);
    }
  }

  Nearest<T> Conclude(int lists) {
    if (k_ == 1) MeasureFewRivals(lists);
    for (int list = 0; list < lists; ++list) {
      if (states_[list].waiting == 0) continue;
      DropRuledOut(list);
      if (states_[list].waiting > most_unpruned_) MeasureLikeliest(list);
      MeasureWaiting(list);
    }
    InParts(lists * k_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i += kLanes<T>) {
        hn::Store(DistanceOf<T>(hn::Load(Tag<K>(), best_.orders + i), traits_.largest_first),
                  Tag<T>(), nearest_.distances + i);
      }
      std::transform(best_.indices + begin, best_.indices + end, nearest_.indices + begin,
                     [base = base_](K index) { return base + index; });
    });
    for (int list = 0; list < lists; ++list) {
      if (LastOf(list) == kLastKey<T>) Complete(list);
    }
    return nearest_;
  }

 private:
  struct State {
    int64_t waiting;
    int64_t due;  // Once so many wait, some are measured.
  };

  static Hits<K> TakeHits(int64_t count, Arena& arena) {
    return {arena.Take<K>(count + kLanes<T>), arena.Take<K>(count + kLanes<T>)};
  }

  static K NanOrder() { return OrderOf(std::numeric_limits<T>::quiet_NaN(), false); }

  bool IsPadding(int list) const { return first_ + list >= candidates_.x_length; }

  HWY_INLINE std::optional<T> KnownDistanceOf(int list) const {
    return KnownDistance<T>(
        traits_, KindOfRow(origin_.x.From(first_ + list), origin_.depth, origin_.scratch));
  }

  // Such a query shows itself by its many equal keys, so others seldom pay for this look.
  bool CloseIfKnown(int list) {
    if (!KnownDistanceOf(list)) return false;
    cutoffs_.Close(list);
    states_[list].waiting = 0;
    std::fill_n(best_.orders + list * k_, k_, kLastKey<T>);
    return true;
  }

  // The order of a list's k-th neighbour so far, or the last key.
  K LastOf(int list) const { return best_.orders[list * k_ + k_ - 1]; }

  // All later offers come after the index `latest`.
  HWY_NOINLINE void MakeRoom(int list, int64_t latest) {
    if (CloseIfKnown(list)) return;
    State& state = states_[list];
    const K before = LastOf(list);
    DropRuledOut(list);
    MeasureLikeliest(list);
    // Keys that rule out few of those that wait, while the list stands still, are likely to be
    // ties.
    const bool crowded =
        2 * state.waiting > capacity_ || (LastOf(list) == before && 2 * state.waiting > state.due);
    if (crowded) {
      const int64_t ties = MeasureWaiting(list);
      if (LastOf(list) != kLastKey<T> &&
          static_cast<int64_t>(best_.indices[list * k_ + k_ - 1]) <= latest)
        cutoffs_.ExcludeTies(list, LastOf(list), grid_.SpacingAfter(ties));
    }
    state.due = std::min(2 * state.waiting + first_due_, capacity_);
  }

  // Measures about k of those that wait, which have the smallest keys.
  void MeasureLikeliest(int list) {
    const K bound = BoundOfSmallest<T>(keys_ + list * capacity_, states_[list].waiting, k_);
    const Tag<K> d;
    // Equal keys are taken in their order, and only a few of them.
    int64_t count = 0;
    K* const chosen = scratch_.indices;
    Keep(list, [&](Vec<K> keys, Vec<K> indices, auto real) {
      const auto likely =
          hn::And(real, count < k_ + k_ / 8 + 1 ? keys <= hn::Set(d, bound) : hn::MaskFalse(d));
      count += hn::CompressStore(indices, likely, d, chosen + count);
      return hn::AndNot(likely, real);
    });
    std::copy_n(chosen, count, rows_);
    in_vain_ += Admit(list, count).second;
    DropRuledOut(list);
  }

  // Returns the number of ties among them.
  int64_t MeasureWaiting(int list) {
    const int64_t count = std::exchange(states_[list].waiting, 0);
    std::copy_n(indices_ + list * capacity_, count, rows_);
    const auto [ties, farther] = Admit(list, count);
    in_vain_ += farther;
    return ties;
  }

  // Lists of one neighbour mostly have a rival or two at the most, which are measured together.
  void MeasureFewRivals(int lists) {
    int64_t owners[kMostBundle];
    int count = 0;
    const auto measure = [&] {
      kernels_.Measure(origin_.From(first_, 0), {owners, rows_, count}, measured_);
      for (int n = 0; n < count; ++n) {
        K& order = best_.orders[owners[n]];
        K& index = best_.indices[owners[n]];
        const std::pair rival(OrderOf(measured_[n], traits_.largest_first),
                              static_cast<K>(rows_[n]));
        if (rival.first < NanOrder() && (order == kLastKey<T> || rival < std::pair(order, index)))
          std::tie(order, index) = rival;
      }
      count = 0;
    };
    for (int list = 0; list < lists; ++list) {
      if (states_[list].waiting == 0 || states_[list].waiting > kSpareCandidates) continue;
      for (int64_t n = 0, end = std::exchange(states_[list].waiting, 0); n < end; ++n) {
        owners[count] = list;
        rows_[count] = indices_[list * capacity_ + n];
        count += keys_[list * capacity_ + n] < cutoffs_[list];
      }
      if (count > kMostBundle - kSpareCandidates) measure();
    }
    measure();
  }

  void DropRuledOut(int list) {
    const Vec<K> cutoff = hn::Set(Tag<K>(), cutoffs_[list]);
    Keep(list,
         [&](Vec<K> keys, Vec<K> /*indices*/, auto real) { return hn::And(real, keys < cutoff); });
  }

  // Only the lanes that choose(keys, indices, real lanes) returns go on waiting.
  template <class Choose>
  HWY_INLINE void Keep(int list, const Choose& choose) {
    const Tag<K> d;
    K* const keys = keys_ + list * capacity_;
    K* const indices = indices_ + list * capacity_;
    int64_t kept = 0;
    for (int64_t i = 0, count = states_[list].waiting; i < count; i += kLanes<K>) {
      const Vec<K> key = hn::Load(d, keys + i), index = hn::Load(d, indices + i);
      const auto keeps = choose(key, index, hn::FirstN(d, std::min<int64_t>(count - i, kLanes<K>)));
      hn::StoreU(hn::Compress(key, keeps), d, keys + kept);
      hn::StoreU(hn::Compress(index, keeps), d, indices + kept);
      kept += hn::CountTrue(d, keeps);
    }
    states_[list].waiting = kept;
  }

  // Measures the first of `rows_`, and merges them into a list's best. Returns how many of them
  // then tie with its last, and how many are farther. A NaN never gets in, and counts as a tie.
  std::pair<int64_t, int64_t> Admit(int list, int64_t count) {
    if (count == 0) return {};
    const Tag<K> d;
    kernels_.Measure(origin_.From(first_ + list, 0), {nullptr, rows_, count}, measured_);
    const Hits<K> best = best_.From(list * k_);
    const auto orders_at = [&](int64_t i) {
      return math::OrderOf(hn::Load(Tag<T>(), measured_ + i), traits_.largest_first);
    };
    const auto first_lanes = [&](int64_t lanes) {
      return hn::FirstN(d, std::min<int64_t>(lanes, kLanes<K>));
    };
    int64_t size = 0;
    const auto append = [&](Vec<K> orders, Vec<K> indices, auto chosen) {
      hn::StoreU(hn::Compress(orders, chosen), d, merged_.orders + size);
      hn::StoreU(hn::Compress(indices, chosen), d, merged_.indices + size);
      size += hn::CountTrue(d, chosen);
    };
    const Vec<K> last = hn::Set(d, std::min<K>(LastOf(list), NanOrder() - 1));
    std::copy_n(rows_, count, scratch_.indices);
    for (int64_t i = 0; i < count; i += kLanes<K>)
      append(orders_at(i), hn::Load(d, scratch_.indices + i),
             hn::And(first_lanes(count - i), orders_at(i) <= last));
    if (size > 0) {
      for (int64_t i = 0; i < k_; i += kLanes<K>) {
        const Vec<K> orders = hn::LoadU(d, best.orders + i);
        append(orders, hn::LoadU(d, best.indices + i),
               hn::And(first_lanes(k_ - i), orders <= last));
      }
      SortHits(merged_, size, std::min(size, k_), scratch_);
      merged_.CopyTo(best, std::min(size, k_));
      if (size >= k_) cutoffs_.Tighten(list, merged_.orders[k_ - 1]);
    }
    int64_t ties = 0, farther = 0;
    if (count > kSpareCandidates) {
      const Vec<K> kth = hn::Set(d, LastOf(list));
      for (int64_t i = 0; i < count; i += kLanes<K>) {
        const auto tie = hn::Or(orders_at(i) == kth, orders_at(i) == hn::Set(d, NanOrder()));
        ties += hn::CountTrue(d, hn::And(first_lanes(count - i), tie));
        farther +=
            hn::CountTrue(d, hn::AndNot(tie, hn::And(first_lanes(count - i), orders_at(i) > kth)));
      }
    }
    ties_ += ties;
    return {ties, farther};
  }

  // A list is short if its answer is known, or if it already holds every distance that is not NaN.
  HWY_NOINLINE void Complete(int list) {
    const K* const orders = best_.orders + list * k_;
    const int64_t listed = std::find(orders, orders + k_, kLastKey<T>) - orders;
    int64_t count = listed;
    const auto put = [&](T distance, int64_t index) {
      nearest_.distances[list * k_ + count] = distance;
      nearest_.indices[list * k_ + count] = index;
      return ++count < k_;
    };
    if (!IsPadding(list)) {
      const std::optional<T> known = KnownDistanceOf(list);
      if (known) Count(Way::kKnown, candidates_.y_length);
      K* const taken = scratch_.indices;
      std::copy_n(best_.indices + list * k_, listed, taken);
      std::sort(taken, taken + listed);
      ForEachKnownNeighbour(
          kernels_, traits_, origin_, candidates_, first_ + list,
          known.value_or(std::numeric_limits<T>::quiet_NaN()), [&](T distance, int64_t j) {
            return std::binary_search(taken, taken + listed, j) || put(distance, base_ + j);
          });
    }
    while (count < k_) put(math::Farthest<T>(traits_.largest_first), -1);
  }

  const MetricKernels<T>& kernels_;
  const Traits& traits_;
  Grid<T>& grid_;
  int64_t k_;
  int64_t first_due_;
  int64_t capacity_;
  int64_t most_unpruned_;

  Candidates candidates_;
  RowPair<T> origin_{};
  int64_t first_ = 0, base_ = 0;
  int64_t ties_ = 0, in_vain_ = 0;

  // These are for each list. Indices count from `base_`.
  Cutoffs<T> cutoffs_;
  State* states_;
  K* keys_;
  K* indices_;
  Hits<K> best_;  // They are sorted, and then padded with the last key.

  // These are for the list that is being measured.
  int64_t* rows_;
  T* measured_;
  Hits<K> merged_, scratch_;

  Nearest<T> nearest_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

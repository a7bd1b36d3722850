// What the two ways through a tree share. Both find candidates for a Collector, which has
//
//   Bounds() or Bound()   gives the farthest distance that each query could still take
//   Take(...)             is offered measured points, and says whether a bound may have changed
//   full()                says whether the walk may stop
#pragma once

#include "cpu/pairs/repairer.h"
#include "cpu/search/candidates.h"
#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Walker {
 public:
  using Row = Tree<T>::Row;

  // No list has more than job.k neighbours.
  Walker(const NeighbourJob& job, const MetricKernels<T>& kernels, Arena& arena)
      : job_(job),
        kernels_(kernels),
        packet_{arena.Take<T>(job.pairs.depth * kLanes<T>), kLanes<T>,
                static_cast<int>(job.pairs.depth)},
        distances_(arena.Take<T>(kMostSums + kLanes<T>)),
        doubts_(arena.Take<int64_t>(kMostSums + kOverrunPadding)),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(job.pairs.depth))) {}

  void SetTrees(const Tree<T>& queries, const Tree<T>& points, const Candidates& candidates) {
    queries_ = queries;
    tree_ = points;
    candidates_ = candidates;
    trust_zero_.reset();
  }

  Row RowOfQuery(int64_t position) const { return queries_.RowAt(position); }
  RowPair<T> origin() const {
    return {candidates_.x, candidates_.y, tree_.depth(), nullptr, scratch_};
  }

  // Calls take(j) with each point whose distance from a finite query is NaN, while that returns
  // true.
  template <class Take>
  void ForEachNanPoint(int64_t query, const Take& take) const {
    for (int64_t position = tree_.root().first_nan; position < tree_.root().count; ++position) {
      const Row row = tree_.RowAt(position);
      if (candidates_.Admit(query, row) && !take(row)) return;
    }
  }

 protected:
  static constexpr int kMostSums = std::max(kMostLeaf * kLanes<T>, kMostMetWhole);

  // Takes the finite queries at some positions of their own tree. Spare lanes repeat the first.
  void LoadPacket(int64_t first, int count) {
    const Tag<T> d;
    for (int k = 0; k < packet_.depth; ++k) {
      const T* const column = queries_.columns()[k] + first;
      hn::Store(hn::IfThenElse(hn::FirstN(d, count), hn::LoadU(d, column), hn::Set(d, *column)), d,
                const_cast<T*>(packet_[k]));
    }
  }

  // The points with an infinity are all infinitely far, so they can be met as if they coincided.
  Subtree InfinitePoints() const {
    return {tree_.root().finite.end, tree_.root().first_nan, kCoincidentLink};
  }

  // Turns the sums in `distances_` into distances. pair_at(place) gives a lane and a position.
  template <class PairAt>
  HWY_INLINE void Finish(int count, const PairAt& pair_at) {
    const int doubts =
        kernels_.Finish(distances_, count, trust_zero_.value_or(false), distances_, doubts_);
    if (HWY_LIKELY(doubts == 0)) return;
    if (!trust_zero_)
      trust_zero_ =
          NoTermVanishes(std::min(queries_.root().smallest, tree_.root().smallest), job_.pairs.p);
    const RowPair<T> first = {packet_.AsRows(), tree_.columns().AsRows(), tree_.depth(), nullptr,
                              scratch_};
    for (const int64_t place : std::span(doubts_, doubts)) {
      if (*trust_zero_ && distances_[place] == 0) continue;
      const auto [lane, position] = pair_at(place);
      kernels_.Measure(first.From(lane, position), FirstRows(1), distances_ + place);
      Count(Way::kRepaired, 1);
    }
  }

  // Equal points come in the order of their rows, so only the first k, and one for a query's own
  // point, can be neighbours. Calls offer(row) with those, while that returns true.
  template <class Offer>
  void ForEachCoincident(const Subtree& leaf, const Offer& offer) const {
    for (int64_t position = leaf.begin, offered = 0; position < leaf.end && offered <= job_.k;
         ++position) {
      if ((position - leaf.begin) % kPairsPerReport == kPairsPerReport - 1)
        Worked(kPairsPerReport * kWorkPerChosenPair);
      const Row row = tree_.RowAt(position);
      if (candidates_.IsMasked(row)) continue;
      ++offered;
      if (!offer(row)) return;
    }
  }

  // Reports the points that a walk has met since `reported`, once there are enough of them or it
  // ends.
  static void Report(int64_t met, int64_t& reported, int queries, bool ends) {
    if (!ends && met - reported < kPairsPerReport) return;
    Count(Way::kTree, (met - reported) * queries);
    Worked((met - std::exchange(reported, met)) * kWorkPerChosenPair);
  }

  const NeighbourJob& job_;
  const MetricKernels<T>& kernels_;
  Columns<T> packet_;
  T* distances_;
  Tree<T> queries_, tree_;
  Candidates candidates_;

 private:
  int64_t* doubts_;
  T* scratch_;
  std::optional<bool> trust_zero_;  // It is worked out at the first doubt.
};

}  // namespace calipers::cpu::CALIPERS_ISA

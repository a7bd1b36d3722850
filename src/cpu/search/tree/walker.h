// Walks a tree with a packet of queries, one in each lane. They lie close together, so they want
// much the same leaves, and every box and point is loaded once for all of them.
//
// What they find goes to a Collector, which has
//
//   Bounds()                         for each lane, the farthest distance that it could still take
//   Take(count, hit_at)              is offered the PacketHits hit_at(0) on, and says whether it took any
//   full()                           whether the walk may stop
#pragma once

#include "cpu/pairs/repairer.h"
#include "cpu/search/candidates.h"
#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Walker {
 public:
  using Row = typename Tree<T>::Row;
  using Lanes = hn::Mask<Tag<T>>;

  // No list has more than `most` neighbours.
  Walker(const Pairs& pairs, int64_t most, const MetricKernels<T>& kernels, Arena& arena)
      : p_(pairs.p),
        most_(most),
        kernels_(kernels),
        columns_(arena.Take<T>(pairs.depth * kLanes<T>)),
        distances_(arena.Take<T>((kMostLeaf + 1) * kLanes<T>)),
        doubts_(arena.Take<int64_t>(kMostLeaf * kLanes<T> + kOverrunPadding)),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs.depth))),
        stack_(arena.Take<Visit>(2 * kMostLevels + 2)) {}

  void SetTrees(const Tree<T>& queries, const Tree<T>& points, const Candidates& candidates) {
    queries_ = queries;
    tree_ = points;
    candidates_ = candidates;
    trust_zero_ = NoTermVanishes(std::min(queries.root().smallest, points.root().smallest), p_);
  }

  RowPair<T> origin() const {
    return {candidates_.x, candidates_.y, tree_.depth(), nullptr, scratch_};
  }

  // Takes the finite queries at some positions of their own tree. Spare lanes repeat the first.
  void LoadPacket(int64_t first, int count) {
    const Tag<T> d;
    for (int k = 0; k < tree_.depth(); ++k) {
      const T* const column = queries_.columns()[k] + first;
      hn::Store(hn::IfThenElse(hn::FirstN(d, count), hn::LoadU(d, column), hn::Set(d, *column)), d,
                columns_ + k * kLanes<T>);
    }
    const Tag<Row> rows;
    hn::StoreU(candidates_.excludes_self
                   ? queries_.RowsFrom(first) + hn::Set(rows, candidates_.self_offset)
                   : hn::Set(rows, -1),
               rows, own_points_);
  }

  template <class Collector>
  void Walk(Lanes lanes, Collector& collector) {
    const Tag<T> d;
    const auto only = [&](Lanes chosen, Vec<T> bounds) {
      return hn::IfThenElse(chosen, bounds, hn::NaN(d));
    };
    const auto& root = tree_.root();
    Visit* top = stack_;
    // Every point with an infinity is infinitely far.
    if (root.first_nan > root.finite.end)
      *top++ = {only(lanes, hn::Inf(d)), {root.finite.end, root.first_nan, kCoincidentLink}};
    *top++ = {only(lanes, hn::Zero(d)), root.finite};
    Vec<T> cutoffs = CutoffsOf(collector);
    int64_t met = 0;
    while (top > stack_ && !collector.full()) {
      --top;
      Subtree subtree = top->subtree;
      Lanes active = top->bounds <= cutoffs;
      while (!hn::AllFalse(d, active) && !subtree.is_leaf()) {
        HWY_ALIGN T sums[2 * kLanes<T>];
        kernels_.SumToBoxes(packet(), tree_.BoxesAt(subtree.link), sums);
        const Vec<T> left = hn::Load(d, sums), right = hn::Load(d, sums + kLanes<T>);
        const auto descend = [&](int side, Vec<T> near, Vec<T> far) __attribute__((always_inline)) {
          const Lanes wants_far = hn::And(active, far <= cutoffs);
          active = hn::And(active, near <= cutoffs);
          // Until a query has seen its own side, its cutoff would drag the others through this one.
          const Lanes later = hn::And(active, far < near);
          if (subtree.count() > kMostJointPoints && !hn::AllFalse(d, later)) {
            *top++ = {only(later, near), tree_.ChildOf(subtree, side)};
            active = hn::AndNot(later, active);
          }
          *top = {only(wants_far, far), tree_.ChildOf(subtree, 1 - side)};
          top += !hn::AllFalse(d, wants_far);
          subtree = tree_.ChildOf(subtree, side);
        };
        // Successive packets take much the same path, so a branch lets the next node start early.
        if (2 * hn::CountTrue(d, hn::And(active, right < left)) > hn::CountTrue(d, active)) {
          descend(1, right, left);
        } else {
          descend(0, left, right);
        }
      }
      if (hn::AllFalse(d, active)) continue;
      hn::Store(only(active, cutoffs), d, cutoffs_);
      if (MeetLeaf(subtree, active, collector)) cutoffs = CutoffsOf(collector);
      if ((met += kMostLeaf) % kPairsPerReport == 0) Worked(kPairsPerReport * kWorkPerChosenPair);
    }
    Count(Way::kTree, met * hn::CountTrue(d, lanes));
    Worked(met % kPairsPerReport * kWorkPerChosenPair);
  }

  // Calls take(j) with each point that is at a distance of NaN from a finite query, while that
  // returns true.
  template <class Take>
  void ForEachNanPoint(int64_t query, const Take& take) const {
    for (int64_t position = tree_.root().first_nan; position < tree_.root().count; ++position) {
      const Row row = tree_.RowAt(position);
      if (candidates_.Admit(query, row) && !take(row)) return;
    }
  }

 private:
  struct Visit {
    Vec<T> bounds;  // No sum in the subtree is smaller. It is NaN in the lanes that are not to
                    // visit it.
    Subtree subtree;
  };

  Columns<T> packet() const { return {columns_, kLanes<T>, tree_.depth()}; }

  template <class Collector>
  HWY_INLINE Vec<T> CutoffsOf(const Collector& collector) {
    hn::Store(collector.Bounds(), Tag<T>(), cutoffs_);
    kernels_.SumsBeyond(cutoffs_, cutoffs_);
    return hn::Load(Tag<T>(), cutoffs_);
  }

  // Returns whether the collector may have taken a point.
  template <class Collector>
  HWY_INLINE bool MeetLeaf(const Subtree& leaf, Lanes active, Collector& collector) {
    const Tag<T> d;
    const Tag<Row> rows;
    const bool coincident = leaf.link == kCoincidentLink;
    const Columns<T> points = tree_.columns().From(leaf.begin);
    int listed[kMostLeaf + 4];
    int hits = kernels_.ScreenPacket(packet(), points, coincident ? 1 : leaf.count(),
                                           cutoffs_, listed, distances_);
    if (candidates_.mask && !coincident) hits = DropMasked(leaf, listed, hits);
    if (hits == 0) return false;
    const int doubts =
        kernels_.Finish(distances_, hits * kLanes<T>, trust_zero_, distances_, doubts_);
    if (HWY_UNLIKELY(doubts > 0)) Repair(points, listed, doubts);

    const Vec<Row> own_points = hn::LoadU(rows, own_points_);
    const auto hit_of = [&, distances = distances_](int hit, Row row) __attribute__((always_inline)) {
      const Lanes others = hn::And(active, hn::RebindMask(d, own_points != hn::Set(rows, row)));
      return PacketHit<T>{hn::Load(d, distances + hit * kLanes<T>), row, others};
    };
    if (!coincident) {
      const Tree<T> tree = tree_;
      return collector.Take(hits, [&](int hit) { return hit_of(hit, tree.RowAt(leaf.begin + listed[hit])); });
    }
    // Equal points come in the order of their rows, so a lane that refuses one refuses all later
    // ones. Only a query's own point is refused for another reason, and a lane has just one of
    // those.
    int64_t offered = 0;
    for (int64_t position = leaf.begin, refusals = 0;
         position < leaf.end && offered <= most_ && refusals < 2; ++position) {
      if ((position - leaf.begin) % kPairsPerReport == kPairsPerReport - 1)
        Worked(kPairsPerReport * kWorkPerChosenPair);
      const Row row = tree_.RowAt(position);
      if (candidates_.IsMasked(row)) continue;
      ++offered;
      refusals = collector.Take(1, [&](int /*hit*/) { return hit_of(0, row); }) && !collector.full() ? 0 : refusals + 1;
    }
    return true;
  }

  int DropMasked(const Subtree& leaf, int* listed, int hits) const {
    const Tag<T> d;
    int kept = 0;
    for (int hit = 0; hit < hits; ++hit) {
      listed[kept] = listed[hit];
      hn::Store(hn::Load(d, distances_ + hit * kLanes<T>), d, distances_ + kept * kLanes<T>);
      kept += !candidates_.IsMasked(tree_.RowAt(leaf.begin + listed[hit]));
    }
    return kept;
  }

  HWY_NOINLINE void Repair(const Columns<T>& points, const int* listed, int doubts) const {
    const RowPair<T> first = {packet().AsRows(), points.AsRows(), tree_.depth(), nullptr, scratch_};
    for (const int64_t place : std::span(doubts_, doubts)) {
      kernels_.Measure(first.From(place % kLanes<T>, listed[place / kLanes<T>]), FirstRows(1),
                       distances_ + place);
    }
    Count(Way::kRepaired, doubts);
  }

  double p_;
  int64_t most_;
  const MetricKernels<T>& kernels_;
  T* columns_;
  T* distances_;
  int64_t* doubts_;
  T* scratch_;
  Visit* stack_;

  Tree<T> queries_, tree_;
  Candidates candidates_;
  bool trust_zero_ = false;
  Row own_points_[kLanes<T>];
  HWY_ALIGN T cutoffs_[kLanes<T>];
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Walks a tree with a packet of queries, one in each lane. They lie close together, so they want
// much the same leaves, and every box and point is loaded once for all of them.
#pragma once

#include "cpu/search/tree/walker.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PacketWalker : public Walker<T> {
  using Base = Walker<T>;
  using Base::candidates_, Base::distances_, Base::kernels_, Base::packet_, Base::tree_;
  using Lanes = hn::Mask<Tag<T>>;
  using Row = Base::Row;

 public:
  static constexpr int kQueries = kLanes<T>;

  PacketWalker(const NeighbourJob& job, const MetricKernels<T>& kernels, Arena& arena)
      : Base(job, kernels, arena), stack_(arena.Take<Visit>(kMostLevels + 3)) {}

  // Searches for some lanes of the packet that starts at a position of the queries' tree. The
  // collector takes (count, hit_at), where hit_at(n) gives a PacketHit.
  template <class Collector>
  void Walk(int64_t first, Range lanes, Collector& collector) {
    const Tag<T> d;
    const Tag<Row> rows;
    this->LoadPacket(first, static_cast<int>(lanes.end));
    const Vec<Row> own_points =
        candidates_.excludes_self
            ? this->queries_.RowsFrom(first) + hn::Set(rows, candidates_.self_offset)
            : hn::Set(rows, -1);
    const Lanes walking = hn::AndNot(hn::FirstN(d, lanes.begin), hn::FirstN(d, lanes.end));
    Visit* top = stack_;
    if (this->InfinitePoints().count() > 0)
      *top++ = {Only(walking, hn::Inf(d)), this->InfinitePoints()};
    *top++ = {Only(walking, hn::Zero(d)), tree_.root().finite};
    Vec<T> cutoffs = CutoffsOf(collector);
    const auto queries = static_cast<int>(lanes.end - lanes.begin);
    int64_t met = 0, reported = 0;
    while (top > stack_ && !collector.full()) {
      --top;
      Subtree subtree = top->subtree;
      Lanes active = top->bounds <= cutoffs;
      while (!hn::AllFalse(d, active) && !subtree.is_leaf()) {
        HWY_ALIGN T sums[2 * kLanes<T>];
        kernels_.SumToBoxes(packet_, tree_.BoxesAt(subtree.link), sums);
        const Vec<T> left = hn::Load(d, sums), right = hn::Load(d, sums + kLanes<T>);
        const auto descend = [&](int side, Vec<T> near, Vec<T> far) __attribute__((always_inline)) {
          const Lanes wants_far = hn::And(active, far <= cutoffs);
          *top = {Only(wants_far, far), tree_.ChildOf(subtree, 1 - side)};
          top += !hn::AllFalse(d, wants_far);
          active = hn::And(active, near <= cutoffs);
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
      hn::Store(Only(active, cutoffs), d, cutoffs_);
      if (MeetLeaf(subtree, active, own_points, collector)) cutoffs = CutoffsOf(collector);
      this->Report(met += std::min<int64_t>(subtree.count(), kMostLeaf), reported, queries, false);
    }
    this->Report(met, reported, queries, true);
    Count(Way::kPackets, met * queries);
  }

 private:
  struct Visit {
    Vec<T> bounds;  // No sum in the subtree is smaller. It is NaN in the lanes that are not to
                    // visit it.
    Subtree subtree;
  };

  static HWY_INLINE Vec<T> Only(Lanes chosen, Vec<T> values) {
    return hn::IfThenElse(chosen, values, hn::NaN(Tag<T>()));
  }

  template <class Collector>
  HWY_INLINE Vec<T> CutoffsOf(const Collector& collector) {
    hn::Store(collector.Bounds(), Tag<T>(), cutoffs_);
    kernels_.SumsBeyond(cutoffs_, cutoffs_);
    return hn::Load(Tag<T>(), cutoffs_);
  }

  template <class Collector>
  HWY_INLINE bool MeetLeaf(const Subtree& leaf, Lanes active, Vec<Row> own_points,
                           Collector& collector) {
    const Tag<T> d;
    const Tree<T> tree = tree_;
    const bool coincident = leaf.link == kCoincidentLink;
    int listed[kMostLeaf + 4];
    int hits = kernels_.ScreenPacket(packet_, tree.columns().From(leaf.begin),
                                     coincident ? 1 : leaf.count(), cutoffs_, listed, distances_);
    if (candidates_.mask && !coincident) hits = DropMasked(leaf, listed, hits);
    if (hits == 0) return false;
    this->Finish(hits * kLanes<T>, [&](int64_t place) {
      return std::pair(place % kLanes<T>, leaf.begin + listed[place / kLanes<T>]);
    });

    const auto hit_of = [&, distances = distances_](int hit,
                                                    Row row) __attribute__((always_inline)) {
      const Lanes others =
          hn::And(active, hn::RebindMask(d, own_points != hn::Set(Tag<Row>(), row)));
      return PacketHit<T>{hn::Load(d, distances + hit * kLanes<T>), row, others};
    };
    if (!coincident)
      return collector.Take(
          hits, [&](int hit) { return hit_of(hit, tree.RowAt(leaf.begin + listed[hit])); });
    // A lane that refuses one of them refuses all later ones, unless that was its own point.
    int refusals = 0;
    this->ForEachCoincident(leaf, [&](Row row) {
      refusals = collector.Take(1, [&](int /*hit*/) { return hit_of(0, row); }) ? 0 : refusals + 1;
      return refusals < 2 && !collector.full();
    });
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

  Visit* stack_;
  HWY_ALIGN T cutoffs_[kLanes<T>];
};

}  // namespace calipers::cpu::CALIPERS_ISA

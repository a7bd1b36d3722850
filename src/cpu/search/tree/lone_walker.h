// Walks a tree with one query, and a leaf's points in the lanes. This is for queries that lie too
// far apart to share their leaves, and for long lists.
#pragma once

#include "cpu/search/tree/walker.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class LoneWalker : public Walker<T> {
  using Base = Walker<T>;
  using Base::candidates_, Base::distances_, Base::kernels_, Base::packet_, Base::tree_;
  using Row = Base::Row;

 public:
  static constexpr int kQueries = 1;

  LoneWalker(const NeighbourJob& job, const MetricKernels<T>& kernels, Arena& arena)
      : Base(job, kernels, arena),
        most_met_whole_(MostMetWhole<T>(job.pairs.depth, job.k)),
        most_started_(static_cast<int>(std::min<int64_t>(job.pairs.x.rows, kDescentsTogether))),
        stacks_(arena.Take<Visit>(most_started_ * kStackSize)) {}

  void SetTrees(const Tree<T>& queries, const Tree<T>& points, const Candidates& candidates) {
    Base::SetTrees(queries, points, candidates);
    started_ = {};
  }

  // Searches for the query at a position of its tree. The collector takes (count, distances, rows).
  template <class Collector>
  void Walk(int64_t position, Range /*lanes*/, Collector& collector) {
    if (position < started_.begin || position >= started_.end) StartWalks(position);
    started_.begin = position + 1;
    const int64_t slot = started_.end - position - 1;
    this->LoadPacket(position, 1);
    own_point_ = static_cast<Row>(candidates_.OwnPointOf(this->RowOfQuery(position)));
    const Tree<T> tree = tree_;
    const Columns<T> query = packet_;
    Visit* const bottom = stacks_ + slot * kStackSize;
    Visit* top = tops_[slot];
    Narrow(collector.Bound());
    int64_t met = 0, reported = 0;
    while (top > bottom && !collector.full()) {
      const auto [next, parent, gap] = *--top;
      if (gap > reach_ || (parent != kLeafLink && IsBeyond(parent, next.begin == parent))) continue;
      Subtree subtree = next;
      while (!IsMetWhole(subtree)) Descend(tree, query, subtree, top);
      if (MeetLeaf(subtree, collector)) Narrow(collector.Bound());
      this->Report(met += std::min<int64_t>(subtree.count(), kMostMetWhole), reported, 1, false);
    }
    this->Report(met, reported, 1, true);
  }

 private:
  struct Visit {
    Subtree subtree;
    uint32_t parent;  // This is the link of the node that has its box, if there is one.
    T gap;            // All of its points lie at least this far from the query along one column.
  };

  static constexpr int kStackSize = kMostLevels + 3;

  // A subtree is a range, so a small one can be met as if it were a leaf.
  HWY_INLINE bool IsMetWhole(const Subtree& subtree) const {
    return subtree.count() <= most_met_whole_ || subtree.is_leaf();
  }

  // Goes to the nearer child and leaves the other for later. That needs only the split column.
  static HWY_INLINE void Descend(const Tree<T>& tree, const Columns<T>& query, Subtree& subtree,
                                 Visit*& top) {
    const int axis = tree.AxisAt(subtree.link);
    const T* const left_high = tree.BoxesAt(subtree.link) + query.depth + axis;
    const T from_left = *query[axis] - *left_high,
            from_right = left_high[query.depth] - *query[axis];
    const int side = from_left > from_right;
    *top++ = {tree.ChildOf(subtree, 1 - side), subtree.link, std::max(from_left, from_right)};
    subtree = tree.ChildOf(subtree, side);
  }

  // Takes a few queries down to their first leaves. Each step waits for the load of the last, so
  // the queries take turns, and their waits overlap. The last of them has the first stack.
  HWY_NOINLINE void StartWalks(int64_t first) {
    const Tree<T> tree = tree_;
    const Columns<T> queries = this->queries_.columns();
    const int64_t end = std::min<int64_t>(first + most_started_, this->queries_.root().finite.end);
    const int64_t count = end - first;
    started_ = {first, end};
    Subtree reached[kDescentsTogether];
    for (int slot = 0; slot < count; ++slot) {
      Visit*& top = tops_[slot] = stacks_ + slot * kStackSize;
      if (this->InfinitePoints().count() > 0)
        *top++ = {this->InfinitePoints(), kLeafLink, std::numeric_limits<T>::infinity()};
      reached[slot] = tree.root().finite;
    }
    for (uint64_t going = IsMetWhole(tree.root().finite) ? 0 : (1U << count) - 1; going != 0;) {
      ForEachBit(going, [&](int slot) __attribute__((always_inline)) {
        Descend(tree, queries.From(end - slot - 1), reached[slot], tops_[slot]);
        going &= ~(uint64_t{IsMetWhole(reached[slot])} << slot);
      });
    }
    for (int slot = 0; slot < count; ++slot) {
      *tops_[slot]++ = {reached[slot], kLeafLink, 0};
      tree.Prefetch(reached[slot]);
    }
  }

  // No coordinate differs by more than the norm, so a point beyond the reach is beyond the bound.
  HWY_INLINE void Narrow(T bound) {
    const T padded = bound * T{1.001} + 2 * std::numeric_limits<T>::min();
    reach_ = this->job_.pairs.traits.norm_degree == 2 ? std::sqrt(padded) : padded;
    hn::Store(hn::Set(Tag<T>(), bound), Tag<T>(), cutoffs_);
    kernels_.SumsBeyond(cutoffs_, cutoffs_);
  }

  HWY_INLINE bool IsBeyond(uint32_t parent, int side) const {
    HWY_ALIGN T sums[2 * kLanes<T>];
    kernels_.SumToBoxes(packet_, tree_.BoxesAt(parent), sums);
    return sums[side * kLanes<T>] > cutoffs_[0];
  }

  template <class Collector>
  HWY_INLINE bool MeetLeaf(const Subtree& leaf, Collector& collector) {
    const Tag<T> d;
    const Tag<Row> integers;
    const bool coincident = leaf.link == kCoincidentLink;
    const int count = coincident ? 1 : static_cast<int>(leaf.count());
    kernels_.SumPackets(tree_.columns().From(leaf.begin), count, packet_, cutoffs_[0], distances_);
    if (coincident) {
      if (distances_[0] > cutoffs_[0]) return false;
      this->Finish(1, [&](int64_t /*place*/) { return std::pair(0, leaf.begin); });
      this->ForEachCoincident(leaf, [&](Row row) {
        if (row != own_point_) collector.Take(1, distances_, &(rows_[0] = row));
        return !collector.full();
      });
      return true;
    }
    int hits = 0;
    for (int j = 0; j < count; j += kLanes<T>) {
      const Vec<T> sums = hn::Load(d, distances_ + j);
      // Among few points a hit is too likely for this branch to be predicted.
      if (count > kMostLeaf && hn::AllFalse(d, sums <= hn::Load(d, cutoffs_))) continue;
      const Vec<Row> rows = tree_.RowsFrom(leaf.begin + j);
      auto hit =
          hn::And(hn::RebindMask(integers, sums <= hn::Load(d, cutoffs_)),
                  hn::And(hn::FirstN(integers, count - j), rows != hn::Set(integers, own_point_)));
      if (candidates_.mask) {
        ForEachTrue(integers, hit, [&](int lane) {
          if (candidates_.IsMasked(tree_.RowAt(leaf.begin + j + lane)))
            hit = hn::And(hit, hn::Iota(integers, 0) != hn::Set(integers, lane));
        });
      }
      hn::StoreU(hn::Compress(sums, hn::RebindMask(d, hit)), d, distances_ + hits);
      hn::StoreU(hn::Compress(rows, hit), integers, rows_ + hits);
      hits += static_cast<int>(hn::CountTrue(integers, hit));
    }
    if (hits == 0) return false;
    this->Finish(hits, [&](int64_t place) {
      uint32_t position = leaf.begin;
      while (tree_.RowAt(position) != rows_[place]) ++position;
      return std::pair(0, position);
    });
    return collector.Take(hits, distances_, rows_);
  }

  int most_met_whole_;
  int most_started_;
  Visit* stacks_;
  Visit* tops_[kDescentsTogether];
  Range started_{};  // The queries at these positions have their stacks ready.
  Row own_point_ = -1;
  T reach_ = 0;
  HWY_ALIGN T cutoffs_[kLanes<T>];
  Row rows_[kMostMetWhole + kLanes<T>];
};

}  // namespace calipers::cpu::CALIPERS_ISA

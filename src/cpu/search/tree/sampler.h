// Farthest points in a tree. Each subtree knows which of its points is next in line, and a new pick
// visits only those whose box is nearer to it than that point is to any earlier pick.
#pragma once

#include "cpu/pairs/repairer.h"
#include "cpu/search/plain_sampler.h"
#include "cpu/search/tree/builder.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class TreeSampler {
 public:
  TreeSampler(const Pairs& pairs, const MetricKernels<T>& kernels, Arena& arena)
      : p_(pairs.p),
        kernels_(kernels),
        tree_(arena.Take<std::byte>(Tree<T>::BytesFor(pairs.x.rows, pairs.depth)), pairs.x.rows,
              pairs.depth),
        spare_(arena.Take<T>(Tree<T>::BytesOfColumns(pairs.x.rows, pairs.depth) / sizeof(T))),
        leaders_(arena.Take<Leader>(2 * Tree<T>::NodeOf(pairs.x.rows) + 2)),
        pick_(arena.Take<T>(pairs.depth * kLanes<T>)),
        distances_(arena.Take<T>(kMostSampledLeaf)),
        doubts_(arena.Take<int64_t>(kMostSampledLeaf + kOverrunPadding)),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs.depth))) {}

  // Returns false, with nothing written, if a point is infinite or the first pick is NaN. No box
  // bounds those.
  bool Sample(const Matrix& points, int64_t rows, int64_t start, int64_t k, const Picks& picks) {
    const TreePart<T> whole = LoadTree(tree_, spare_, points, rows, kMostSampledLeaf);
    const auto& root = tree_.root();
    if (root.first_nan > whole.end) return false;
    BuildPart(whole);
    Leader next = {};
    while (next.position < whole.end && tree_.RowAt(next.position) != start) ++next.position;
    if (next.position == whole.end) return false;
    trust_zero_ = NoTermVanishes(root.smallest, p_);
    std::fill_n(gaps(), whole.end, std::numeric_limits<T>::infinity());
    for (int64_t number = 0; number < k; ++number) {
      if (number >= whole.end) {
        picks[number] = number < rows ? tree_.RowAt(number) : -1;
        continue;
      }
      picks[number] = tree_.RowAt(next.position);
      gaps()[next.position] = -1;
      for (int c = 0; c < tree_.depth(); ++c)
        std::fill_n(pick_ + c * kLanes<T>, kLanes<T>, tree_.columns()[c][next.position]);
      if (number + 1 < k) next = Meet(root.finite, number == 0);
    }
    return true;
  }

 private:
  using Row = Tree<T>::Row;

  // A point's gap is its distance to the nearest pick, or -1 once it is picked itself.
  struct Leader {
    T gap;
    T cutoff;  // No point with a larger sum can narrow that gap.
    uint32_t row, position;
  };

  T* gaps() const { return spare_; }  // The build has no more use for it.
  Columns<T> pick() const { return {pick_, kLanes<T>, tree_.depth()}; }

  // The pick's own leaf is always met, since its box is at 0.
  Leader Meet(const Subtree& subtree, bool everywhere) {
    if (subtree.is_leaf()) return MeetLeaf(subtree);
    HWY_ALIGN T bounds[2 * kLanes<T>];
    kernels_.SumToBoxes(pick(), tree_.BoxesAt(subtree.link), bounds);
    Leader* const leaders = leaders_ + 2 * Tree<T>::NodeOf(subtree.link);
    for (int side = 0; side < 2; ++side) {
      if (everywhere || bounds[side * kLanes<T>] <= leaders[side].cutoff)
        leaders[side] = Meet(tree_.ChildOf(subtree, side), everywhere);
    }
    return leaders[std::pair(leaders[0].gap, leaders[1].row) <
                   std::pair(leaders[1].gap, leaders[0].row)];
  }

  Leader MeetLeaf(const Subtree& leaf) {
    const Tag<T> d;
    Vec<T> widest = hn::Set(d, -1);
    for (int64_t first = leaf.begin; first < leaf.end; first += kMostSampledLeaf) {
      const auto count = static_cast<int>(std::min<int64_t>(leaf.end - first, kMostSampledLeaf));
      const Columns<T> points = tree_.columns().From(first);
      kernels_.SumPackets(points, count, pick(), std::numeric_limits<T>::infinity(), distances_);
      const int doubts = kernels_.Finish(distances_, count, trust_zero_, distances_, doubts_);
      for (const int64_t j : std::span(doubts_, doubts)) {
        kernels_.Measure(
            {points.From(j).AsRows(), pick().AsRows(), tree_.depth(), nullptr, scratch_},
            FirstRows(1), distances_ + j);
      }
      T* const gaps = this->gaps() + first;
      ForEachVector<T>(count, [&](int64_t j, auto lanes) {
        const Vec<T> gap =
            hn::Min(LoadUpTo(d, gaps + j, lanes), LoadUpTo(d, distances_ + j, lanes));
        StoreUpTo(gap, d, gaps + j, lanes);
        widest = hn::MaskedMaxOr(widest, hn::FirstN(d, lanes), widest, gap);
      });
    }
    Count(Way::kTree, leaf.count());
    Worked(leaf.count() * kWorkPerCopiedValue * tree_.depth());
    widest = hn::MaxOfLanes(d, widest);
    // A leaf keeps the order of its rows, so the first of the widest has the lowest.
    uint32_t position = leaf.begin;
    while (hn::AllFalse(d, hn::LoadU(d, gaps() + position) == widest)) position += kLanes<T>;
    position += hn::FindKnownFirstTrue(d, hn::LoadU(d, gaps() + position) == widest);
    hn::Store(hn::ZeroIfNegative(widest), d, distances_);
    kernels_.SumsBeyond(distances_, distances_);
    return {hn::GetLane(widest), distances_[0], static_cast<uint32_t>(tree_.RowAt(position)),
            position};
  }

  double p_;
  const MetricKernels<T>& kernels_;
  Tree<T> tree_;
  T* spare_;
  Leader* leaders_;  // Each node has those of its two children.
  T* pick_;
  T* distances_;
  int64_t* doubts_;
  T* scratch_;
  bool trust_zero_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

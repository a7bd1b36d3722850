// Finds the ranges of a tree whose terms can matter to a few points that lie close together. The
// nearest come first, as what they add to the sums is what shows the others to be negligible.
#pragma once

#include "cpu/pairs/metric_kernels.h"
#include "cpu/reduce/weighted_set.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class BoxWalker {
 public:
  BoxWalker(const MetricKernels<T>& kernels, int block_rows)
      : kernels_(kernels), block_rows_(block_rows) {}

  // The points are finite. matters(distance, peak) says whether pairs that lie at least that far
  // apart, with offsets up to `peak`, must be summed. take(range) sums them.
  template <class Matters, class Take>
  void Walk(Rows<T> points, int rows, const WeightedBatch<T>& other, const T* scales,
            const Matters& matters, const Take& take) {
    const Tree<T>& tree = *other.tree;  // NOLINT(bugprone-unchecked-optional-access)
    FindBox(points, rows, tree.depth());
    take(Range{tree.root().finite.end, other.length});
    Visit stack[kMostLevels + 3];
    Visit* top = stack;
    *top++ = {tree.root().finite, 0, std::numeric_limits<T>::quiet_NaN()};
    Range run = {};  // Leaves that follow one another are summed together.
    const auto end_run = [&](int64_t end) {
      Count(Way::kTree, rows * (end - run.begin));
      if (end > run.begin) take(Range{std::exchange(run.begin, end), end});
    };
    while (top > stack) {
      const auto [subtree, distance, peak] = *--top;
      if (!std::isnan(peak) && !matters(distance, peak)) {
        Count(Way::kSkipped, rows * subtree.count());
      } else if (subtree.is_leaf()) {
        if (subtree.begin != run.end) {
          end_run(run.end);
          run.begin = subtree.begin;
        }
        run.end = subtree.end;
        end_run(run.end - (run.end - run.begin) % block_rows_);
      } else {
        MeasureBoxes(tree.BoxesAt(subtree.link), tree.depth(), scales);
        // Leaves that come in their order make long runs. Boxes that touch the points come first.
        const bool in_order =
            subtree.count() <= kMostRowsInOrder && std::min(distances_[0], distances_[1]) > 0;
        const int first = !in_order && distances_[1] < distances_[0];
        for (const int side : {1 - first, first}) {
          *top++ = {tree.ChildOf(subtree, side), distances_[side] * T{0.999},
                    other.PeakUnder(subtree.link, side)};
        }
      }
      // What the touching boxes add must be known before the next box is judged.
      if (distance == 0 && top > stack && top[-1].distance > 0 && subtree.is_leaf())
        end_run(run.end);
    }
    end_run(run.end);
  }

 private:
  struct Visit {
    Subtree subtree;
    T distance, peak;
  };

  void FindBox(Rows<T> points, int rows, int depth) {
    std::copy_n(points[0], depth, low_);
    std::copy_n(points[0], depth, high_);
    for (int i = 1; i < rows; ++i) {
      for (int k = 0; k < depth; ++k) {
        low_[k] = std::min(low_[k], points[i][k]);
        high_[k] = std::max(high_[k], points[i][k]);
      }
    }
  }

  // Under a norm, no two points of two boxes are nearer than the norm of the boxes' gaps.
  void MeasureBoxes(const T* boxes, int depth, const T* scales) {
    static constexpr T kOrigin = 0;
    for (int side = 0; side < 2; ++side) {
      const T* const low = boxes + 2 * side * depth;
      for (int k = 0; k < depth; ++k) {
        const T scale = scales ? scales[k] : 1;
        gaps_[k][side] = scale * std::max({low[k] - high_[k], low_[k] - low[depth + k], T{0}});
      }
    }
    kernels_.SumPackets({gaps_[0], kLanes<T>, depth}, 2, {&kOrigin, 0, depth},
                        std::numeric_limits<T>::infinity(), distances_);
    int64_t doubts[kLanes<T> + kOverrunPadding];
    const int doubted = kernels_.Finish(distances_, 2, true, distances_, doubts);
    for (const int64_t place : std::span(doubts, doubted)) distances_[place] = 0;
  }

  const MetricKernels<T>& kernels_;
  int block_rows_;
  T low_[kMostTreeDepth], high_[kMostTreeDepth];
  HWY_ALIGN T gaps_[kMostTreeDepth][kLanes<T>] = {};
  HWY_ALIGN T distances_[kLanes<T>];
};

// Calls body(range) with the leaves that begin in some positions. One of over `most` equal points
// is cut to those positions instead.
template <class T, class Body>
void ForEachLeaf(const Tree<T>& tree, const Subtree& subtree, Range positions, int most,
                 const Body& body) {
  const Range common = {std::max<int64_t>(subtree.begin, positions.begin),
                        std::min<int64_t>(subtree.end, positions.end)};
  if (common.begin >= common.end) return;
  if (!subtree.is_leaf()) {
    for (int side = 0; side < 2; ++side)
      ForEachLeaf(tree, tree.ChildOf(subtree, side), positions, most, body);
  } else if (subtree.count() > most) {
    body(common);
  } else if (subtree.begin == common.begin) {
    body(Range{subtree.begin, subtree.end});
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

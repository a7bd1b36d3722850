// The trees of one side's batches, and their build on all threads.
#pragma once

#include <mutex>
#include <span>
#include <thread>

#include "cpu/pairs/driver.h"
#include "cpu/search/candidates.h"
#include "cpu/search/tree/builder.h"

namespace calipers::cpu::CALIPERS_ISA {

// Lengths may differ between the batches that repeat one set of points, and each then needs its own
// tree.
inline int64_t TreesOf(const Pairs& pairs, const Side& side,
                       const std::optional<MatrixLayout>& lengths) {
  return lengths ? pairs.batches() : side.own_batches();
}

template <class T>
class Forest {
 public:
  // The trees lie in `memory` if it is given, and else in the workspace.
  Forest(const Pairs& pairs, const Side& side, const std::optional<MatrixLayout>& lengths,
         Driver& driver, std::optional<std::byte*> memory = {})
      : pairs_(pairs),
        side_(side),
        lengths_(lengths),
        data_(driver.data()),
        bytes_(Tree<T>::BytesFor(side.rows, pairs.depth)),
        memory_(memory ? *memory
                       : driver.arena().Take<std::byte>(CheckedProduct(count(), bytes_))) {}

  int64_t count() const { return TreesOf(pairs_, side_, lengths_); }
  int64_t points() const { return count() * side_.rows; }
  int64_t BytesOfSpare() const { return Tree<T>::BytesOfColumns(side_.rows, pairs_.depth); }

  Tree<T> OfBatch(int64_t batch) const { return At(lengths_ ? batch : side_.OwnBatchOf(batch)); }

  // Whether the two have the same points, as in a search of a set among itself.
  bool Repeats(const Forest& other) const {
    const auto same = [&](int64_t tree) {
      return PointsOf(tree) == other.PointsOf(tree) && RowsOf(tree) == other.RowsOf(tree);
    };
    bool repeats =
        side_.rows == other.side_.rows && count() == pairs_.batches() && other.count() == count();
    for (int64_t tree = 0; repeats && tree < count(); ++tree) repeats = same(tree);
    return repeats;
  }
  void ShareTreesOf(const Forest& other) { memory_ = other.memory_; }

  int most_leaf = kMostLeaf;

  TreePart<T> Load(int64_t tree, std::byte* spares) const {
    return LoadTree(At(tree), reinterpret_cast<T*>(spares + tree * BytesOfSpare()), PointsOf(tree),
                    RowsOf(tree), most_leaf);
  }

 private:
  Tree<T> At(int64_t tree) const { return {memory_ + tree * bytes_, side_.rows, pairs_.depth}; }
  int64_t BatchOf(int64_t tree) const { return lengths_ ? tree : side_.BatchOf(tree); }
  Matrix PointsOf(int64_t tree) const {
    return Matrix::Of(data_, pairs_, side_.points, BatchOf(tree));
  }
  int64_t RowsOf(int64_t tree) const {
    return LengthOf(data_, pairs_, lengths_, BatchOf(tree), side_);
  }

  const Pairs& pairs_;
  const Side& side_;
  const std::optional<MatrixLayout>& lengths_;
  const Pointers& data_;
  int64_t bytes_;
  std::byte* memory_;
};

// Builds one or two forests. A worker keeps one child of each large part, and leaves the other to
// whoever is free. Where a node lies does not depend on who builds it, so neither does the tree.
template <class T>
void BuildForests(Driver& driver, std::span<const Forest<T>* const> forests) {
  const Arena before = driver.arena();
  std::byte* spares[2] = {};
  int64_t trees = 0, points = 0;
  for (size_t i = 0; i < forests.size(); ++i) {
    spares[i] = driver.arena().Take<std::byte>(
        CheckedProduct(forests[i]->count(), forests[i]->BytesOfSpare()));
    trees += forests[i]->count();
    points += forests[i]->points();
  }
  if (trees == 1 && points < kLeastSharedPart) {
    driver.Run({0, 1}, [&](int64_t /*task*/) { BuildPart(forests[0]->Load(0, spares[0])); });
    driver.arena() = before;
    return;
  }
  TreePart<T>* const waiting = driver.arena().Take<TreePart<T>>(points / kLeastSharedPart + 1);
  int64_t waiting_count = 0, next_tree = 0;
  int busy = 0;
  std::mutex mutex;

  const auto build = [&](TreePart<T> part) {
    for (TreePart<T> children[2]; part.end - part.begin >= 2 * kLeastSharedPart;) {
      if (!SplitPart(part, children)) return;
      const int larger = children[1].end - children[1].begin > children[0].end - children[0].begin;
      part = children[1 - larger];
      const std::lock_guard lock(mutex);
      waiting[waiting_count++] = children[larger];
    }
    BuildPart(part);
  };
  driver.Run(
      {kWorkPerTreePoint * static_cast<double>(points), trees + points / kLeastSharedPart},
      [&](int64_t /*task*/) {
        for (std::unique_lock lock(mutex); waiting_count > 0 || next_tree < trees || busy > 0;
             lock.lock()) {
          // A worker waits only for one that is running, so they may also run one after another.
          const bool idle = waiting_count == 0 && next_tree == trees;
          const int64_t tree = waiting_count > 0 || idle ? -1 : next_tree++;
          const TreePart<T> part = waiting_count > 0 ? waiting[--waiting_count] : TreePart<T>();
          busy += !idle;
          lock.unlock();
          Worked(kWorkPerBlock);
          if (idle) {
            std::this_thread::yield();
            continue;
          }
          const int forest = tree >= forests[0]->count();
          build(tree < 0
                    ? part
                    : forests[forest]->Load(tree - forest * forests[0]->count(), spares[forest]));
          const std::lock_guard done(mutex);
          --busy;
        }
      });
  driver.arena() = before;
}

}  // namespace calipers::cpu::CALIPERS_ISA

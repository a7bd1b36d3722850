// The chosen pairs, listed under the points that they touch, so that each point can gather its own
// gradient: with no atomics, and in an order that no thread count changes.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "core/neighbour_job.h"
#include "core/point_set.h"
#include "core/workspace.h"
#include "cpu/distance/blocks.h"

namespace calipers::cpu::CALIPERS_ISA {

// Calls visit(batch)(pair, i, j) for each chosen pair in order, with j = -1 for a missing one.
template <class Visit>
void ForEachChosenPair(const Pointers& data, const NeighbourBackwardJob& job, const Visit& visit) {
  const Pairs& pairs = job.pairs;
  int64_t pair = 0;
  for (int64_t batch = 0; job.k > 0 && batch < pairs.batches(); ++batch) {
    const int64_t* const indices = IntegersOf(data, pairs, job.indices, batch);
    const auto visit_batch = visit(batch);
    for (int64_t i = 0; i < pairs.m; ++i) {
      for (int64_t rank = 0; rank < job.k; ++rank) {
        visit_batch(pair++, i,
                    indices[i * job.indices.row_stride + rank * job.indices.column_stride]);
      }
    }
  }
}

class PairLists {
 public:
  struct Entry {
    int64_t point;
    int64_t pair;
    int64_t partner;  // The offset of the other point in its tensor.
  };

  PairLists(const NeighbourBackwardJob& job, bool of_x, Arena& arena)
      : job_(job),
        set_(job.pairs, of_x),
        starts_(arena.Take<int64_t>(set_.points() + 2)),
        entries_(arena.Take<Entry>(job.pairs.batches() * job.pairs.m * job.k)) {}

  const PointSet& set() const { return set_; }

  // A counting sort.
  void Build(const Pointers& data) const {
    const Pairs& pairs = job_.pairs;
    const MatrixLayout& partners = set_.is_x ? pairs.y : pairs.x;
    const auto for_each_entry = [&](const auto& body) {
      ForEachChosenPair(data, job_, [&](int64_t batch) {
        return [&, first = set_.FirstPointOf(batch), offset = pairs.BatchOffset(partners, batch),
                is_x = set_.is_x](int64_t pair, int64_t i, int64_t j) {
          if (j < 0) return;
          body(Entry{first + (is_x ? i : j), pair, offset + (is_x ? j : i) * partners.row_stride});
        };
      });
    };
    int64_t* const starts = starts_;
    Entry* const entries = entries_;
    std::fill_n(starts, set_.points() + 2, 0);
    for_each_entry([&](Entry entry) { ++starts[entry.point + 2]; });
    std::partial_sum(starts, starts + set_.points() + 2, starts);
    for_each_entry([&](Entry entry) { entries[starts[entry.point + 1]++] = entry; });
  }

  // The lists of `count` points from `first` on, one after another.
  std::span<const Entry> Of(int64_t first, int64_t count = 1) const {
    return {entries_ + starts_[first], entries_ + starts_[first + count]};
  }

 private:
  const NeighbourBackwardJob& job_;
  PointSet set_;
  int64_t* starts_;
  Entry* entries_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

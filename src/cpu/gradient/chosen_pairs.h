// The pairs that a search chose, listed under their points of y. Each point can then gather its own
// gradient, with no atomics, and in an order that no thread count changes. Those of x need no list,
// as the indices are one already.
#pragma once

#include <numeric>
#include <span>

#include "core/neighbour_job.h"
#include "cpu/pairs/blocks.h"
#include "cpu/pairs/driver.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// Calls body(i, rank, j) for each pair that some rows of one batch chose. j is -1 if it is missing.
// In flat lists a pair's rank is its place among those of all queries.
template <class Body>
void ForEachChosenPair(const Pointers& data, const NeighbourBackwardJob& job, int64_t batch,
                       Range rows, const Body& body) {
  const int64_t* const indices = IntegersOf(data, job.pairs, job.indices, batch);
  const int64_t k = job.k, row_stride = job.indices.row_stride, step = job.indices.column_stride;
  const int64_t* const offsets =
      job.lists ? IntegersOf(data, job.pairs, job.lists->offsets, batch) : nullptr;
  int64_t taken = 0;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    for (int64_t rank = offsets ? offsets[i] : 0, end = offsets ? offsets[i + 1] : k; rank < end;
         ++rank) {
      body(i, rank, indices[i * row_stride + rank * step]);
      if (++taken % kPairsPerReport == 0) Worked(kPairsPerReport * kWorkPerChosenPair);
    }
  }
  Worked(kWorkPerChosenPair * (taken % kPairsPerReport) + rows.end - rows.begin);
}

class ChosenPairs {
 public:
  struct Entry {
    int64_t repeat, i, rank;
    int slot;  // This is the point's row, modulo kMostBundle.
  };

  ChosenPairs(const NeighbourBackwardJob& job, Arena& arena)
      : job_(job),
        rank_bits_(std::bit_width(static_cast<uint64_t>(job.k))),
        row_bits_(std::bit_width(static_cast<uint64_t>(job.pairs.x.rows))),
        starts_(arena.Take<int64_t>(job.pairs.y.point_count() + 2)),
        entries_(arena.Take<uint64_t>(CountOf(job))) {
    const int repeat_bits = std::bit_width(static_cast<uint64_t>(job.pairs.y.repeats - 1));
    Require(rank_bits_ + row_bits_ + repeat_bits + std::countr_zero<unsigned>(kMostBundle) <= 64,
            Status::kBadShape, CountOf(job), " pairs of ", job.pairs.x.point_count(),
            " queries are too many for one gradient");
  }

  static int64_t CountOf(const NeighbourBackwardJob& job) {
    return job.lists ? job.k : job.pairs.batches() * job.pairs.x.rows * job.k;
  }

  // This is a counting sort.
  void Build(const Pointers& data) const {
    const Pairs& pairs = job_.pairs;
    const auto for_each_entry = [&](const auto& body) {
      for (int64_t batch = 0; batch < pairs.batches(); ++batch) {
        int64_t* const starts = starts_ + pairs.y.FirstPointOf(batch);
        const uint64_t repeat = pairs.x.OwnBatchOf(batch) % pairs.x.lone_batches;
        ForEachChosenPair(
            data, job_, batch, {0, pairs.x.rows}, [&](int64_t i, int64_t rank, int64_t j) {
              if (j < 0) return;
              body(starts + j, ((repeat << row_bits_ | i) << rank_bits_ | rank) * kMostBundle +
                                   j % kMostBundle);
            });
      }
    };
    Fill(starts_, pairs.y.point_count() + 2, 0);
    if (job_.k == 0) return;
    for_each_entry([](int64_t* start, uint64_t /*entry*/) { ++start[2]; });
    std::partial_sum(starts_, starts_ + pairs.y.point_count() + 2, starts_);
    for_each_entry([&](int64_t* start, uint64_t entry) { entries_[start[1]++] = entry; });
  }

  // Calls body(entry) for the pairs of some points. They are taken as one list, as a branch on
  // where each point's own list ends could not be predicted.
  template <class Body>
  void ForEachEntry(int64_t first_point, int points, const Body& body) const {
    const int rank_bits = rank_bits_, row_bits = row_bits_;
    const auto low = [](uint64_t bits, int count) {
      return static_cast<int64_t>(bits & ((uint64_t{1} << count) - 1));
    };
    for (const uint64_t entry :
         std::span(entries_ + starts_[first_point], entries_ + starts_[first_point + points])) {
      const uint64_t pair = entry / kMostBundle;
      body(Entry{static_cast<int64_t>(pair >> rank_bits >> row_bits),
                 low(pair >> rank_bits, row_bits), low(pair, rank_bits),
                 static_cast<int>(entry % kMostBundle)});
    }
  }

 private:
  const NeighbourBackwardJob& job_;
  int rank_bits_, row_bits_;
  int64_t* starts_;
  uint64_t* entries_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Farthest points by the plain greedy loop, in which each pick meets every row.
#pragma once

#include "cpu/pairs/blocks.h"
#include "cpu/pairs/driver.h"
#include "cpu/search/candidates.h"
#include "cpu/search/select.h"

namespace calipers::cpu::CALIPERS_ISA {

// One batch of the outputs.
class Picks {
 public:
  Picks(const Pointers& data, const FarthestJob& job, int64_t batch)
      : indices_(IntegersOf(data, job.pairs, job.indices, batch)),
        stride_(job.indices.column_stride) {}

  int64_t& operator[](int64_t number) const { return indices_[number * stride_]; }

 private:
  int64_t* indices_;
  int64_t stride_;
};

// A row's gap is the order of its distance to the nearest pick. It is 0 once the row is picked
// itself.
template <class T>
class PlainSampler {
 public:
  using K = Key<T>;

  // The row that is next in line, among some. A higher standing goes first, and then a lower row.
  struct Leader {
    bool operator<(const Leader& other) const {
      return std::pair(standing, other.row) < std::pair(other.standing, row);
    }

    K standing;
    int64_t row;
  };

  PlainSampler(const Pairs& pairs, const MetricKernels<T>& kernels, Arena& arena)
      : pairs_(pairs),
        kernels_(kernels),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs.depth))),
        distances_(arena.Take<T>(kRows)),
        doubts_(arena.Take<int64_t>(kRows + kOverrunPadding)) {}

  // `gaps` is aligned, with room for whole vectors.
  static void Start(K* gaps, int64_t rows) {
    std::fill_n(gaps, rows, Unknown());
    std::fill(gaps + rows, gaps + RoundUp(rows, kLanes<T>), 0);
  }

  // Lets some rows, which start a vector, meet the latest pick.
  Leader Meet(const Matrix& points, int64_t pick, Range rows, K* gaps) const {
    const Tag<K> d;
    if (pick >= rows.begin && pick < rows.end) gaps[pick] = 0;
    Leader leader = {0, rows.begin};
    for (int64_t first = rows.begin; first < rows.end; first += kRows) {
      const auto count = static_cast<int>(std::min<int64_t>(rows.end - first, kRows));
      const RowPair<T> pair = {points.From(pick), points.From(first), pairs_.depth, nullptr,
                               scratch_};
      kernels_.SumPairs(pair, 1, count, distances_, 0);
      const int doubts = kernels_.Finish(distances_, count, false, distances_, doubts_);
      for (const int64_t j : std::span(doubts_, doubts)) {
        if (gaps[first + j] != 0) kernels_.Measure(pair.From(0, j), FirstRows(1), distances_ + j);
      }
      // A row that has met only NaN stands just above the picked ones.
      const auto standing = [&](Vec<K> gap) {
        return hn::IfThenElse(gap == hn::Set(d, Unknown()), hn::Set(d, 1), gap);
      };
      Vec<K> highest = hn::Zero(d);
      for (int j = 0; j < count; j += kLanes<T>) {
        const Vec<K> order =
            math::OrderOf(hn::Load(Tag<T>(), distances_ + j), pairs_.traits.largest_first);
        const Vec<K> gap = hn::Min(hn::Load(d, gaps + first + j), order);
        hn::Store(gap, d, gaps + first + j);
        highest = hn::Max(highest, standing(gap));
      }
      const K top = hn::ReduceMax(d, highest);
      if (top > leader.standing)
        leader = {top, std::find(gaps + first, gaps + rows.end, top == 1 ? Unknown() : top) - gaps};
      Worked(count * (pairs_.depth * pairs_.traits.cost + kPairWork));
    }
    Count(Way::kSinglePairs, rows.end - rows.begin);
    return leader;
  }

 private:
  static constexpr int kRows = 512;

  static K Unknown() { return OrderOf(std::numeric_limits<T>::quiet_NaN(), false); }

  const Pairs& pairs_;
  const MetricKernels<T>& kernels_;
  T* scratch_;
  T* distances_;
  int64_t* doubts_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

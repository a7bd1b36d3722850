// Writes the distances of a group of tiny batches.
#pragma once

#include "cpu/pairs/batch_group.h"
#include "cpu/pairs/repairer.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class GroupWriter {
 public:
  GroupWriter(const DistanceJob& job, const MetricKernels<T>& kernels, Arena& arena)
      : job_(job),
        kernels_(kernels),
        points_(job.pairs, arena),
        sums_(TakeLanes<T>(job.pairs, job.pairs.x.rows * job.pairs.y.rows, arena)),
        doubts_(TakeLanes<T, int64_t>(
            job.pairs, job.pairs.x.rows * job.pairs.y.rows + kOverrunPadding, arena)) {}

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = points_.Load(group);
    const auto [m, n, depth, width, x, y] = points;
    kernels_.SumBatches(points, sums_);
    const T smallest =
        std::min(SmallestNonZero(x, m * depth * width), SmallestNonZero(y, n * depth * width));
    const int doubts = kernels_.Finish(sums_, static_cast<int>(m * n * width),
                                       NoTermVanishes(smallest, job_.pairs.p), sums_, doubts_);
    for (const int64_t place : std::span(doubts_, doubts)) {
      kernels_.Measure(points_.PairAt(group, place), FirstRows(1), sums_ + place);
    }
    Count(Way::kRepaired, doubts);
    group.Store(sums_, job_.out, m, n);
  }

 private:
  const DistanceJob& job_;
  const MetricKernels<T>& kernels_;
  GroupPoints<T> points_;
  T* sums_;
  int64_t* doubts_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// The gradients of a group of tiny batches.
#pragma once

#include "cpu/gradient/weigher.h"
#include "cpu/pairs/batch_group.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class GroupGradients {
 public:
  GroupGradients(const DistanceBackwardJob& job, const Weigher<T>& weigher, Arena& arena)
      : job_(job), weigher_(weigher), points_(job.pairs, arena) {
    const Pairs& pairs = job.pairs;
    grad_x_ = TakeLanes<T>(pairs, pairs.x.rows * pairs.depth, arena);
    grad_y_ = TakeLanes<T>(pairs, pairs.y.rows * pairs.depth, arena);
    for (T** values : {&grad_, &dist_, &weights_, &references_}) {
      *values = TakeLanes<T>(pairs, pairs.x.rows * pairs.y.rows, arena);
    }
  }

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = points_.Load(group);
    const int64_t m = points.m, n = points.n, depth = points.depth, width = points.width;
    const bool self = job_.pairs.pairing == Pairing::kSelf;
    group.Load(job_.grad, m, n, grad_);
    group.Load(job_.dist, m, n, dist_);
    if (self && job_.pairs.traits.positive_terms) {
      // A point and itself pass on no gradient, not even an infinite one.
      for (int64_t i = 0; i < m; ++i) std::fill_n(grad_ + i * (n + 1) * width, width, T{0});
    }
    std::fill_n(grad_y_, n * depth * width, T{0});
    weigher_
        .Weigh({grad_, dist_, static_cast<int>(m * n * width), weights_, references_},
               [&](int place) { return points_.PairAt(group, place); })
        .BackpropagateBatches(points, {weights_, references_, grad_x_, grad_y_});
    if (self) std::transform(grad_x_, grad_x_ + m * depth * width, grad_y_, grad_x_, std::plus());
    if (job_.grad_x) group.Store(grad_x_, *job_.grad_x, m, depth);
    if (job_.grad_y) group.Store(grad_y_, *job_.grad_y, n, depth);
  }

 private:
  const DistanceBackwardJob& job_;
  const Weigher<T>& weigher_;
  GroupPoints<T> points_;
  T *grad_x_, *grad_y_, *grad_, *dist_, *weights_, *references_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

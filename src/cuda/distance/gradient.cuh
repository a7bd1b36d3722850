// Where the gradient of a set is summed. A long sum is split into parts, each with one owner, and
// the parts are then added in a fixed order: no atomics, and the same bits on every run.
#pragma once

#include "cuda/distance/point_sets.cuh"

namespace calipers::cuda {

// The gradient of the x of some PointSets.
template <class T>
class Gradient {
 public:
  Gradient(Queue& queue, const PointSets<T>& sets, const Matrices<T>& out, int64_t parts)
      : out_(out),
        parts_(parts),
        elements_(sets.x.set.batches() * sets.x.rows * sets.pairs.d),
        direct_(parts == 1 && !sets.measure.normalises()),
        sums_(direct_ ? nullptr : queue.Take<T>(CheckedProduct(parts, elements_))) {}

  CALIPERS_INLINE int64_t parts() const { return parts_; }

  // Every element of every part must be written.
  __device__ Matrix<T> Part(const PointSets<T>& sets, int64_t own_batch, int64_t part) const {
    if (direct_) return out_.In(sets.pairs, sets.x.set.BatchOf(own_batch));
    const int64_t depth = sets.pairs.d;
    return {sums_ + part * elements_ + own_batch * sets.x.rows * depth, kDTypeOf<T>, depth, 1};
  }

  // Adds the parts, turns the gradient of unit rows into that of the rows, and writes the result.
  void Collect(const Queue& queue, const PointSets<T>& sets) const;

 private:
  Matrices<T> out_;
  int64_t parts_;
  int64_t elements_;
  bool direct_;
  T* sums_;
};

}  // namespace calipers::cuda

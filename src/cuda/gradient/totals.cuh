// Where the gradient of x is summed. A long sum is split into parts, each with one owner, and the
// parts are then added in a fixed order. So there are no atomics, and every run has the same bits.
#pragma once

#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

template <class T>
class Totals {
 public:
  Totals(Queue& queue, const PackedPairs<T>& sets, const Matrices<T>& out, int64_t parts)
      : out_(out),
        parts_(parts),
        rows_(sets.pairs.x.rows),
        elements_(sets.pairs.x.point_count() * sets.pairs.depth),
        in_output_(parts == 1 && !sets.rounds()),
        sums_(in_output_ ? nullptr : queue.Take<T>(CheckedProduct(parts, elements_))) {}

  CALIPERS_INLINE int64_t parts() const { return parts_; }

  // Every element of every part must be written. With several parts, `pairs` may be swapped.
  __device__ Matrix<T> Part(const Pairs& pairs, int64_t own_batch, int64_t part) const {
    if (in_output_) return out_.In(pairs, pairs.x.BatchOf(own_batch));
    const int64_t first = part * elements_ + own_batch * rows_ * pairs.depth;
    return {sums_ + first, kDTypeOf<T>, pairs.depth, 1};
  }

  // Adds the parts, unpacks their total, and writes the result.
  void Collect(const Queue& queue, const PackedPairs<T>& sets) const;

 private:
  Matrices<T> out_;
  int64_t parts_, rows_;
  int64_t elements_;
  bool in_output_;
  T* sums_;
};

}  // namespace calipers::cuda

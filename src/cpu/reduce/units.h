// One batch's scale, as the loops apply it.
#pragma once

#include "core/error.h"
#include "core/reduction_job.h"
#include "core/workspace.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// Gives one entry of a tensor of the scale's layout.
template <class T>
T& ScaleAt(const Pointers& data, const Pairs& pairs, const MatrixLayout& layout, int64_t batch,
           int64_t column) {
  return static_cast<T*>(
      data[layout.operand])[pairs.BatchOffset(layout, batch) + column * layout.column_stride];
}

template <class T>
void CheckScale(const Pointers& data, const ReductionJob& job) {
  for (int64_t batch = 0; batch < job.pairs.batches(); ++batch) {
    for (int64_t column = 0; column < job.scale_count; ++column) {
      const T scale = ScaleAt<T>(data, job.pairs, job.scale, batch, column);
      if (job.in_logs()) {
        Require(std::isfinite(scale), Status::kBadValue, "scale is ", scale,
                ", but must be finite");
      } else {
        Require(scale >= std::numeric_limits<T>::min(), Status::kBadValue, "lengthscale is ", scale,
                ", but must be positive", scale > 0 ? " and not subnormal" : "");
      }
    }
  }
}

// A kernel's Weight has the slope of r in it, and so goes with the slopes of r^2 too.
inline bool SlopesAreOfSquares(const ReductionJob& job) {
  return !job.in_logs() || job.pairs.traits.norm_degree == 2;
}

// A moderate single scale multiplies the distances. Any other multiplies the differences, which is
// slower, but keeps their squares in range wherever the terms matter.
template <class T>
class Units {
 public:
  Units(const ReductionJob& job, Arena& arena) : job_(job), own_(arena.Take<T>(job.pairs.depth)) {}

  void Read(const Pointers& data, int64_t batch) {
    const Pairs& pairs = job_.pairs;
    const bool squares = pairs.traits.norm_degree == 2;
    const auto given = [&](int64_t column) {
      return ScaleAt<T>(data, pairs, job_.scale, batch, job_.scale_count == 1 ? 0 : column);
    };
    single_ = job_.scale_count == 1 ? given(0) : 1;
    const T size = std::abs(single_);
    const bool moderate = job_.scale_count == 1 && size > T{0x1p-30} && size < T{0x1p30};
    if (job_.in_logs()) {
      scales_ = squares && !moderate && size > 0 ? own_ : nullptr;
      factor_ = scales_ ? single_ / size : single_;
      std::fill_n(own_, pairs.depth, std::sqrt(size));
    } else {
      scales_ = moderate ? nullptr : own_;
      factor_ = moderate ? static_cast<T>(1 / (double{size} * (squares ? size : 1))) : 1;
      for (int64_t column = 0; column < pairs.depth; ++column) own_[column] = 1 / given(column);
    }
  }

  // These multiply the differences, or are null, and the factor then multiplies the distance.
  const T* scales() const { return scales_; }
  T factor() const { return factor_; }

  // Turns a sum of weights times slopes into a gradient.
  T PointGradient(T sum, int64_t column) const {
    if (!job_.in_logs()) return sum * own_[column] * own_[column];
    return sum * single_ * (SlopesAreOfSquares(job_) ? 2 : 1);
  }

  // Turns a sum of moments into the gradient of one scale.
  double ScaleGradient(double moment, int64_t column) const {
    if (job_.in_logs()) return scales_ ? moment / std::abs(single_) : moment;
    return job_.scale_count == 1 ? -moment / single_ : -moment * own_[column];
  }

 private:
  const ReductionJob& job_;
  T* own_;
  const T* scales_ = nullptr;
  T single_ = 1, factor_ = 1;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// A pass sums over the other side for each row of its own side. The result of a reduction takes one
// pass for x. Its gradients take one for x, one for y or both, so no two threads add to one row.
#pragma once

#include "cuda/pairs/packed_set.cuh"
#include "math/reductions.h"

namespace calipers::cuda {

template <class T>
inline constexpr T kLeftOut = -std::numeric_limits<T>::infinity();

// What the points of one side bring to their pairs.
template <class T>
struct Contributions {
  // Gives a row's value in one column.
  struct Values {
    __device__ T operator()(int64_t row, int64_t column) const {
      return matrix.data ? matrix.At(row, column) : 1;
    }

    Matrix<T> matrix;
  };

  __device__ Values ValuesIn(const Pairs& pairs, int64_t batch) const {
    return {values.data ? values.In(pairs, batch) : Matrix<T>{}};
  }
  __device__ const T* OffsetsIn(int64_t batch) const { return offsets + batch * lengths.rows; }

  // These are v for y, and the incoming gradient for x. Without data they are 1.
  Matrices<T> values;
  // A term of logsumexp is exp(both offsets - scale distance). They are the bias for y, and minus
  // the result for x. Under any reduction, a point whose offset is kLeftOut has no pairs.
  T* offsets;
  Lengths lengths;
};

// Some columns for each row of each batch of a pass's own side, in parts that are still to be
// joined.
template <class T>
struct PartialSums {
  CALIPERS_INLINE T* At(int64_t part, int64_t point) const {
    return values + (part * points + point) * columns;
  }

  T* values = nullptr;
  int64_t parts = 0, points = 0, columns = 0;
};

template <class T>
struct Pass {
  CALIPERS_INLINE bool in_logs() const { return reduction == Reduction::kLogSumExp; }
  // Only the forward pass of logsumexp gives logarithms.
  CALIPERS_INLINE bool gives_logs() const { return in_logs() && !backward; }

  // Gives the scale of logsumexp, or else one over a lengthscale. A wrong one cannot be reported
  // without a synchronisation, and gives NaN.
  __device__ T FactorOf(int64_t batch, int64_t column = 0) const {
    using Limits = std::numeric_limits<T>;
    const T given = scale[sets.pairs.BatchOffset(scale_layout, batch) +
                          (scale_count == 1 ? 0 : column * scale_layout.column_stride)];
    if (in_logs()) return math::Abs(given) <= Limits::max() ? given : Limits::quiet_NaN();
    return given >= Limits::min() ? 1 / given : Limits::quiet_NaN();
  }

  PackedPairs<T> sets;  // Their x is the own side. Neither side is broadcast.
  Reduction reduction;
  bool backward;
  int64_t width, scale_count;
  const T* scale;
  MatrixLayout scale_layout;
  Contributions<T> own, other;

  // Each of these has columns only if it is wanted. A pair's pull is the product of both points'
  // values and its Weight.
  PartialSums<T> sums;     // These are of the terms times the other side's values.
  PartialSums<T> slopes;   // These are the own points' gradients, but for `missing_factors`.
  PartialSums<T> moments;  // These are of the pulls times r^2 in each scale, or times the distance.
  int missing_factors =
      0;  // The slopes are still to be multiplied so often by FactorOf their column.
};

// A sum of exponentials, kept relative to a large exponent among them.
template <class T>
struct LogSum {
  // The peak follows only large steps, so that the few roundings that this takes are soon
  // outweighed.
  static constexpr T kMostAbovePeak = 8;

  __device__ __forceinline__ void Add(T exponent) {
    if (exponent > peak + kMostAbovePeak) Rise(exponent);
    sum += math::LogSumExp::Term(peak - exponent);
  }
  __device__ void EndRun() { Fold(sum, total); }

  __device__ void Rise(T higher) {
    const T factor = math::LogSumExp::Term(higher - peak);
    sum *= factor;
    total *= factor;
    peak = higher;
  }

  // Gives the logarithm of all that a team has added.
  __device__ T Log(const Team& team) {
    const T highest = -team.Least(-peak);
    if (math::IsInf(highest)) return highest;
    Rise(highest);
    return highest + std::log(team.Sum(total + sum));
  }

  T peak = std::numeric_limits<T>::lowest();
  T sum = 0, total = 0;
};

// Gives a pair's pull. It is 0 if the product of the values is, whatever the distance.
template <class Terms, class T>
__device__ __forceinline__ T PullOf(T product, T t) {
  return math::IfThenZeroElse(product == 0, product * Terms::Weight(t));
}

}  // namespace calipers::cuda

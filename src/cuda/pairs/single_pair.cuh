// The direct form for one pair of rows, with a team's members across the columns.
#pragma once

#include <array>

#include "cuda/pairs/strided_matrix.cuh"
#include "cuda/team.cuh"
#include "cuda/tuning.h"
#include "math/ranges.h"

namespace calipers::cuda {

// The first row of a matrix, with the team that walks it.
template <class T>
struct Row {
  __device__ T operator[](int64_t column) const { return matrix.At(0, column); }

  Matrix<T> matrix;
  Team team;
};

template <class T>
struct RowWalk;

template <class T>
struct RowPair {
  using Walk = RowWalk<T>;

  Row<T> x, y;
  int64_t depth;
  const T* scales = nullptr;  // If this is not null, it has one for each column.
};

// Adds a run's sum to a total. What that rounds away starts the next run, which compensates the
// total without a register for its error.
template <class T>
__device__ __forceinline__ void Fold(T& sum, T& total) {
  T lost = 0;
  math::AddCompensated(sum, total, lost);
  sum = lost;
}

// Calls step(column) for a member's columns, and fold() after each run of them.
template <int kUnrolled, class Step, class FoldRun>
__device__ __forceinline__ void WalkRuns(const Team& team, int64_t depth, const Step& step,
                                         const FoldRun& fold, int run_depth = kRunDepth) {
  for (int64_t first = 0; first < depth; first += run_depth << team.bits) {
    const int count = UpTo(run_depth << team.bits, depth - first);
#pragma unroll kUnrolled
    for (int k = team.member(); k < count; k += team.size()) step(first + k);
    fold();
  }
}

template <int kUnrolled = 1, class T, class Metric>
__device__ __forceinline__ T SumPair(const Metric& metric, const RowPair<T>& pair) {
  T sum = 0;
  T total = 0;
  constexpr bool kAdditive = Metric::kTraits.additive;
  const auto step = [&](int64_t k) {
    sum = math::ScaledStep(metric, sum, pair.x[k], pair.y[k], pair.scales ? pair.scales[k] : T{1});
  };
  WalkRuns<kUnrolled>(pair.x.team, pair.depth, step, [&] {
    if constexpr (kAdditive) Fold(sum, total);
  });
  return pair.x.team.Reduce(total + sum, [](T a, T b) { return math::Combine<kAdditive>(a, b); });
}

// This is the Walk that math/cosine.h asks for.
template <class T>
struct RowWalk {
  using Wide = double;

  template <size_t kCount, class Add>
  __device__ static auto Sum(const Row<T>& x, const Row<T>& y, int64_t depth, const Add& add) {
    std::array<double, kCount> sums = {};
    std::array<double, kCount> totals = {};
    const auto fold = [&] {
      for (size_t i = 0; i < kCount; ++i) Fold(sums[i], totals[i]);
    };
    WalkRuns<1>(x.team, depth, [&](int64_t k) { add(x[k], y[k], sums); }, fold);
    for (double& total : totals) total = x.team.Sum(total);
    return totals;
  }

  __device__ static int64_t PivotOf(const Row<T>& row, int64_t depth) {
    auto least = ~math::UnsignedOf<T>{0};  // Inverted, the largest magnitude's bits are the least.
    int64_t pivot = 0;
    const auto step = [&](int64_t k) {
      const auto inverted = ~math::Bitwise(math::Abs(row[k]));
      if (inverted < least) pivot = k;
      least = math::Min(least, inverted);
    };
    WalkRuns<1>(row.team, depth, step, [] {});
    return row.team.Least(row.team.Least(least) == least ? pivot : depth);
  }

  __device__ static T ValueAt(const Row<T>& row, int64_t column) { return row[column]; }
};

}  // namespace calipers::cuda

#include "distance_reference.h"

namespace calipers::test {
namespace {

class TinyBatches : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(TinyBatches);

// The rows of a matrix, in so many batches.
template <class T>
calipers_tensor Batched(const Array<T>& rows, int64_t batches) {
  const int64_t m = rows.size(0) / batches;
  const int64_t d = rows.size(1);
  return {rows.get()->data, rows.get()->dtype, {}, 3, {batches, m, d}, {m * d, d, 1}};
}

// With n = 0, x is taken against itself.
template <class T>
void ExpectExact(int64_t batches, int64_t m, int64_t n, int64_t d, double p,
                 const Cloud& cloud = {}) {
  const bool self = n == 0;
  n = self ? m : n;
  const auto x = Points<T>(batches * m, d, 1, cloud);
  const auto y = self ? x : Points<T>(batches * n, d, 2, cloud);
  const auto grad = Points<T>(batches * m, n, 3);
  const Array<T> dist({batches * m, n});
  const Array<T> grad_x({batches * m, d});
  const Array<T> grad_y({batches * n, d});
  const auto [xs, ys, grads, dists, grad_xs, grad_ys] =
      std::array{Batched(x, batches),    Batched(y, batches),      Batched(grad, batches),
                 Batched(dist, batches), Batched(grad_x, batches), Batched(grad_y, batches)};
  Compute(calipers_plan_cdist, &xs, self ? nullptr : &ys, Minkowski(p), &dists);
  Compute(calipers_plan_cdist_backward, &grads, &xs, self ? nullptr : &ys, Minkowski(p), &dists,
          &grad_xs, self ? nullptr : &grad_ys);

  ExactGradient of_x(batches * m, d);
  ExactGradient of_y(batches * n, d);
  for (int64_t i = 0; i < batches * m; ++i) {
    for (int64_t column = 0; column < n; ++column) {
      const int64_t j = i / m * n + column;
      ASSERT_TRUE(KeepsPromise(dist[i][column], ExactDistance(x[i], y[j], p), p));
      AddPair(x, i, y, j, grad[i][column], Minkowski(p), of_x, self ? of_x : of_y);
    }
  }
  of_x.ExpectNear(grad_x, p);
  if (!self) of_y.ExpectNear(grad_y, p);
}

TEST_P(TinyBatches, EveryKindOfP) {
  for (const double p : kEveryKindOfP) {
    ForBothPrecisions([&]<class T>(T) {
      ExpectExact<T>(19, 3, 5, 7, p);
      ExpectExact<T>(19, 6, 0, 2, p, {.whole = true});
    });
  }
}

TEST_P(TinyBatches, SizesAroundEveryEdge) {
  for (const int64_t batches : {7, 8, 15, 16, 17, 33, 577}) ExpectExact<float>(batches, 1, 1, 3, 2);
  for (const auto& [m, n, d] : {std::array<int64_t, 3>{32, 32, 8},
                                {32, 33, 1},
                                {1, 64, 2},
                                {65, 1, 2},
                                {4, 4, 64},
                                {1, 2, 65}}) {
    ExpectExact<float>(18, m, n, d, 2);
  }
}

TEST_P(TinyBatches, WhateverTheScale) {
  for (const double scale : {1e-44, 1e-38, 1e-21, 1e20, 3e37}) {
    for (const double p : {1.5, 2.0, 200.0}) ExpectExact<float>(17, 3, 4, 5, p, {scale});
  }
}

}  // namespace
}  // namespace calipers::test

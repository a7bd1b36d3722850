// Runs cdist, pdist and their gradients, and compares every result with the reference.
#pragma once

#include "distance_reference.h"

namespace calipers::test {

template <class T>
Array<T> Like(const Array<T>& points) {
  return Array<T>({points.size(0), points.size(1)});
}

template <class T>
void ExpectExactDistances(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  const Array<T> out = Cdist(x, &y, metric);
  // The reference for cosine is quadratic in the columns.
  const int64_t step = metric.kind == CALIPERS_COSINE && x.size(1) > 50 ? 1 + x.size(0) / 5 : 1;
  for (int64_t i = 0; i < x.size(0); i += step) {
    for (int64_t j = 0; j < y.size(0); ++j) {
      ASSERT_TRUE(KeepsPromise(out[i][j], ExactPair(x[i], y[j], metric)))
          << "pair " << i << ", " << j << " of " << x.size(0) << " x " << y.size(0) << " x "
          << x.size(1) << " with " << sizeof(T) << "-byte floats";
    }
  }
}

template <class T>
void ExpectExactAgainstItself(const Array<T>& x, calipers_metric metric) {
  const int64_t n = x.size(0);
  const Array<T> matrix = Cdist<T>(x, nullptr, metric);
  const Array<T> condensed = Pdist(x, metric);
  auto next = condensed.values().begin();
  for (int64_t i = 0; i < n; ++i) {
    ASSERT_TRUE(KeepsPromise(matrix[i][i], ExactPair(x[i], x[i], metric)));
    for (int64_t j = i + 1; j < n; ++j) {
      const Exact exact = ExactPair(x[i], x[j], metric);
      ASSERT_TRUE(KeepsPromise(matrix[i][j], exact)) << i << ", " << j << " of " << n;
      ASSERT_TRUE(KeepsPromise(*next++, exact)) << i << ", " << j << " of " << n;
      ASSERT_TRUE(matrix[i][j] == matrix[j][i] ||
                  (std::isnan(exact.value) && std::isnan(matrix[j][i])));
    }
  }
}

// Each gradient is also asked for alone.
template <class T>
void ExpectExactGradients(const Array<T>& x, const Array<T>& y, calipers_metric metric,
                          const Cloud& grads = {}) {
  const auto grad = Points<T>(x.size(0), y.size(0), 9, grads);
  const auto dist = Cdist(x, &y, metric);
  ExactGradient of_x(x.size(0), x.size(1));
  ExactGradient of_y(y.size(0), y.size(1));
  for (int64_t i = 0; i < x.size(0); ++i) {
    for (int64_t j = 0; j < y.size(0); ++j) AddPair(x, i, y, j, grad[i][j], metric, of_x, of_y);
  }
  for (const auto& [wants_x, wants_y] : {std::pair(true, true), {true, false}, {false, true}}) {
    const auto grad_x = Like(x);
    const auto grad_y = Like(y);
    Compute(calipers_plan_cdist_backward, grad.get(), x.get(), y.get(), metric, dist.get(),
            wants_x ? grad_x.get() : nullptr, wants_y ? grad_y.get() : nullptr);
    if (wants_x) of_x.ExpectNear(grad_x, metric.p);
    if (wants_y) of_y.ExpectNear(grad_y, metric.p);
  }
}

template <class T>
Array<T> SelfGradient(const Array<T>& grad, const Array<T>& x, calipers_metric metric) {
  auto grad_x = Like(x);
  Compute(calipers_plan_cdist_backward, grad.get(), x.get(), nullptr, metric,
          Cdist<T>(x, nullptr, metric).get(), grad_x.get(), nullptr);
  return grad_x;
}

template <class T>
void ExpectExactGradientsAgainstItself(const Array<T>& x, calipers_metric metric) {
  const int64_t n = x.size(0);
  const auto grad = Points<T>(n, n, 9);
  const Array<T> condensed_grad({n * (n - 1) / 2});
  ExactGradient of_matrix(n, x.size(1));
  ExactGradient of_condensed(n, x.size(1));
  auto next = condensed_grad.values().begin();
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      AddPair(x, i, x, j, grad[i][j], metric, of_matrix, of_matrix);
      if (i < j) AddPair(x, i, x, j, *next++ = grad[i][j], metric, of_condensed, of_condensed);
    }
  }
  of_matrix.ExpectNear(SelfGradient(grad, x, metric), metric.p);
  const auto grad_x = Like(x);
  Compute(calipers_plan_pdist_backward, condensed_grad.get(), x.get(), metric,
          Pdist(x, metric).get(), grad_x.get());
  of_condensed.ExpectNear(grad_x, metric.p);
}

// The rows of a matrix, dealt into batches of this shape.
template <class T>
calipers_tensor Batched(const Array<T>& rows, Shape shape) {
  shape.push_back(rows.size(0) / ElementsOf(shape));
  shape.push_back(rows.size(1));
  return ContiguousTensor(rows.get()->data, shape, rows.get()->dtype);
}

// The numbers of batches that both sets have, that x has alone, and that y has alone.
struct Batches {
  Shape OfX() const { return {1, shared, x_alone}; }
  Shape OfY() const { return {y_alone, shared, 1}; }
  Shape OfPairs() const { return {y_alone, shared, x_alone}; }

  int64_t XBatchOf(int64_t batch) const { return batch % (shared * x_alone); }
  int64_t YBatchOf(int64_t batch) const { return batch / x_alone; }

  int64_t shared, x_alone = 1, y_alone = 1;
};

// Checks the distances and the gradients. With n = 0, x is taken against itself.
template <class T>
void ExpectExactInBatches(const Batches& batches, int64_t m, int64_t n, int64_t d,
                          calipers_metric metric, const Cloud& cloud = {}) {
  const bool self = n == 0;
  n = self ? m : n;
  const auto x = Points<T>(ElementsOf(batches.OfX()) * m, d, 1, cloud);
  const auto y = self ? x : Points<T>(ElementsOf(batches.OfY()) * n, d, 2, cloud);
  const auto grad = Points<T>(ElementsOf(batches.OfPairs()) * m, n, 3);
  const auto dist = Like(grad), grad_x = Like(x), grad_y = Like(y), lone_grad_y = Like(y);
  const auto xs = Batched(x, batches.OfX()), grad_xs = Batched(grad_x, batches.OfX());
  const auto ys = Batched(y, batches.OfY()), grad_ys = Batched(grad_y, batches.OfY());
  const auto grads = Batched(grad, batches.OfPairs()), dists = Batched(dist, batches.OfPairs());
  Compute(calipers_plan_cdist, &xs, self ? nullptr : &ys, metric, &dists);
  Compute(calipers_plan_cdist_backward, &grads, &xs, self ? nullptr : &ys, metric, &dists, &grad_xs,
          self ? nullptr : &grad_ys);

  ExactGradient of_x(x.size(0), d);
  ExactGradient of_y(y.size(0), d);
  for (int64_t row = 0; row < grad.size(0); ++row) {
    const int64_t i = batches.XBatchOf(row / m) * m + row % m;
    for (int64_t column = 0; column < n; ++column) {
      const int64_t j = batches.YBatchOf(row / m) * n + column;
      ASSERT_TRUE(KeepsPromise(dist[row][column], ExactPair(x[i], y[j], metric)));
      AddPair(x, i, y, j, grad[row][column], metric, of_x, self ? of_x : of_y);
    }
  }
  of_x.ExpectNear(grad_x, metric.p);
  if (self) return;
  of_y.ExpectNear(grad_y, metric.p);
  const auto lone_grad_ys = Batched(lone_grad_y, batches.OfY());
  Compute(calipers_plan_cdist_backward, &grads, &xs, &ys, metric, &dists, nullptr, &lone_grad_ys);
  of_y.ExpectNear(lone_grad_y, metric.p);
}

}  // namespace calipers::test

// Runs knn, Chamfer and their gradient, and compares the results with the reference.
#pragma once

#include "distance_checks.h"

namespace calipers::test {

template <class T>
struct Found {
  Found(int64_t rows, int64_t k) : distances({rows, k}), indices({rows, k}, CALIPERS_INT64) {}

  bool operator==(const Found& other) const {
    return distances.SameBits(other.distances) && indices.SameBits(other.indices);
  }

  Array<T> distances;
  Array<int64_t> indices;
};

template <class T>
Found<T> Knn(const Array<T>& x, const Array<T>& y, int64_t k, calipers_metric metric,
             bool exclude_self = false) {
  Found<T> found(x.size(0), k);
  Compute(calipers_plan_knn, x.get(), y.get(), nullptr, nullptr, metric, exclude_self,
          found.distances.get(), found.indices.get());
  return found;
}

// Gives the nearest points of x, and those of y.
template <class T>
std::array<Found<T>, 2> Chamfer(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  const Found<T> of_x(x.size(0), 1);
  const Found<T> of_y(y.size(0), 1);
  Compute(calipers_plan_chamfer, x.get(), y.get(), nullptr, nullptr, metric, of_x.distances.get(),
          of_x.indices.get(), of_y.distances.get(), of_y.indices.get());
  return {of_x, of_y};
}

inline bool IsNearer(Wide a, Wide b, calipers_metric metric) {
  if (std::isnan(b)) return !std::isnan(a);
  return metric.kind == CALIPERS_INNER_PRODUCT ? a > b : a < b;
}

// Distances are exact and sorted, ties go by index, and no point that was left out is nearer.
template <class T>
void ExpectTrueNeighbours(const Array<T>& x, const Array<T>& y, int64_t k, calipers_metric metric,
                          bool exclude_self = false) {
  const Found<T> found = Knn(x, y, k, metric, exclude_self);
  for (int64_t i = 0; i < x.size(0); ++i) {
    std::vector<Exact> exact(y.size(0));
    for (int64_t j = 0; j < y.size(0); ++j) exact[j] = ExactPair(x[i], y[j], metric);
    std::vector<Exact> sorted = exact;
    if (exclude_self) sorted.erase(sorted.begin() + i);
    std::ranges::sort(
        sorted, [&](Wide a, Wide b) { return IsNearer(a, b, metric); }, &Exact::value);
    for (int64_t rank = 0; rank < k; ++rank) {
      const T distance = found.distances[i][rank];
      const int64_t j = found.indices[i][rank];
      ASSERT_TRUE(j >= 0 && j < y.size(0) && !(exclude_self && j == i))
          << j << " at rank " << rank << " of " << k << ", metric " << metric.kind
          << ", p = " << metric.p;
      ASSERT_TRUE(KeepsPromise(distance, exact[j]));
      sorted[rank].size = std::max(sorted[rank].size, exact[j].size);
      ASSERT_TRUE(KeepsPromise(distance, sorted[rank])) << "neighbour " << rank << " of " << i;
      if (rank == 0) continue;
      const T before = found.distances[i][rank - 1];
      const bool tie = before == distance || (std::isnan(before) && std::isnan(distance));
      ASSERT_TRUE(tie ? found.indices[i][rank - 1] < j : IsNearer(before, distance, metric));
    }
  }
}

// With k = n nothing is screened out, so a smaller k must give the start of that result, bit for
// bit.
template <class T>
void ExpectScreeningChangesNothing(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  const Found<T> all = Knn(x, y, y.size(0), metric);
  for (const int64_t k : {1, 2, 7, 40, 100}) {
    const Found<T> some = Knn(x, y, k, metric);
    for (int64_t i = 0; i < x.size(0); ++i) {
      ASSERT_TRUE(std::ranges::equal(some.indices[i], all.indices[i].first(k)))
          << "row " << i << ", k = " << k << ", metric " << metric.kind << ", p = " << metric.p;
    }
  }
  const auto [of_x, of_y] = Chamfer(x, y, metric);
  EXPECT_TRUE(of_x == Knn(x, y, 1, metric));
  EXPECT_TRUE(of_y == Knn(y, x, 1, metric));
}

// Gives what each kind of search finds. Every route must give the same bits.
template <class T>
std::array<Found<T>, 5> SearchResults(const Array<T>& x, const Array<T>& y,
                                      calipers_metric metric) {
  const auto [of_x, of_y] = Chamfer(x, y, metric);
  return {Knn(x, y, 1, metric), Knn(x, y, 7, metric), Knn(x, x, 3, metric, true), of_x, of_y};
}

template <class T>
void ExpectExactSearchGradients(const Array<T>& x, const Array<T>& y, int64_t k,
                                calipers_metric metric) {
  const Found<T> found = Knn(x, y, k, metric);
  const auto grad = Points<T>(x.size(0), k, 3);
  ExactGradient of_x(x.size(0), x.size(1));
  ExactGradient of_y(y.size(0), y.size(1));
  for (int64_t i = 0; i < x.size(0); ++i) {
    for (int64_t rank = 0; rank < k; ++rank)
      AddPair(x, i, y, found.indices[i][rank], grad[i][rank], metric, of_x, of_y);
  }
  const auto grad_x = Like(x), grad_y = Like(y);
  Compute(calipers_plan_knn_backward, grad.get(), x.get(), y.get(), metric, found.indices.get(),
          grad_x.get(), grad_y.get());
  of_x.ExpectNear(grad_x, metric.p);
  of_y.ExpectNear(grad_y, metric.p);
}

}  // namespace calipers::test

#include "search_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class Neighbours : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(Neighbours);

TEST_P(Neighbours, EveryMetricOnEachRoute) {
  for (const calipers_metric metric : EveryKindOfMetric()) {
    ForBothPrecisions([&]<class T>(T) {
      {
        const ForcedRoute route("single pairs, swapped");
        ExpectTrueNeighbours(Points<T>(2, 40, 1), Points<T>(70, 40, 2), 5, metric);
        ExpectTrueNeighbours(Points<T>(70, 9, 1), Points<T>(3, 9, 2), 1, metric);
      }
      const ForcedRoute route(metric.kind == CALIPERS_INNER_PRODUCT ? "product" : "direct");
      ExpectTrueNeighbours(Points<T>(13, 3, 1), Points<T>(90, 3, 2), 3, metric);
      const auto x = Points<T>(30, 2, 1, {.whole = true});
      ExpectTrueNeighbours(x, x, 29, metric, true);
      ExpectTrueNeighbours(x, x, 4, metric, true);
    });
  }
}

TEST_P(Neighbours, SizesAroundEveryTileEdge) {
  for (const int64_t m : {1, 5, 6, 7, 241}) {
    for (const int64_t n : {1, 2, 15, 16, 17, 63, 64, 65, 257, 1025}) {
      for (const int64_t k : {int64_t{1}, (n + 2) / 3, n}) {
        ExpectTrueNeighbours(Points<float>(m, 2, 1), Points<float>(n, 2, 2), k, Minkowski(2));
      }
    }
  }
  ExpectTrueNeighbours(Points<float>(3, 0, 1), Points<float>(50, 0, 2), 4, Minkowski(2));
}

TEST_P(Neighbours, ScreeningChangesNothing) {
  const ExpectedWays ways("direct, product, refused, " + BestScreen());
  const Cloud awkward[] = {
      {},           {.offset = 30000}, {.clusters = 20}, {.scale = 0.3, .whole = true},
      {.scale = 0}, {.scale = 1e-25},  {.scale = 1e19}};
  for (const Cloud& cloud : awkward) {
    for (const calipers_metric metric : {Minkowski(0.02), Minkowski(1), Minkowski(2), Minkowski(60),
                                         Minkowski(kInfinity), kSquaredEuclidean, kCosine}) {
      ExpectScreeningChangesNothing(Points<float>(13, 3, 1, cloud), Points<float>(300, 3, 2, cloud),
                                    metric);
    }
    for (const calipers_metric metric : {Minkowski(2), kCosine}) {
      ExpectScreeningChangesNothing(Points<float>(130, 140, 1, cloud),
                                    Points<float>(270, 140, 2, cloud), metric);
    }
  }
  ExpectScreeningChangesNothing(Points<double>(250, 70, 1, {.clusters = 20}),
                                Points<double>(150, 70, 2, {.clusters = 20}), Minkowski(2));
  ExpectScreeningChangesNothing(Points<float>(500, 2, 1), Points<float>(4200, 2, 2), Minkowski(2));
}

// Coordinates half a code apart round as far as they can, and all pairs are nearly tied.
TEST_P(Neighbours, RoundingToIntegersChangesNothing) {
  if (!HasIntegerForm()) GTEST_SKIP() << "this processor has no integer form";
  const ForcedRoute route("integer");
  for (const int64_t d : {5, 8, 33, 600}) {
    for (const float nudge : {1e-7F, 1e-5F, 1e-4F}) {
      const auto x = Points<float>(120, d, 1, {.scale = nudge});
      const auto y = Points<float>(200, d, 2, {.scale = nudge});
      for (int64_t i = 0; i < 120; ++i) x[i][i % 2] += i % 3 == 0 ? 1 : 1000;
      for (int64_t j = 0; j < 200; ++j) y[j][2 + j % (d - 2)] += j % 4 < 2 ? 1 : -1;
      ExpectScreeningChangesNothing(x, y, Minkowski(2));
    }
    const auto x = Points<float>(120, d, 1);
    const auto y = Points<float>(1300, d, 2);
    for (float& value : y[5]) value *= 1e-30F;
    for (float& value : y[1200]) value *= 1e30F;
    for (float& value : x[50]) value *= 1e30F;
    for (float& value : x[7]) value *= 1e4F;
    ExpectScreeningChangesNothing(x, y, Minkowski(2));
  }
}

TEST_P(Neighbours, PowersFarOutOfRange) {
  for (const double scale : {1e-30, 1e30}) {
    for (const double p : {1e4, 1e6, 3e7}) {
      ExpectTrueNeighbours(Points<float>(13, 3, 1, {scale}), Points<float>(300, 3, 2, {scale}), 7,
                           Minkowski(p));
    }
  }
}

TEST_P(Neighbours, EverCloserCandidates) {
  const Array<float> line({5000, 1});
  std::iota(line.values().rbegin(), line.values().rend(), 0.0F);
  for (const int64_t k : {1, 10, 300})
    ExpectTrueNeighbours(Points<float>(8, 1, 1), line, k, Minkowski(2));
}

TEST_P(Neighbours, NanSortsLast) {
  for (const int64_t d : {2, 70}) {
    const auto x = Points<float>(130, d, 1);
    const auto y = Points<float>(140, d, 2);
    for (int64_t j = 0; j < 140; j += 3) y[j][1] = j % 2 == 0 ? -std::nanf("") : std::nanf("7");
    y[4][0] = std::numeric_limits<float>::infinity();
    x[7][0] = std::nanf("");
    for (const int64_t k : {1, 10, 120}) ExpectTrueNeighbours(x, y, k, Minkowski(2));
    ExpectScreeningChangesNothing(x, y, Minkowski(2));
  }
}

TEST_P(Neighbours, SameResultForEveryThreadCount) {
  for (const auto& [m, n, d] :
       {std::array<int64_t, 3>{1, 60000, 32}, {30000, 5, 8}, {300, 3000, 70}}) {
    const auto x = Points<float>(m, d, 1, {.scale = 0.5, .whole = true});
    const auto y = Points<float>(n, d, 2, {.scale = 0.5, .whole = true});
    Check(calipers_set_num_threads(1));
    const Found<float> expected = Knn(x, y, 5, Minkowski(2));
    for (const int threads : {2, 16}) {
      Check(calipers_set_num_threads(threads));
      EXPECT_TRUE(Knn(x, y, 5, Minkowski(2)) == expected);
    }
    EXPECT_EQ(WorkersAskedFor(calipers_plan_knn, x.get(), y.get(), nullptr, nullptr, Minkowski(2),
                              0, expected.distances.get(), expected.indices.get()),
              4);
  }
}

TEST_P(Neighbours, GradientIsThatOfTheChosenPairs) {
  for (const calipers_metric metric : EveryKindOfMetric()) {
    for (const double scale : {1.0, 1e-41}) {
      if (scale != 1 && (metric.p < 1 || metric.kind != CALIPERS_MINKOWSKI)) continue;
      ExpectExactSearchGradients(Points<float>(300, 19, 1, {scale}),
                                 Points<float>(4, 19, 2, {scale}), 2, metric);
    }
  }
}

TEST_P(Neighbours, ChamferWithAnEmptyCloud) {
  const auto cloud = Points<float>(5, 3, 1), empty = Points<float>(0, 3, 1);
  for (const calipers_metric metric : {kSquaredEuclidean, kInnerProduct}) {
    const double farthest = metric.kind == CALIPERS_INNER_PRODUCT ? -kInfinity : kInfinity;
    for (const auto& found : {Chamfer(cloud, empty, metric)[0], Chamfer(empty, cloud, metric)[1]}) {
      EXPECT_EQ(std::ranges::count(found.distances.values(), farthest), 5);
      EXPECT_EQ(std::ranges::count(found.indices.values(), -1), 5);
      const auto grad_x = Like(cloud);
      Compute(calipers_plan_knn_backward, Points<float>(5, 1, 2).get(), cloud.get(), empty.get(),
              metric, found.indices.get(), grad_x.get(), Like(empty).get());
      EXPECT_EQ(std::ranges::count(grad_x.values(), 0), 15);
    }
    Chamfer(empty, empty, metric);
  }
}

TEST(NeighbourWorkspace, TheGradientTakesAtMostSixteenBytesForEachChosenPair) {
  if (!OnCpu())
    GTEST_SKIP() << "a GPU adds the workspace's alignment, and for cosine the unit rows";
  const int64_t n = 100000, k = 10;
  const calipers_tensor grad = Unbacked(1, n, k), indices = Unbacked(2, n, k, CALIPERS_INT64);
  const calipers_tensor points = Unbacked(3, n, 64);
  const calipers_tensor grad_x = Unbacked(4, n, 64), grad_y = Unbacked(5, n, 64);
  const calipers_context context = {nullptr, nullptr, 8};
  for (const calipers_metric metric : EveryKindOfMetric()) {
    const Plan plan(calipers_plan_knn_backward, &context, &grad, &points, &points, metric, &indices,
                    &grad_x, &grad_y);
    EXPECT_LE(plan.WorkspaceSize(), 16 * n * k);
  }
}

TEST(NeighbourWorkspace, DoesNotGrowWithThePairs) {
  const calipers_tensor x = Unbacked(1, 40000, 16);
  const calipers_tensor y = Unbacked(2, 100000, 16);
  const calipers_tensor distances = Unbacked(3, 40000, 8);
  const calipers_tensor indices = Unbacked(4, 40000, 8, CALIPERS_INT64);
  const calipers_context context = {nullptr, nullptr, 32};
  const Plan plan(calipers_plan_knn, &context, &x, &y, nullptr, nullptr, Minkowski(2), 0,
                  &distances, &indices);
  EXPECT_LT(plan.WorkspaceSize(), size_t{16} << 20);
}

}  // namespace
}  // namespace calipers::test

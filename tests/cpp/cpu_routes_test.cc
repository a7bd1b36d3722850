// Every way of every operator on the CPU: forced with each metric that it is open to, and reached
// by planning at a typical size.

#include "search_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class CpuRoutes : public OnEachInstructionSet {
 protected:
  void SetUp() override {
    OnEachInstructionSet::SetUp();
    if (!OnCpu()) GTEST_SKIP();
  }
};
ON_EACH_INSTRUCTION_SET(CpuRoutes);

constexpr calipers_metric kMultiplying[] = {kEuclidean, kSquaredEuclidean, kCosine, kInnerProduct};

// The inner product's own step is that of the product form.
std::string PackedWayOf(calipers_metric metric) {
  return metric.kind == CALIPERS_INNER_PRODUCT ? "product" : "direct";
}

// Calls body(T{}, metric) with each of the metrics, for float and for double.
template <class Metrics, class Body>
void ForEachMetric(const Metrics& metrics, const Body& body) {
  for (const calipers_metric metric : metrics) {
    SCOPED_TRACE(testing::Message() << "metric " << metric.kind << ", p = " << metric.p);
    ForBothPrecisions([&](auto zero) { body(zero, metric); });
  }
}

// The same points, column after column.
template <class T>
struct Scattered {
  explicit Scattered(const Array<T>& points) : memory(Like(points)), tensor(*memory.get()) {
    tensor.strides[0] = 1;
    tensor.strides[1] = points.size(0);
    Cast(*points.get(), tensor);
  }

  Array<T> memory;
  calipers_tensor tensor;
};

TEST(Routes, OnlyWaysThatPlanningChoosesCanBeForced) {
  EXPECT_EQ(calipers_force_route("direct, scenic"), CALIPERS_BAD_VALUE);
  EXPECT_STREQ(calipers_last_error(), "force_route: no route takes the way 'scenic'");
  EXPECT_EQ(calipers_force_route("repaired"), CALIPERS_BAD_VALUE);
  EXPECT_EQ(calipers_way_name(-1), nullptr);
  EXPECT_EQ(calipers_way_count(1000), 0);
}

// ---- cdist and pdist ----

TEST_P(CpuRoutes, EachPairIsCountedOnceOnAnyNumberOfThreads) {
  const auto x = Points<float>(300, 70, 1), y = Points<float>(500, 70, 2);
  Check(calipers_set_num_threads(3));
  for (const char* way : {"single pairs", "direct", "product"}) {
    const ForcedWays forced(way);
    const int64_t before = PairsThatWent(way);
    Cdist(x, &y, kEuclidean);
    EXPECT_EQ(PairsThatWent(way) - before, 300 * 500) << way;
  }
}

template <class T>
void ExpectExactMatrices(const std::string& form, calipers_metric metric) {
  const auto x = Points<T>(13, 21, 1), y = Points<T>(19, 21, 2);
  for (const std::string& ways : {form, form + ", swapped"}) {
    const ForcedRoute route(ways);
    ExpectExactDistances(x, y, metric);
  }
  const ForcedRoute route(form + ", mirrored");
  ExpectExactAgainstItself(y, metric);
}

TEST_P(CpuRoutes, MatricesInEachForm) {
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    ExpectExactMatrices<T>("single pairs", metric);
    ExpectExactMatrices<T>(PackedWayOf(metric), metric);
  });
  ForEachMetric(kMultiplying, []<class T>(T, calipers_metric metric) {
    ExpectExactMatrices<T>("product", metric);
  });
}

TEST_P(CpuRoutes, ACopyOfAScatteredYChangesNoBit) {
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    const auto x = Points<T>(7, 9, 1), y = Points<T>(70, 9, 2);
    const Scattered<T> scattered(y);
    const ForcedWays forced("copied");
    {
      const ExpectedWays ways("copied");
      const Array<T> out({7, 70});
      Compute(calipers_plan_cdist, x.get(), &scattered.tensor, metric, out.get());
      EXPECT_TRUE(out.SameBits(Cdist(x, &y, metric)));
    }
    {
      const ExpectedWays ways("copied");
      const Array<T> out({70 * 69 / 2});
      Compute(calipers_plan_pdist, &scattered.tensor, metric, out.get());
      EXPECT_TRUE(out.SameBits(Pdist(y, metric)));
    }
    const ExpectedWays ways("copied");
    const Found<T> found(7, 3);
    Compute(calipers_plan_knn, x.get(), &scattered.tensor, nullptr, nullptr, metric, 0,
            found.distances.get(), found.indices.get());
    EXPECT_TRUE(found == Knn(x, y, 3, metric));
  });
}

TEST_P(CpuRoutes, BatchLanesForwardAndBackward) {
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    const ForcedWays forced("batch lanes");
    // Only packing normalises rows, and lanes are not packed.
    const ExpectedWays ways(metric.kind == CALIPERS_COSINE
                                ? "no batch lanes"
                                : "batch lanes, no direct, no product, no column lanes");
    ExpectExactInBatches<T>({3}, 2, 5, 7, metric);
    ExpectExactInBatches<T>({2}, 4, 0, 3, metric);
  });
}

TEST_P(CpuRoutes, CloseOrHugeRowsAreRepairedOrRefused) {
  ForEachMetric(std::array{kEuclidean, kSquaredEuclidean, kCosine}, []<class T>(T, auto metric) {
    const ForcedWays forced("product");
    const auto x = Points<T>(13, 40, 1), y = Points<T>(50, 40, 2);
    for (int64_t k = 0; k < 40; ++k) y[4][k] = x[7][k] + T(1e-4) * y[4][k];
    {
      const ExpectedWays ways("product, repaired, no refused");
      ExpectExactDistances(x, y, metric);
    }
    const ExpectedWays ways("refused, direct, no product");
    ExpectExactDistances(Points<T>(13, 40, 1, {.clusters = 3}),
                         Points<T>(50, 40, 2, {.clusters = 3}), metric);
  });
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    const bool overflows =
        metric.p > 1 && metric.p < kInfinity && metric.kind <= CALIPERS_SQEUCLIDEAN;
    if (!overflows && metric.kind != CALIPERS_INNER_PRODUCT) return;
    const Cloud huge = {std::pow(std::numeric_limits<T>::max(), 0.9)};
    for (const std::string& way : {std::string("single pairs"), PackedWayOf(metric)}) {
      const ForcedRoute route(way);
      const ExpectedWays ways("repaired");
      ExpectExactDistances(Points<T>(7, 5, 1, huge), Points<T>(9, 5, 2, huge), metric);
    }
  });
}

TEST_P(CpuRoutes, MatricesAtTypicalSizes) {
  const auto expect = [](const char* ways, int64_t m, int64_t n, int64_t d, double p) {
    const ExpectedWays expected(ways);
    const auto y = Points<float>(n, d, 2);
    Cdist(Points<float>(m, d, 1), &y, Minkowski(p));
  };
  expect("single pairs, no direct", 1, 500, 128, 2);
  expect("direct, no product, no swapped, no repaired", 300, 200, 16, 2);
  expect("direct, no product", 300, 200, 128, 1);
  expect("product, no direct, no refused, no mirrored, no copied", 300, 200, 128, 2);
  expect("swapped", 1000, 3, 3, 2);
  const auto x = Points<float>(200, 128, 1);
  {
    const ExpectedWays ways("direct, mirrored");
    Cdist<float>(x, nullptr, Minkowski(1));
  }
  {
    const ExpectedWays ways("product, copied");
    api::Pdist(Scattered(x).tensor, *Array<float>({200 * 199 / 2}).get());
  }
  const ExpectedWays ways(
      "batch lanes, no single pairs, no direct, no column lanes, no pair lanes");
  ExpectExactInBatches<float>({100}, 4, 4, 3, kEuclidean);
}

// ---- Their gradients ----

TEST_P(CpuRoutes, GradientsWithColumnsOrPairsInTheLanes) {
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    for (const char* way : {"column lanes", "pair lanes"}) {
      {
        const ForcedRoute route(way);
        const ExpectedWays ways("swapped, no masked, no rescaled, no nearly parallel");
        ExpectExactGradients(Points<T>(5, 7, 1), Points<T>(18, 7, 2), metric);
      }
      const ForcedRoute route(way);
      ExpectExactGradientsAgainstItself(Points<T>(9, 7, 1), metric);
    }
  });
}

TEST_P(CpuRoutes, GradientsThatNeedCare) {
  for (const char* way : {"column lanes", "pair lanes"}) {
    ForEachMetric(std::array{Minkowski(1.5), kEuclidean, Minkowski(7.3)},
                  [&]<class T>(T, auto metric) {
                    const Cloud tiny = {std::numeric_limits<T>::denorm_min() * 1000.0};
                    const auto x = Points<T>(5, 7, 1, tiny), y = Points<T>(18, 7, 2, tiny);
                    {
                      const ForcedRoute route(way);
                      const ExpectedWays ways("rescaled");
                      ExpectExactGradients(x, y, metric);
                    }
                    const ExpectedWays ways("chosen pairs, rescaled");
                    ExpectExactSearchGradients(x, y, 2, metric);
                  });
    const ForcedRoute route(way);
    {
      // Rounding the unit rows takes a tenth of their difference, and the gradient is that small.
      const ExpectedWays ways("nearly parallel");
      const Cloud cone = {.scale = 1e-6, .offset = 1};
      const auto x = Points<float>(1, 7, 1, cone), y = Points<float>(1, 7, 2, cone);
      const auto grad_x = Like(x);
      Compute(calipers_plan_cdist_backward, Points<float>(1, 1, 1, {0, 1}).get(), x.get(), y.get(),
              kCosine, Cdist(x, &y, kCosine).get(), grad_x.get(), nullptr);
      const std::vector slopes = CosineSlopes(x[0], y[0]);
      const Wide largest = std::max(std::ranges::max(slopes), -std::ranges::min(slopes));
      for (int k = 0; k < 7; ++k)
        EXPECT_LE(std::abs(grad_x[0][k] - slopes[k]), kTolerance<float> * largest);
    }
    const ExpectedWays ways("masked");
    const auto x = Points<float>(3, 7, 1);
    x[1][2] = std::nanf("");
    const auto grad_x = SelfGradient(Points<float>(3, 3, 1, {.scale = 0}), x, kEuclidean);
    EXPECT_EQ(std::ranges::count(grad_x.values(), 0), 21);
  }
}

TEST_P(CpuRoutes, GradientsAtTypicalSizes) {
  for (const auto& [ways, d] :
       {std::pair("column lanes, no pair lanes", 64), {"pair lanes, no column lanes", 2}}) {
    const ExpectedWays expected(ways);
    SelfGradient(Points<float>(256, 256, 3), Points<float>(256, d, 1), kEuclidean);
  }
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    const ExpectedWays ways("chosen pairs, no rescaled");
    ExpectExactSearchGradients(Points<T>(9, 5, 1), Points<T>(11, 5, 2), 3, metric);
  });
}

// ---- Searches ----

// The points of y fill several blocks, so that there are lists to merge.
template <class T>
void ExpectSameNeighbours(const std::vector<std::string>& routes, calipers_metric metric) {
  const auto x = Points<T>(8, 9, 1), y = Points<T>(1030, 9, 2, {.scale = 2, .whole = true});
  const auto expected = [&] {
    const ForcedRoute route("single pairs");
    ExpectTrueNeighbours(x, Points<T>(20, 9, 2), 7, metric);
    return SearchResults(x, y, metric);
  }();
  for (const std::string& ways : routes) {
    for (const char* more : {"", ", swapped", ", merged"}) {
      const ForcedRoute route(ways + more);
      EXPECT_TRUE(SearchResults(x, y, metric) == expected);
    }
  }
}

TEST_P(CpuRoutes, SearchesInEachForm) {
  ForEachMetric(EveryKindOfMetric(), []<class T>(T, calipers_metric metric) {
    ExpectSameNeighbours<T>({"single pairs", PackedWayOf(metric)}, metric);
  });
  ForEachMetric(kMultiplying, []<class T>(T, calipers_metric metric) {
    ExpectSameNeighbours<T>({"product", BestScreen()}, metric);
  });
}

// Codes give way only once they have failed, which CpuScreens tests.
TEST_P(CpuRoutes, ProductsRefuseWhatTheyCannotTellApart) {
  const Cloud three_points = {.scale = 1000, .clusters = 3};
  const ForcedWays forced("product");
  const ExpectedWays ways("refused, direct, no product");
  ExpectTrueNeighbours(Points<float>(13, 40, 1, three_points),
                       Points<float>(90, 40, 2, three_points), 3, kEuclidean);
}

TEST_P(CpuRoutes, SearchesAtTypicalSizes) {
  const auto expect = []<class T>(T, const std::string& ways, int64_t m, int64_t n, int64_t d,
                                  int64_t k, calipers_metric metric) {
    const ExpectedWays expected(ways);
    Knn(Points<T>(m, d, 1), Points<T>(n, d, 2), k, metric);
  };
  Check(calipers_set_num_threads(2));
  expect(0.F, "single pairs, merged", 1, 5000, 64, 5, kEuclidean);
  expect(0.F, "direct", 200, 500, 16, 5, Minkowski(3));
  if (BestScreen() == "integer") {
    expect(0.F, "integer, no refused", 200, 500, 16, 5, Minkowski(1));
    expect(0.F, "query lanes, no refused", 2000, 1000, 6, 1, kEuclidean);
  }
  expect(0.F, "swapped", 1000, 3, 8, 1, Minkowski(3));
  for (const calipers_metric metric : kMultiplying) {
    expect(0.F, BestScreen() + ", no refused", 130, 500, 64, 5, metric);
    expect(0.0, BestScreen() + ", no refused", 130, 500, 64, 5, metric);
  }
  const ExpectedWays ways("copied");
  const auto x = Points<float>(200, 16, 1);
  const Found<float> found(200, 5);
  api::Knn(*x.get(), Scattered(x).tensor, *found.distances.get(), *found.indices.get());
}

// ---- Sides that change places ----

TEST_P(CpuRoutes, SwappedSidesKeepTheirBroadcastBatches) {
  const Batches batches = {.shared = 2, .x_alone = 3, .y_alone = 4};
  for (const char* form : {"single pairs", "direct", "product"}) {
    const ForcedRoute route(std::string(form) + ", swapped");
    for (const Batches& some : {batches, Batches{1, 3, 1}, Batches{1, 1, 3}}) {
      ExpectExactInBatches<float>(some, 7, 2, 24, kEuclidean);
    }
  }
  const auto x = Points<float>(2 * 3 * 7, 5, 1), y = Points<float>(4 * 2 * 6, 5, 2);
  const Array<int64_t> x_lengths({2, 3}, CALIPERS_INT64), y_lengths({4, 2, 1}, CALIPERS_INT64);
  std::iota(x_lengths.values().begin(), x_lengths.values().end(), 2);
  std::ranges::copy(std::array{6, 0, 1, 2, 3, 4, 5, 6}, y_lengths.values().begin());
  const auto search = [&](const char* ways) {
    const ForcedRoute route(ways);
    const Found<float> found(24 * 7, 1);
    const auto xs = Batched(x, batches.OfX()), ys = Batched(y, batches.OfY());
    const auto distances = Batched(found.distances, batches.OfPairs());
    const auto indices = Batched(found.indices, batches.OfPairs());
    Compute(calipers_plan_knn, &xs, &ys, x_lengths.get(), y_lengths.get(), kEuclidean, 0,
            &distances, &indices);
    return found;
  };
  EXPECT_TRUE(search("direct, swapped") == search("direct"));
}

}  // namespace
}  // namespace calipers::test

// The metrics that have names of their own, and scaled columns.

#include "search_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class Metrics : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(Metrics);

TEST_P(Metrics, EachRouteWhateverTheOffsetOrClustering) {
  for (const calipers_metric metric : {kSquaredEuclidean, kCosine}) {
    const ExpectedWays ways("single pairs, direct, product");
    for (const Cloud& cloud :
         {Cloud{}, Cloud{.offset = 3}, Cloud{.offset = 30000}, Cloud{.clusters = 12}}) {
      for (const auto& [m, n, d] :
           {std::array<int64_t, 3>{1, 9, 300}, {25, 70, 3}, {9, 9, 1}, {129, 131, 133}}) {
        ForBothPrecisions([&, m = m, n = n, d = d]<class T>(T) {
          ExpectExactDistances(Points<T>(m, d, 1, cloud), Points<T>(n, d, 2, cloud), metric);
        });
      }
    }
  }
}

TEST_P(Metrics, NoEarlyOverflowOrUnderflow) {
  ForBothPrecisions([]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const double root = std::sqrt(double{Limits::min()});
    for (const double scale :
         {Limits::denorm_min() * 100.0, root / 4, 1 / root, Limits::max() / 8.0}) {
      for (const int64_t m : {1, 25}) {
        ExpectExactDistances(Points<T>(m, 40, 1, {scale}), Points<T>(20, 40, 2, {scale}),
                             kSquaredEuclidean);
        ExpectExactDistances(Points<T>(m, 40, 1, {scale}), Points<T>(20, 40, 2), kCosine);
      }
    }
  });
}

TEST_P(Metrics, CosineOfNearlyParallelRows) {
  ForBothPrecisions([]<class T>(T) {
    const auto x = Points<T>(40, 21, 1);
    const auto y = Points<T>(40, 21, 2);
    for (int64_t i = 0; i < 40; ++i) {
      for (int64_t k = 0; k < 21; ++k)
        y[i][k] = 3 * x[i][k] + std::ldexp(y[i][k], -2 * static_cast<int>(i));
    }
    ExpectExactDistances(x, y, kCosine);
    const auto whole = Points<T>(40, 2, 1, {.scale = 2, .whole = true});
    ExpectExactDistances(whole, whole, kCosine);
    const auto cone = Points<T>(20, 5, 1, {.offset = 1e6});
    const auto matrix = Cdist<T>(cone, nullptr, kCosine);
    for (int i = 0; i < 20; ++i) {
      for (int j = 0; j < 20; ++j) ASSERT_EQ(matrix[i][j], i == j ? 0 : matrix[j][i]);
    }
  });
}

TEST_P(Metrics, CosineLiesBetweenZeroAndTwo) {
  ForBothPrecisions([]<class T>(T) {
    for (const int64_t d : {1, 3, 70}) {
      const auto x = Points<T>(40, d, 1);
      for (int64_t i = 0; i < 20; ++i) {
        for (int64_t k = 0; k < d; ++k) x[20 + i][k] = (i % 4 == 0 ? 3 : -3) * x[i][k];
      }
      for (const char* ways : {"single pairs", "direct", "product"}) {
        const ForcedWays forced(ways);
        for (const auto& distances :
             {Cdist(x, &x, kCosine), Pdist(x, kCosine), Knn(x, x, 40, kCosine).distances}) {
          const auto [least, most] = std::ranges::minmax(distances.values());
          EXPECT_TRUE(least >= 0 && most <= 2 && most > 1.999) << least << " to " << most;
        }
      }
    }
  });
}

// Row i is multiplied by ten to the power powers[i], and the list is repeated as needed.
template <class T>
Array<T> WithLengths(const Array<T>& points, const std::vector<int>& powers) {
  for (int64_t i = 0; i < points.size(0); ++i) {
    for (T& value : points[i]) value *= static_cast<T>(std::pow(10.0, powers[i % powers.size()]));
  }
  return points;
}

TEST_P(Metrics, InnerProductAtAnyMagnitude) {
  ForBothPrecisions([]<class T>(T) {
    constexpr int kMost = std::numeric_limits<T>::max_exponent10 - 1;
    const std::vector powers = {0, kMost, -kMost, kMost / 2 + 1, -kMost / 2 - 1, -kMost - 5, 3};
    for (const int64_t d : {2, 131}) {
      const auto x = WithLengths(Points<T>(14, d, 1), powers);
      const auto y = WithLengths(Points<T>(23, d, 2), powers);
      for (const char* ways : {"single pairs", "product"}) {
        const ForcedRoute route(ways);
        const ExpectedWays repairs("repaired");
        ExpectExactDistances(x, y, kInnerProduct);
        ExpectExactAgainstItself(x, kInnerProduct);
      }
    }
  });
}

TEST_P(Metrics, InnerProductWhoseTermsOverflowAndCancel) {
  const Array<float> x({1, 3}), y({1, 3});
  std::ranges::copy(std::array{0x1p100F, 0x1p100F, 0x1p90F}, x[0].begin());
  std::ranges::copy(std::array{0x1p40F, -0x1p40F, -0x1p30F}, y[0].begin());
  EXPECT_EQ(Cdist(x, &y, kInnerProduct)[0][0], -0x1p120F);
}

TEST_P(Metrics, InnerProductSearchPutsTheLargestFirst) {
  const float nan = std::nanf(""), infinity = std::numeric_limits<float>::infinity();
  const Array<float> x({1, 1}), y({10, 1});
  x[0][0] = 2;
  std::ranges::copy(std::array{nan, -1.F, -0.F, 3.F, -infinity, 0.F, 3.F, infinity, -0.F, 9.F},
                    y.values().begin());
  const Array<int64_t> length({}, CALIPERS_INT64);
  length.values()[0] = 9;
  for (const char* ways : {"single pairs", "product", "integer", "merged"}) {
    const ForcedWays forced(ways);
    const Found<float> found(1, 10);
    Compute(calipers_plan_knn, x.get(), y.get(), nullptr, length.get(), kInnerProduct, 0,
            found.distances.get(), found.indices.get());
    EXPECT_TRUE(std::ranges::equal(found.indices[0], std::array{7, 3, 6, 2, 5, 8, 1, 4, 0, -1}));
    EXPECT_TRUE(std::ranges::equal(found.distances[0].first(8),
                                   std::array{infinity, 6.F, 6.F, 0.F, 0.F, 0.F, -2.F, -infinity}));
    EXPECT_TRUE(std::isnan(found.distances[0][8]));
    EXPECT_EQ(found.distances[0][9], -infinity);
  }
}

// The last rows of y fill a block of their own, which a row that spoils the first does not reach.
template <class T>
void ExpectSameInnerProductsOnEachRoute(const Array<T>& x, const Array<T>& y) {
  const auto expected = [&] {
    const ForcedRoute route("single pairs");
    ExpectTrueNeighbours(x, y, 7, kInnerProduct);
    return SearchResults(x, y, kInnerProduct);
  }();
  for (const std::string way : {"product", "integer"}) {
    if (way == "integer" && !HasIntegerForm()) continue;
    const ForcedRoute route(way);
    EXPECT_TRUE(SearchResults(x, y, kInnerProduct) == expected);
  }
}

TEST_P(Metrics, InnerProductNeighboursAreTheSameOnEachRoute) {
  ForBothPrecisions([]<class T>(T) {
    constexpr int kMost = std::numeric_limits<T>::max_exponent10 - 1;
    const auto queries = [](const Cloud& cloud = {}) { return Points<T>(19, 9, 1, cloud); };
    const auto points = [](const Cloud& cloud = {}) { return Points<T>(1100, 9, 2, cloud); };
    for (const Cloud& cloud : {Cloud{}, Cloud{.offset = 30}, Cloud{.scale = 0.4, .whole = true}}) {
      ExpectSameInnerProductsOnEachRoute(queries(cloud), points(cloud));
    }
    // Every product is negative, so the shortest rows come first.
    const std::vector wild = {0, 6, -6, 12, 1, -12, -kMost / 2 - 3, -kMost};
    ExpectSameInnerProductsOnEachRoute(queries({.offset = 5}),
                                       WithLengths(points({.offset = -5}), wild));
    ExpectSameInnerProductsOnEachRoute(WithLengths(queries(), wild), WithLengths(points(), wild));

    const auto x = queries(), y = points();
    for (T& value : y[1]) value *= std::numeric_limits<T>::max() / 8;
    y[2][0] = x[18][3] = std::numeric_limits<T>::quiet_NaN();
    y[3][1] = std::numeric_limits<T>::infinity();
    const ExpectedWays ways("refused");
    ExpectSameInnerProductsOnEachRoute(x, y);
  });
}

TEST_P(Metrics, InnerProductOfASetAgainstItselfHasGradientOnItsDiagonal) {
  for (const int64_t n : {3, 130}) {
    const auto x = Points<float>(n, 5, 1);
    const auto identity = Points<float>(n, n, 1, {.scale = 0});
    for (int64_t i = 0; i < n; ++i) identity[i][i] = 1;
    EXPECT_TRUE(std::ranges::equal(SelfGradient(identity, x, kInnerProduct).values(), x.values(),
                                   [](float got, float value) { return got == 2 * value; }));
  }
}

TEST_P(Metrics, CanberraOfZerosTiesAndValuesThatAreNotFinite) {
  ForBothPrecisions([]<class T>(T) {
    const auto x = Points<T>(13, 5, 1, {.whole = true}), y = Points<T>(19, 5, 2, {.whole = true});
    std::ranges::fill(x[0], T{0});
    std::ranges::fill(y[0], -T{0});
    for (const char* ways : {"single pairs, column lanes", "direct, pair lanes"}) {
      const ForcedRoute route(ways);
      ExpectExactAgainstItself(x, kCanberra);
      ExpectExactGradients(x, y, kCanberra);
      ExpectExactGradientsAgainstItself(x, kCanberra);
    }
    x[1][0] = y[1][0] = y[2][4] = std::numeric_limits<T>::infinity();
    x[2][1] = std::numeric_limits<T>::quiet_NaN();
    ExpectExactDistances(x, y, kCanberra);
    ExpectTrueNeighbours(x, y, 18, kCanberra);
  });
}

TEST_P(Metrics, CanberraAtAnyMagnitude) {
  ForBothPrecisions([]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    for (const double size : {Limits::denorm_min() * 50.0, 1.0, 0.7 * Limits::max()}) {
      for (const double spread : {1e-6, 0.1}) {
        const Cloud cloud = {.scale = spread * size, .offset = size};
        const auto x = Points<T>(7, 9, 1, cloud), y = Points<T>(120, 9, 2, cloud);
        x[0][0] = -x[0][0];
        ExpectExactDistances(x, y, kCanberra);
        ExpectScreeningChangesNothing(x, y, kCanberra);
      }
    }
  });
}

// Slopes can be far below 1, so here each is held to the tolerance of its own size.
TEST_P(Metrics, CanberraSlopesNeitherCancelNorLeaveTheRangeEarly) {
  ForBothPrecisions([]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const T root = std::sqrt(Limits::max());
    for (const auto& [a, b] : {std::pair<T, T>(1, 1e-30),
                               {Limits::max(), Limits::max() / 2},
                               {4 * root, 8 * root},
                               {Limits::min(), 3 * Limits::min()}}) {
      const auto x = Points<T>(1, 1, 1, {0, a}), y = Points<T>(1, 1, 1, {0, b});
      const auto grad_x = Like(x), grad_y = Like(y), one = Points<T>(1, 1, 1, {0, 1});
      Compute(calipers_plan_cdist_backward, one.get(), x.get(), y.get(), kCanberra,
              Cdist(x, &y, kCanberra).get(), grad_x.get(), grad_y.get());
      const Wide factor = (a > b ? 2 : -2) / ((Wide{a} + b) * (Wide{a} + b));
      EXPECT_TRUE(KeepsPromise(grad_x[0][0], {factor * b, 2, std::abs(factor * b)}));
      EXPECT_TRUE(KeepsPromise(grad_y[0][0], {-factor * a, 2, std::abs(factor * a)}));
    }
  });
}

TEST_P(Metrics, CanberraScalesMultiplyItsTerms) {
  const auto x = Points<float>(25, 130, 1), y = Points<float>(17, 130, 2);
  const Array<float> scales({130}), out({25, 17});
  std::iota(scales.values().begin(), scales.values().end(), 0.0F);
  for (const char* way : {"single pairs", "direct"}) {
    const ForcedRoute route(way);
    Compute(calipers_plan_scaled_cdist, x.get(), y.get(), scales.get(), kCanberra, out.get());
    for (int64_t j = 0; j < 17; ++j) {
      Wide exact = 0;
      for (int64_t k = 0; k < 130; ++k)
        exact += scales.values()[k] * CanberraTerm(x[24][k], y[j][k]);
      ASSERT_TRUE(KeepsPromise(out[24][j], {exact, 2}));
    }
  }
}

TEST_P(Metrics, ScaledColumnsKeepClosePairs) {
  for (const double p : kEveryKindOfP) {
    for (const auto& [m, d] : {std::array<int64_t, 2>{1, 1100}, {25, 130}}) {
      const auto x = Points<float>(m, d, 1, {.offset = 30000});
      const auto y = Points<float>(17, d, 2, {.offset = 30000});
      const Array<float> scales({d});
      std::iota(scales.values().begin(), scales.values().end(), 0.3F);
      const Array<float> out({m, 17});
      Compute(calipers_plan_scaled_cdist, x.get(), y.get(), scales.get(), Minkowski(p), out.get());
      std::vector<Wide> scaled(d), zeros(d);
      for (int64_t j = 0; j < 17; ++j) {
        Wide count = 0;
        for (int64_t k = 0; k < d; ++k) {
          scaled[k] = (Wide{x[m - 1][k]} - y[j][k]) * scales.values()[k];
          count += scaled[k] == 0 ? 0 : scales.values()[k];
        }
        const Wide exact = p == 0 ? count : ExactDistance(std::span(scaled), std::span(zeros), p);
        ASSERT_TRUE(KeepsPromise(out[m - 1][j], {exact, p}));
      }
    }
  }
}

}  // namespace
}  // namespace calipers::test

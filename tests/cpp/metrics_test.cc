// The squared Euclidean and cosine metrics, and scaled columns.

#include "distance_reference.h"

namespace calipers::test {
namespace {

class Metrics : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(Metrics);

template <class T>
void ExpectExact(const Array<T>& x, const Array<T>& y, calipers_metric metric) {
  const Array<T> out = Cdist(x, &y, metric);
  // The reference for cosine is quadratic in the columns.
  const int64_t step = x.size(1) > 50 ? 1 + x.size(0) / 5 : 1;
  for (int64_t i = 0; i < x.size(0); i += step) {
    for (int64_t j = 0; j < y.size(0); ++j) {
      ASSERT_TRUE(KeepsPromise(out[i][j], ExactDistance(x[i], y[j], metric), 2))
          << "pair " << i << ", " << j << " at " << x.size(1) << " columns, metric " << metric.kind;
    }
  }
}

TEST_P(Metrics, EachRouteWhateverTheOffsetOrClustering) {
  for (const calipers_metric metric : {kSquaredEuclidean, kCosine}) {
    for (const Cloud& cloud :
         {Cloud{}, Cloud{.offset = 3}, Cloud{.offset = 30000}, Cloud{.clusters = 12}}) {
      for (const auto& [m, n, d] :
           {std::array<int64_t, 3>{1, 9, 300}, {25, 70, 3}, {9, 9, 1}, {129, 131, 133}}) {
        ForBothPrecisions([&, m = m, n = n, d = d]<class T>(T) {
          ExpectExact(Points<T>(m, d, 1, cloud), Points<T>(n, d, 2, cloud), metric);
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
        ExpectExact(Points<T>(m, 40, 1, {scale}), Points<T>(20, 40, 2, {scale}), kSquaredEuclidean);
        ExpectExact(Points<T>(m, 40, 1, {scale}), Points<T>(20, 40, 2), kCosine);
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
    ExpectExact(x, y, kCosine);
    const auto whole = Points<T>(40, 2, 1, {.scale = 2, .whole = true});
    ExpectExact(whole, whole, kCosine);
    const auto cone = Points<T>(20, 5, 1, {.offset = 1e6});
    const auto matrix = Cdist<T>(cone, nullptr, kCosine);
    for (int i = 0; i < 20; ++i) {
      for (int j = 0; j < 20; ++j) ASSERT_EQ(matrix[i][j], i == j ? 0 : matrix[j][i]);
    }
  });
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
        ASSERT_TRUE(KeepsPromise(out[m - 1][j], exact, p));
      }
    }
  }
}

}  // namespace
}  // namespace calipers::test

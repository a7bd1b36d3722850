#include "distance_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class Distance : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(Distance);

template <class T>
void ExpectExact(const Array<T>& x, const Array<T>& y, double p) {
  ExpectExactDistances(x, y, Minkowski(p));
}

void ExpectExactAtSize(int64_t m, int64_t n, int64_t d, double p, const Cloud& cloud = {}) {
  ForBothPrecisions(
      [&]<class T>(T) { ExpectExact(Points<T>(m, d, 1, cloud), Points<T>(n, d, 2, cloud), p); });
}

TEST_P(Distance, EveryKindOfPOnEachRoute) {
  for (const double p : kEveryKindOfP) {
    {
      const ForcedRoute route("single pairs");
      ExpectExactAtSize(1, 1, 3, p);
      ExpectExactAtSize(2, 21, 70, p);
    }
    {
      const ForcedRoute route("direct, swapped");
      ExpectExactAtSize(83, 2, 3, p);
    }
    const ForcedRoute route("direct, mirrored");
    ExpectExactAtSize(13, 83, 5, p);
    ExpectExactAtSize(13, 17, 131, p);
    ExpectExactAtSize(9, 40, 3, p, {.whole = true});
    ForBothPrecisions(
        [&]<class T>(T) { ExpectExactAgainstItself(Points<T>(41, 13, 3), Minkowski(p)); });
  }
}

TEST_P(Distance, RowCountsAroundEveryTileEdge) {
  for (const int64_t m : {1, 2, 3, 5, 6, 7, 12, 13, 239, 240, 241}) {
    for (const int64_t n :
         {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65}) {
      ExpectExactAtSize(m, n, 3, 2);
    }
  }
  for (const int64_t n : {127, 128, 129, 255, 256, 257, 511, 512, 513, 1023, 1024, 1025}) {
    ExpectExactAtSize(7, n, 2, 1);
    ExpectExactAtSize(13, n, 17, 2);
  }
}

TEST_P(Distance, RowLengthsAroundEveryChunkEdge) {
  for (const int64_t d : {0,  1,   2,   4,   5,   7,   8,   9,    15,   16,   17,   63,   64,
                          65, 127, 128, 129, 767, 768, 769, 1023, 1024, 1025, 1536, 1537, 2049}) {
    for (const double p : {1.0, 2.0, kInfinity}) {
      ExpectExactAtSize(1, 3, d, p);
      ExpectExactAtSize(25, 17, d, p);
    }
  }
}

TEST_P(Distance, SetAgainstItselfAroundEveryTileEdge) {
  for (const int64_t n : {0, 1, 2, 3, 7, 16, 17, 32, 33, 65, 129, 241, 257, 300}) {
    for (const int64_t d : {3, 20}) {
      ForBothPrecisions(
          [&]<class T>(T) { ExpectExactAgainstItself(Points<T>(n, d, 4), Minkowski(2)); });
    }
  }
}

// Large enough for the product form.
constexpr int64_t kProductRows = 131;
constexpr int64_t kProductDepth = 261;

TEST_P(Distance, ProductFormWhateverTheOffsetOrClustering) {
  const ExpectedWays ways("product, refused, repaired");
  for (const Cloud& cloud : {Cloud{}, Cloud{.offset = 30000}, Cloud{.clusters = 2},
                             Cloud{.clusters = 12}, Cloud{.scale = 0.2, .whole = true}}) {
    ExpectExactAtSize(kProductRows, kProductRows + 9, kProductDepth, 2, cloud);
    ExpectExactAgainstItself(Points<float>(2 * kProductRows, kProductDepth, 5, cloud),
                             Minkowski(2));
  }
  ExpectExactAtSize(kProductRows, kProductRows + 1, 801, 2);
}

TEST_P(Distance, ProductFormWithOneTightRunOfRows) {
  const ExpectedWays ways("product, refused");
  const auto x = Points<float>(500, kProductDepth, 6);
  for (int64_t i = 401; i < 470; ++i) {
    for (int64_t k = 0; k < kProductDepth; ++k) x[i][k] = x[400][k] + 1e-4F * x[i][k];
  }
  ExpectExactAgainstItself(x, Minkowski(2));
}

TEST_P(Distance, ACopyOfTheSetGivesTheSameMatrix) {
  const Cloud cloud{.clusters = 9};
  const auto x = Points<float>(300, kProductDepth, 7, cloud);
  const auto copy = Points<float>(300, kProductDepth, 7, cloud);
  EXPECT_TRUE(Cdist(x, &copy, Minkowski(2)).SameBits(Cdist<float>(x, nullptr, Minkowski(2))));
  copy[299][kProductDepth - 1] += 1;
  ExpectExact(x, copy, 2);
}

TEST_P(Distance, NoEarlyOverflowOrUnderflow) {
  const ExpectedWays ways("refused, repaired");
  ForBothPrecisions([]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const double tiny = Limits::min();
    for (const double scale : {Limits::denorm_min() * 100.0, tiny, std::sqrt(tiny), std::cbrt(tiny),
                               1 / std::sqrt(tiny), Limits::max() / 64.0}) {
      for (const double p : {0.3, 0.5, 0.99, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 7.3}) {
        ExpectExact(Points<T>(9, 5, 1, {scale}), Points<T>(19, 5, 2, {scale}), p);
      }
      ExpectExact(Points<T>(kProductRows, kProductDepth, 1, {scale}),
                  Points<T>(kProductRows, kProductDepth, 2, {scale}), 2);
    }
  });
}

TEST_P(Distance, ExtremeP) {
  for (const double p : {1e-300, 1e-8, 1e-3, 0.02, 50.0, 333.3, 1e5, 1e9, 1e15, 1e40, 1e300}) {
    for (const int64_t d : {1, 2, 9}) ExpectExactAtSize(8, 21, d, p, {.scale = 3});
    ExpectExactAtSize(8, 21, 2, p, {.whole = true});
  }
}

TEST_P(Distance, ManyDuplicatesDoNotHideTinyDistances) {
  const auto x = Points<float>(200, 2, 8, {.scale = 0.3, .whole = true});
  ExpectExactAgainstItself(x, Minkowski(2));
  std::ranges::fill(x[199], 1e-30F);
  ExpectExactAgainstItself(x, Minkowski(2));
}

// Equal terms round the same way again and again, which random ones do not.
TEST_P(Distance, LongRowsOfEqualTerms) {
  ForBothPrecisions([]<class T>(T) {
    for (const int64_t rows : {1, 25}) {
      const Array<T> x({rows, 100003});
      const Array<T> y({rows, 100003});
      std::ranges::fill(x.values(), T(0.1));
      std::ranges::fill(y.values(), T(1.37));
      for (const double p : {0.0, 1.0, 2.0, 3.0}) {
        EXPECT_TRUE(
            KeepsPromise(Cdist(x, &y, Minkowski(p))[0][0], {ExactDistance(x[0], y[0], p), p}));
      }
    }
  });
}

TEST_P(Distance, NonFiniteCoordinatesReachTheirOwnPairsOnly) {
  ForBothPrecisions([]<class T>(T) {
    const auto spoil = [](const Array<T>& points) {
      points[0][0] = points[3][1] = std::numeric_limits<T>::infinity();
      points[1][points.size(1) - 1] = std::numeric_limits<T>::quiet_NaN();
      points[2][0] = -std::numeric_limits<T>::infinity();
      return points;
    };
    for (const double p : kEveryKindOfP) {
      ExpectExact(spoil(Points<T>(4, 2, 1)), spoil(Points<T>(4, 2, 2)), p);
      ExpectExact(spoil(Points<T>(25, 3, 1)), spoil(Points<T>(19, 3, 2)), p);
      ExpectExact(spoil(Points<T>(4, 1100, 1)), spoil(Points<T>(4, 1100, 2)), p);
    }
    ExpectExact(spoil(Points<T>(25, 1100, 1)), spoil(Points<T>(32, 1100, 2)), 1);
    ExpectExactAgainstItself(spoil(Points<T>(kProductRows, kProductDepth, 1)), Minkowski(2));
  });
}

TEST_P(Distance, ManhattanOnBoxesSumsLeftToRight) {
  for (const int64_t rows : {1, 2, 50}) {
    const auto x = Points<float>(rows, 4, 1);
    const auto y = Points<float>(rows + 5, 4, 2);
    const auto out = Cdist(x, &y, Minkowski(1));
    for (int64_t i = 0; i < x.size(0); ++i) {
      for (int64_t j = 0; j < y.size(0); ++j) {
        float sum = 0;
        for (int k = 0; k < 4; ++k) sum += std::abs(x[i][k] - y[j][k]);
        ASSERT_EQ(out[i][j], sum);
      }
    }
  }
}

TEST_P(Distance, SameBitsForEveryThreadCount) {
  const auto x = Points<float>(700, kProductDepth, 1, {.clusters = 7});
  const auto y = Points<float>(530, kProductDepth, 2, {.clusters = 7});
  for (const double p : {1.0, 2.0}) {
    Check(calipers_set_num_threads(1));
    const auto cross = Cdist(x, &y, Minkowski(p));
    const auto condensed = Pdist(x, Minkowski(p));
    for (const int threads : {2, 3, 16}) {
      Check(calipers_set_num_threads(threads));
      EXPECT_TRUE(Cdist(x, &y, Minkowski(p)).SameBits(cross));
      EXPECT_TRUE(Pdist(x, Minkowski(p)).SameBits(condensed));
    }
  }
}

}  // namespace
}  // namespace calipers::test

#include "distance_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class DistanceBackward : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(DistanceBackward);

template <class T>
void ExpectNormGradients(const Array<T>& x, const Array<T>& y, double p, const Cloud& grads = {}) {
  ExpectExactGradients(x, y, Minkowski(p), grads);
}

void ExpectGradientsAtSize(int64_t m, int64_t n, int64_t d, double p, const Cloud& cloud = {}) {
  ForBothPrecisions([&]<class T>(T) {
    ExpectNormGradients(Points<T>(m, d, 1, cloud), Points<T>(n, d, 2, cloud), p);
  });
}

TEST_P(DistanceBackward, EveryKindOfP) {
  const ExpectedWays ways("column lanes, pair lanes, swapped");
  for (const double p : kEveryKindOfP) {
    ExpectGradientsAtSize(7, 19, 37, p);
    ExpectGradientsAtSize(21, 70, 3, p);
    ExpectGradientsAtSize(9, 30, 2, p, {.whole = true});
    ForBothPrecisions([&]<class T>(T) {
      ExpectExactGradientsAgainstItself(Points<T>(21, 9, 3), Minkowski(p));
      ExpectExactGradientsAgainstItself(Points<T>(40, 2, 3, {.whole = true}), Minkowski(p));
    });
  }
}

TEST_P(DistanceBackward, SizesAroundEveryTileEdge) {
  for (const int64_t m : {0, 1, 3, 4, 5, 127, 128, 129, 257}) {
    for (const int64_t n : {0, 1, 17, 128, 129, 400}) ExpectGradientsAtSize(m, n, 3, 2);
    ForBothPrecisions([&]<class T>(T) {
      ExpectExactGradientsAgainstItself(Points<T>(m, 3, 3), Minkowski(2));
      ExpectExactGradientsAgainstItself(Points<T>(m, 17, 3), Minkowski(2));
    });
  }
  for (const int64_t d : {0, 1, 2, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 1025}) {
    ExpectGradientsAtSize(6, 11, d, 2);
    ExpectGradientsAtSize(130, 133, d % 100, 1);
  }
  ExpectGradientsAtSize(3, 3, 100000, 2);
  ExpectExactGradientsAgainstItself(Points<float>(700, 2, 3), Minkowski(2));
}

TEST_P(DistanceBackward, ManyEqualTermsInOneGradient) {
  const Cloud equal{.scale = 0, .offset = 0.1};
  const auto few = Points<float>(2, 2, 1, {.offset = 10});
  ExpectNormGradients(few, Points<float>(600000, 2, 2), 1, equal);
  ExpectNormGradients(Points<float>(130, 1, 1, {.offset = 10}), Points<float>(20000, 1, 2), 1,
                      equal);
}

TEST_P(DistanceBackward, WhateverTheOffsetClusteringOrScale) {
  ExpectGradientsAtSize(40, 50, 20, 2, {.offset = 30000});
  ExpectGradientsAtSize(40, 50, 20, 2, {.clusters = 3});
  ForBothPrecisions([]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const double root = std::sqrt(double{Limits::min()});
    for (const double scale : {Limits::denorm_min() * 10.0, double{Limits::min()}, root / 64,
                               64 / root, Limits::max() / 10.0}) {
      const auto x = Points<T>(9, 40, 1, {scale});
      const auto y = Points<T>(19, 40, 2, {scale});
      for (const double p : {1.0, 1.5, 2.0, 3.0, 7.3, 200.0, kInfinity})
        ExpectNormGradients(x, y, p);
      for (const double grad_scale : {root / 64, 64 / root})
        ExpectNormGradients(x, y, 2, {grad_scale});
    }
  });
}

TEST_P(DistanceBackward, CoincidentPointsGiveZeroEvenForAnInfiniteGradient) {
  const auto x = Points<float>(5, 3, 1, {.scale = 0, .offset = 2});
  const auto grad = Points<float>(5, 5, 1, {.offset = kInfinity});
  for (const double p : kEveryKindOfP) {
    const auto grad_x = SelfGradient(grad, x, Minkowski(p));
    for (const float value : grad_x.values()) ASSERT_EQ(value, 0) << "p = " << p;
  }
}

TEST_P(DistanceBackward, SameBitsForEveryThreadCount) {
  for (const auto& [m, n, d] :
       {std::array<int64_t, 3>{900, 900, 3}, {3, 9000, 70}, {300, 300, 200}}) {
    const auto x = Points<float>(m, d, 1);
    const auto y = Points<float>(n, d, 2);
    const auto grad = Points<float>(m, n, 3);
    const auto square_grad = Points<float>(m, m, 3);
    const auto dist = Cdist(x, &y, Minkowski(2));
    const auto gradients = [&](int threads) {
      Check(calipers_set_num_threads(threads));
      std::array results = {Like(x), Like(y), SelfGradient(square_grad, x, Minkowski(2))};
      Compute(calipers_plan_cdist_backward, grad.get(), x.get(), y.get(), Minkowski(2), dist.get(),
              results[0].get(), results[1].get());
      return results;
    };
    const auto expected = gradients(1);
    for (const int threads : {2, 3, 16}) {
      EXPECT_TRUE(std::ranges::equal(gradients(threads), expected, &Array<float>::SameBits));
    }
  }
}

}  // namespace
}  // namespace calipers::test

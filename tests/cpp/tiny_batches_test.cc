#include "distance_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class TinyBatches : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(TinyBatches);

template <class T>
void ExpectExact(int64_t batches, int64_t m, int64_t n, int64_t d, double p,
                 const Cloud& cloud = {}) {
  ExpectExactInBatches<T>({batches}, m, n, d, Minkowski(p), cloud);
}

TEST_P(TinyBatches, EveryKindOfP) {
  const ForcedRoute route("batch lanes");
  for (const double p : kEveryKindOfP) {
    ForBothPrecisions([&]<class T>(T) {
      ExpectExact<T>(19, 3, 5, 7, p);
      ExpectExact<T>(19, 6, 0, 2, p, {.whole = true});
    });
  }
}

TEST_P(TinyBatches, SizesAroundEveryEdge) {
  const ForcedRoute route("batch lanes");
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
  const ForcedRoute route("batch lanes");
  const ExpectedWays ways("repaired, rescaled, no single pairs");
  for (const double scale : {1e-44, 1e-38, 1e-21, 1e20, 3e37}) {
    for (const double p : {1.5, 2.0, 200.0}) ExpectExact<float>(17, 3, 4, 5, p, {scale});
  }
}

}  // namespace
}  // namespace calipers::test

// A metric as the caller names it, and as the kernels know it.
#pragma once

#include <cstdint>

namespace calipers {

// In the order of calipers_metric_kind.
enum class MetricKind : uint8_t { kMinkowski, kSquaredEuclidean, kCosine };
inline constexpr int kMetricKindCount = 3;

struct Metric {
  MetricKind kind;
  double p;
};

// One for each struct in math/metrics.h.
enum class Formula : uint8_t {
  kCount,  // p = 0
  kManhattan,
  kEuclidean,
  kChebyshev,
  kPowerHalf,
  kPowerThreeHalves,
  kPowerFiveHalves,
  kPowerThree,
  kPowerFour,
  kAnyPower,
  kSquaredEuclidean,
  kCosine,
};

}  // namespace calipers

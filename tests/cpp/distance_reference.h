// Distances and gradients from their definitions, in long double, and points to try them on.
#pragma once

#include <cmath>
#include <limits>
#include <random>

#include "support.h"

namespace calipers::test {

using Wide = long double;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One p for each formula, and for the general one, each side of 1 and 2.
inline constexpr double kEveryKindOfP[] = {0, 0.3, 0.5, 1, 1.5, 1.7, 2, 2.5, 3, 4, 7.3, kInfinity};

template <class T>
inline constexpr double kTolerance = sizeof(T) == 4 ? 1e-5 : 1e-13;

inline calipers_metric Minkowski(double p) { return {CALIPERS_MINKOWSKI, p}; }

inline Wide WidePower(Wide base, double p) {
  // powl takes ten times as long.
  return p == 1 ? base : p == 2 ? base * base : std::exp2(p * std::log2(base));
}

template <class T>
Wide ExactDistance(std::span<T> x, std::span<T> y, double p) {
  Wide largest = 0;
  Wide differing = 0;
  for (size_t k = 0; k < x.size(); ++k) {
    const Wide size = std::abs(Wide{x[k]} - y[k]);
    if (std::isnan(size)) return size;
    largest = std::max(largest, size);
    differing += size > 0;
  }
  if (p == 0) return differing;
  if (largest == 0 || std::isinf(largest) || std::isinf(p)) return largest;
  Wide sum = 0;
  for (size_t k = 0; k < x.size(); ++k) sum += WidePower(std::abs(Wide{x[k]} - y[k]) / largest, p);
  return largest * (p == 2 ? std::sqrt(sum) : std::pow(sum, 1 / Wide{p}));
}

// The derivative of a distance by one coordinate's difference.
template <class T>
Wide ExactSlope(T x, T y, Wide distance, double p) {
  const Wide diff = Wide{x} - y;
  if (diff == 0 || p == 0) return 0;
  if (std::isinf(p)) {
    // Ties are those of the rounded differences.
    return std::abs(x - y) == static_cast<T>(distance) ? std::copysign(Wide{1}, diff) : 0;
  }
  return std::copysign(p == 1 ? 1 : WidePower(std::abs(diff) / distance, p - 1), diff);
}

struct Cloud {
  double scale = 1;
  double offset = 0;
  int clusters = 0;    // If any, points lie 1e-3 from one of that many centres.
  bool whole = false;  // Rounds to whole numbers, which gives ties and duplicates.
};

template <class T>
Array<T> Points(int64_t rows, int64_t columns, unsigned seed, const Cloud& cloud = {}) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  Array<T> points({rows, columns});
  for (int64_t i = 0; i < rows; ++i) {
    std::minstd_rand centre(cloud.clusters > 0 ? 1 + random() % cloud.clusters : 1);
    for (T& coordinate : points[i]) {
      double value = normal(random);
      if (cloud.clusters > 0) value = 1e-3 * value + static_cast<double>(centre() % 1000) / 500;
      value = cloud.offset + cloud.scale * value;
      coordinate = static_cast<T>(cloud.whole ? std::round(value) : value);
    }
  }
  return points;
}

template <class T>
Array<T> Cdist(const Array<T>& x, const Array<T>* y, calipers_metric metric) {
  Array<T> out({x.size(0), (y ? *y : x).size(0)});
  Compute(calipers_plan_cdist, x.get(), y ? y->get() : nullptr, metric, out.get());
  return out;
}

template <class T>
Array<T> Pdist(const Array<T>& x, calipers_metric metric) {
  Array<T> out({x.size(0) * (x.size(0) - 1) / 2});
  Compute(calipers_plan_pdist, x.get(), metric, out.get());
  return out;
}

template <class T>
testing::AssertionResult KeepsPromise(T got, Wide exact, double p) {
  using Limits = std::numeric_limits<T>;
  const Wide tolerance = kTolerance<T> / (p > 0 && p < 1 ? p : 1);
  bool kept = std::abs(got - exact) <= tolerance * std::max<Wide>(exact, Limits::min());
  if (std::isnan(exact)) kept = std::isnan(got);
  if (exact == 0) kept = got == 0;
  if (exact > Limits::max()) kept = std::isinf(got);
  if (kept) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << got << " for " << exact << " at p = " << p;
}

// Calls body with a float and with a double.
template <class Body>
void ForBothPrecisions(const Body& body) {
  body(float{});
  body(double{});
}

}  // namespace calipers::test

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

inline std::vector<calipers_metric> EveryKindOfMetric() {
  std::vector metrics = {kSquaredEuclidean, kCosine, kInnerProduct, kCanberra};
  for (const double p : kEveryKindOfP) metrics.push_back(Minkowski(p));
  return metrics;
}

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

template <class T>
Wide Dot(std::span<T> x, std::span<T> y) {
  Wide sum = 0;
  for (size_t k = 0; k < x.size(); ++k) sum += Wide{x[k]} * y[k];
  return sum;
}

// By Lagrange's identity, |x|^2 |y|^2 sin^2 is the sum of the squared 2 x 2 minors. Split into
// halves, the coordinates multiply exactly in long double.
template <class T>
Wide ExactCosineDistance(std::span<T> x, std::span<T> y) {
  const Wide norms = Dot(x, x) * Dot(y, y);
  const Wide cosine = Dot(x, y) / std::sqrt(norms);
  if (!(cosine > 0.99)) return 1 - cosine;
  const auto product = [](Wide a, Wide b) {
    const auto head = [](Wide v) { return v * 0x1.00000001p32L - (v * 0x1.00000001p32L - v); };
    const Wide a_head = head(a);
    const Wide b_head = head(b);
    return std::pair(a * b, (a_head * b_head - a * b) + a_head * (b - b_head) +
                                (a - a_head) * b_head + (a - a_head) * (b - b_head));
  };
  Wide minors = 0;
  for (size_t k = 0; k < x.size(); ++k) {
    for (size_t l = 0; l < k; ++l) {
      const auto [first, first_error] = product(x[k], y[l]);
      const auto [second, second_error] = product(x[l], y[k]);
      const Wide minor = (first - second) + (first_error - second_error);
      minors += minor * minor;
    }
  }
  return minors / norms / (1 + cosine);
}

inline Wide CanberraTerm(Wide x, Wide y) {
  return x == 0 && y == 0 ? 0 : std::abs(x - y) / (std::abs(x) + std::abs(y));
}

// The derivative of that term by x, by the quotient rule.
inline Wide CanberraSlope(Wide x, Wide y) {
  const auto sign = [](Wide v) { return static_cast<Wide>((v > 0) - (v < 0)); };
  const Wide sum = std::abs(x) + std::abs(y);
  return x == y ? 0 : (sign(x - y) * sum - std::abs(x - y) * sign(x)) / (sum * sum);
}

// A distance, with what its promised error depends on.
struct Exact {
  Wide value;
  double p;
  Wide size = 0;  // If this exceeds the value, the error is relative to it.
};

template <class T>
Exact ExactPair(std::span<T> x, std::span<T> y, calipers_metric metric) {
  if (metric.kind == CALIPERS_COSINE) return {ExactCosineDistance(x, y), 2};
  if (metric.kind == CALIPERS_INNER_PRODUCT)
    return {Dot(x, y), 2, std::sqrt(Dot(x, x) * Dot(y, y))};
  if (metric.kind == CALIPERS_CANBERRA) {
    return {std::inner_product(x.begin(), x.end(), y.begin(), Wide{0}, std::plus(), CanberraTerm),
            2};
  }
  const Wide distance = ExactDistance(x, y, metric.p);
  return {metric.kind == CALIPERS_SQEUCLIDEAN ? distance * distance : distance, metric.p};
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

// A set's exact gradient, with the sum of absolute terms that its error is measured against.
class ExactGradient {
 public:
  ExactGradient(int64_t rows, int64_t columns)
      : columns_(columns), values_(rows * columns), scales_(rows * columns) {}

  void Add(int64_t row, int64_t column, Wide grad, Wide slope) {
    values_[row * columns_ + column] += grad * slope;
    scales_[row * columns_ + column] += std::abs(grad) * std::max<Wide>(std::abs(slope), 1);
  }

  template <class T>
  void ExpectNear(const Array<T>& got, double p, double tolerance = kTolerance<T>) const {
    tolerance *= (p == 0 || std::isinf(p) ? 1 : std::max(p, 1 / p));
    for (size_t at = 0; at < values_.size(); ++at) {
      ASSERT_LE(std::abs(got.values()[at] - values_[at]), tolerance * scales_[at])
          << "element " << at << " of " << got.size(0) << " x " << columns_ << " at p = " << p;
    }
  }

 private:
  int64_t columns_;
  std::vector<Wide> values_, scales_;
};

// The derivative of 1 - x.y / (|x| |y|) by each coordinate of x.
template <class T>
std::vector<Wide> CosineSlopes(std::span<T> x, std::span<T> y) {
  const Wide xx = Dot(x, x);
  const Wide xy = Dot(x, y);
  const Wide lengths = std::sqrt(xx * Dot(y, y));
  std::vector<Wide> slopes(x.size());
  for (size_t k = 0; k < x.size(); ++k) slopes[k] = (xy / xx * x[k] - y[k]) / lengths;
  return slopes;
}

template <class T>
void AddPair(const Array<T>& x, int64_t i, const Array<T>& y, int64_t j, T grad,
             calipers_metric metric, ExactGradient& of_x, ExactGradient& of_y) {
  if (metric.kind == CALIPERS_COSINE) {
    for (int64_t k = 0; const Wide slope : CosineSlopes(x[i], y[j])) of_x.Add(i, k++, grad, slope);
    for (int64_t k = 0; const Wide slope : CosineSlopes(y[j], x[i])) of_y.Add(j, k++, grad, slope);
    return;
  }
  if (metric.kind == CALIPERS_INNER_PRODUCT || metric.kind == CALIPERS_CANBERRA) {
    const auto slope = [&](Wide own, Wide other) {
      return metric.kind == CALIPERS_CANBERRA ? CanberraSlope(own, other) : other;
    };
    for (int64_t k = 0; k < x.size(1); ++k) {
      of_x.Add(i, k, grad, slope(x[i][k], y[j][k]));
      of_y.Add(j, k, grad, slope(y[j][k], x[i][k]));
    }
    return;
  }
  const Wide distance = ExactDistance(x[i], y[j], metric.p);
  for (int64_t k = 0; k < x.size(1); ++k) {
    Wide slope = ExactSlope(x[i][k], y[j][k], distance, metric.p);
    if (metric.kind == CALIPERS_SQEUCLIDEAN) slope *= 2 * distance;
    of_x.Add(i, k, grad, slope);
    of_y.Add(j, k, grad, -slope);
  }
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
testing::AssertionResult KeepsPromise(T got, const Exact& promise) {
  using Limits = std::numeric_limits<T>;
  const auto [exact, p, size] = promise;
  const Wide tolerance = kTolerance<T> / (p > 0 && p < 1 ? p : 1);
  bool kept = std::abs(got - exact) <= tolerance * std::max<Wide>({exact, size, Limits::min()});
  if (std::isnan(exact)) kept = std::isnan(got);
  if (exact == 0 && size == 0) kept = got == 0;
  if (std::abs(exact) > Limits::max()) kept = std::isinf(got) && (got > 0) == (exact > 0);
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

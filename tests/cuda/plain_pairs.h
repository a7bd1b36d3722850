// The textbook formulas for float32 points, in double, with the errors that the docs allow.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "calipers/calipers.h"

namespace calipers::test {

struct IndexPair {
  int64_t i, j;
};

struct Bounded {
  double value = 0;
  double error = 0;
};

struct PlainGradients {
  std::vector<Bounded> of_x, of_y;
};

// This knows cosine, the inner product, and the p-norms with a finite p >= 1.
struct PlainPairs {
  static constexpr double kTolerance = 1e-5;

  int64_t m() const { return std::ssize(x) / depth; }
  int64_t n() const { return std::ssize(y) / depth; }

  std::vector<IndexPair> All() const {
    std::vector<IndexPair> pairs(m() * n());
    for (int64_t at = 0; at < m() * n(); ++at) pairs[at] = {at / n(), at % n()};
    return pairs;
  }

  std::vector<IndexPair> Nearest(int64_t k) const {
    const double sign = metric.kind == CALIPERS_INNER_PRODUCT ? -1 : 1;
    std::vector<IndexPair> all = All(), nearest;
    for (auto row = all.begin(); row != all.end(); row += n()) {
      std::ranges::stable_sort(row, row + n(), {}, [&](IndexPair pair) {
        return sign * Distance(&x[pair.i * depth], &y[pair.j * depth]).value;
      });
      nearest.insert(nearest.end(), row, row + k);
    }
    return nearest;
  }

  std::vector<Bounded> Distances(const std::vector<IndexPair>& pairs) const {
    std::vector<Bounded> distances;
    distances.reserve(pairs.size());
    for (const auto [i, j] : pairs) distances.push_back(Distance(&x[i * depth], &y[j * depth]));
    return distances;
  }

  PlainGradients Gradients(const std::vector<IndexPair>& pairs,
                           const std::vector<float>& incoming) const {
    PlainGradients sums = {std::vector<Bounded>(x.size()), std::vector<Bounded>(y.size())};
    for (size_t at = 0; at < pairs.size(); ++at) {
      if (incoming[at] == 0) continue;
      const auto [i, j] = pairs[at];
      AddGradient(incoming[at], &x[i * depth], &y[j * depth], &sums.of_x[i * depth]);
      AddGradient(incoming[at], &y[j * depth], &x[i * depth], &sums.of_y[j * depth]);
    }
    return sums;
  }

  calipers_metric metric;
  std::vector<float> x, y;
  int64_t depth;

 private:
  double Dot(const float* a, const float* b) const {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += double{a[k]} * b[k];
    return sum;
  }

  Bounded Distance(const float* a, const float* b) const {
    const double lengths = std::sqrt(Dot(a, a) * Dot(b, b));
    if (metric.kind == CALIPERS_INNER_PRODUCT) return {Dot(a, b), kTolerance * lengths};
    double distance = 1 - Dot(a, b) / lengths;
    if (metric.kind == CALIPERS_MINKOWSKI) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += std::pow(std::abs(double{a[k]} - b[k]), metric.p);
      distance = std::pow(sum, 1 / metric.p);
    }
    return {distance, kTolerance * distance};
  }

  // Adds the gradient of one pair to that of its row a.
  void AddGradient(double incoming, const float* a, const float* b, Bounded* of_a) const {
    const double distance = Distance(a, b).value;
    const double a_length = std::sqrt(Dot(a, a));
    const double b_length = std::sqrt(Dot(b, b));
    for (int64_t k = 0; k < depth; ++k) {
      Bounded slope = {b[k], kTolerance * std::abs(b[k])};
      if (metric.kind == CALIPERS_COSINE) {
        slope = {((1 - distance) * a[k] / a_length - b[k] / b_length) / a_length,
                 kTolerance / a_length};
      } else if (metric.kind == CALIPERS_MINKOWSKI) {
        const double diff = double{a[k]} - b[k];
        slope = {std::copysign(std::pow(std::abs(diff) / distance, metric.p - 1), diff),
                 kTolerance * metric.p};
      }
      of_a[k].value += incoming * slope.value;
      of_a[k].error += std::abs(incoming) * slope.error;
    }
  }
};

}  // namespace calipers::test

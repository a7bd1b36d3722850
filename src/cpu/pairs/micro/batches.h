// The innermost loops for many tiny batches. Here lanes are batches: each number of a batch's
// matrices has become `width` consecutive ones, aligned and padded to whole vectors.
#pragma once

#include "cpu/pairs/tuning.h"
#include "math/terms.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
struct BatchPoints {
  int64_t m, n, depth, width;
  const T* x;
  const T* y;
};

template <class T>
struct BatchGradients {
  const T* weights;
  const T* references;
  T* of_x;  // This is overwritten.
  T* of_y;  // This is added to.
};

template <class T, class Metric>
void SumBatchTile(const Metric metric, const BatchPoints<T> points, T* sums) {
  constexpr int kOthers = Metric::kTraits.cost >= kHeavyCost ? 1 : 4;
  const Tag<T> d;
  const auto [m, n, depth, width, x, y] = points;
  const int64_t row = depth * width;
  // The rows of y are taken several at a time, as one sum would wait for each of its steps.
  const auto sum = [&]<int kCount>(const T* own, const T* others, T* results) {
    Vec<T> tile[kCount];
    for (Vec<T>& total : tile) total = hn::Zero(d);
    for (int64_t at = 0; at < row; at += points.width) {
#pragma GCC unroll 4
      for (int j = 0; j < kCount; ++j) {
        tile[j] = metric.Step(tile[j], hn::Load(d, own + at), hn::Load(d, others + j * row + at));
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < kCount; ++j) hn::Store(tile[j], d, results + j * points.width);
  };
  for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
    for (int64_t i = 0; i < m; ++i) {
      const T* const own = x + i * row + lane;
      T* const results = sums + i * n * width + lane;
      int64_t j = 0;
      for (; j + kOthers <= n; j += kOthers) {
        sum.template operator()<kOthers>(own, y + j * row + lane, results + j * width);
      }
      if constexpr (kOthers == 1) continue;
      for (; j < n; ++j) sum.template operator()<1>(own, y + j * row + lane, results + j * width);
    }
  }
}

template <class T, class Metric>
void BackpropagateBatchTile(const Metric metric, const BatchPoints<T> points,
                            const BatchGradients<T> gradients) {
  const Tag<T> d;
  const auto [m, n, depth, width, x, y] = points;
  const int64_t row = depth * width;
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t lane = 0; lane < width; lane += kLanes<T>) {
        const int64_t at = k * width + lane;
        const Vec<T> own = hn::Load(d, x + i * row + at);
        Vec<T> grad_x = hn::Zero(d);
        for (int64_t j = 0; j < n; ++j) {
          const int64_t pair = (i * n + j) * width + lane;
          T* const of_y = gradients.of_y + j * row + at;
          Vec<T> grad_y = hn::Load(d, of_y);
          math::AddGradients<true>(
              metric, own, hn::Load(d, y + j * row + at),
              {hn::Load(d, gradients.weights + pair), hn::Load(d, gradients.references + pair)},
              grad_x, grad_y);
          hn::Store(grad_y, d, of_y);
        }
        hn::Store(grad_x, d, gradients.of_x + i * row + at);
      }
    }
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

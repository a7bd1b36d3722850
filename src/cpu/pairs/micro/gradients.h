// The innermost loops of the backward pass. They know neither dtypes nor strides.
#pragma once

#include "cpu/pairs/micro/single_pairs.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
inline constexpr int kGradientWidth = kGradientPanelBytes / sizeof(T);

// A block of pairs over a few columns. The rows of points and gradients are kGradientWidth apart,
// and those of weights and references kGradientBlock.
template <class T>
struct GradientTask {
  const T* weights;
  const T* references;
  int x_rows;  // It is a multiple of kGradientRows.
  int y_rows;
  bool upper;  // Pairs left of the diagonal have no weight, and may be skipped.
  int width;
  const T* x;
  const T* y;
  T* grad_x;  // This is overwritten.
  T* grad_y;  // This is added to, and may be null.
};

// Masking gives both gradients, and leaves out the pairs without weight whatever their slopes are.
enum class Gradients : uint8_t { kOfX, kOfBoth, kMasked };

// Here lanes are columns.
template <int kVectors, Gradients kWanted, class T, class Metric>
HWY_INLINE void BackpropagateRows(const Metric& metric, const GradientTask<T>& task, int64_t row,
                                  int column) {
  constexpr bool kWantsY = kWanted != Gradients::kOfX;
  const Tag<T> d;
  const auto place = [&](int64_t i, int v) {
    return i * kGradientWidth<T> + column + v * kLanes<T>;
  };
  Vec<T> x[kGradientRows * kVectors];
  Vec<T> grad_x[kGradientRows * kVectors];
#pragma GCC unroll 8
  for (int t = 0; t < kGradientRows * kVectors; ++t) {
    x[t] = hn::Load(d, task.x + place(row + t / kVectors, t % kVectors));
    grad_x[t] = hn::Zero(d);
  }
  // A step takes two vectors of y, from one row or from two, because each waits on its own sum.
  const auto step = [&](int64_t j, auto rows) CALIPERS_INLINE_LAMBDA {
    constexpr int kCount = rows * kVectors;
    Vec<T> y[kCount], grad_y[kCount];
#pragma GCC unroll 2
    for (int n = 0; n < kCount; ++n) {
      const int64_t at = place(j + n / kVectors, n % kVectors);
      y[n] = hn::Load(d, task.y + at);
      grad_y[n] = kWantsY ? hn::Load(d, task.grad_y + at) : hn::Zero(d);
    }
#pragma GCC unroll 8
    for (int t = 0; t < kGradientRows * kCount; ++t) {
      const int i = t / kCount, n = t % kCount, own = i * kVectors + n % kVectors;
      const int64_t pair = (row + i) * kGradientBlock + j + n / kVectors;
      math::AddGradients<kWanted == Gradients::kMasked>(
          metric, x[own], y[n], {hn::Set(d, task.weights[pair]), hn::Set(d, task.references[pair])},
          grad_x[own], grad_y[n]);
    }
#pragma GCC unroll 2
    for (int n = 0; n < kCount; ++n) {
      if (kWantsY) hn::Store(grad_y[n], d, task.grad_y + place(j + n / kVectors, n % kVectors));
    }
  };
  int64_t j = task.upper ? row : 0;
  if constexpr (kVectors == 1 && kWanted == Gradients::kOfBoth && Metric::kTraits.cost == 1) {
    for (; j + 2 <= task.y_rows; j += 2) step(j, std::integral_constant<int, 2>());
  }
  for (; j < task.y_rows; ++j) step(j, std::integral_constant<int, 1>());
#pragma GCC unroll 8
  for (int t = 0; t < kGradientRows * kVectors; ++t) {
    hn::Store(grad_x[t], d, task.grad_x + place(row + t / kVectors, t % kVectors));
  }
}

template <Gradients kWanted, class T, class Metric>
void BackpropagateTile(const Metric metric, const GradientTask<T> task) {
  constexpr bool kHeavy = Metric::kTraits.cost >= kHeavyCost || kWanted == Gradients::kMasked;
  constexpr int kVectors = kHeavy ? 1 : kGradientVectors;
  for (int row = 0; row < task.x_rows; row += kGradientRows) {
    int column = 0;
    if constexpr (kVectors > 1) {
      for (; task.width - column > (kVectors - 1) * kLanes<T>; column += kVectors * kLanes<T>) {
        BackpropagateRows<kVectors, kWanted>(metric, task, row, column);
      }
    }
    for (; column < task.width; column += kLanes<T>) {
      BackpropagateRows<1, kWanted>(metric, task, row, column);
    }
  }
}

// This is for rows that would leave many lanes empty. Here lanes are rows of y, so x, y and the
// gradient of y are transposed, kGradientBlock apart, and the pairs are padded with zeros to whole
// vectors. grad_x has only `width` columns, and grad_y is never null.
template <class T, class Metric>
void BackpropagateTileInPairLanes(const Metric metric, const GradientTask<T> task) {
  const Tag<T> d;
  const int64_t width = task.width;
  for (int64_t row = 0; row < task.x_rows; row += kGradientRows) {
    Vec<T> partial[kGradientRows * kGradientWidth<T>];
    for (int64_t k = 0; k < width; ++k) {
      Vec<T> x[kGradientRows];
      Vec<T> grad_x[kGradientRows];
#pragma GCC unroll 4
      for (int i = 0; i < kGradientRows; ++i) {
        x[i] = hn::Set(d, task.x[k * kGradientBlock + row + i]);
        grad_x[i] = hn::Zero(d);
      }
      for (int64_t j = task.upper ? row / kLanes<T> * kLanes<T> : 0; j < task.y_rows;
           j += kLanes<T>) {
        const Vec<T> y = hn::Load(d, task.y + k * kGradientBlock + j);
        Vec<T> grad_y = hn::Load(d, task.grad_y + k * kGradientBlock + j);
#pragma GCC unroll 4
        for (int i = 0; i < kGradientRows; ++i) {
          const int64_t pair = (row + i) * kGradientBlock + j;
          const Vec<T> weight = InRegister(hn::Load(d, task.weights + pair));
          math::AddGradients(metric, x[i], y, {weight, hn::Load(d, task.references + pair)},
                             grad_x[i], grad_y);
        }
        hn::Store(grad_y, d, task.grad_y + k * kGradientBlock + j);
      }
#pragma GCC unroll 4
      for (int i = 0; i < kGradientRows; ++i) partial[i * width + k] = grad_x[i];
    }
    ForEachVector<T>(kGradientRows * width, [&](int64_t t, auto count) {
      StoreUpTo(CombinePartialSums<T, true>(partial + t, count), d, task.grad_x + row * width + t,
                count);
    });
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

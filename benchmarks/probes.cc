// What the benchmark needs from C: the machine's limits, and a caller of the C API.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>

#include "calipers/calipers.hpp"

namespace {

#ifdef __AVX512F__
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using calipers::In;
using calipers::Out;

std::optional<calipers::Index> kept_index;

template <class T>
double MeanOf(In contiguous) {
  const int64_t count = std::reduce(contiguous.shape, contiguous.shape + contiguous.rank,
                                    int64_t{1}, std::multiplies());
  const auto* const values = static_cast<const T*>(contiguous.data);
  return std::reduce(values, values + count, 0.0) / static_cast<double>(count);
}

}  // namespace

// Runs independent float32 multiply-adds on one thread, and returns how many.
extern "C" double multiply_adds(int64_t rounds, float factor, float* sink) {
  constexpr int kChains = 12;
  Floats sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = Floats{} + static_cast<float>(i);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
  for (const Floats& sum : sums) {
    for (size_t lane = 0; lane < kVectorBytes / sizeof(float); ++lane) *sink += sum[lane];
  }
  return static_cast<double>(rounds) * kChains * kVectorBytes / sizeof(float);
}

// The last parameter of each function below is the result that the benchmark checks.
extern "C" {

// Without a gradient this is only the forward pass.
void distances(In x, const calipers_tensor* y, calipers_metric metric, const calipers_tensor* grad,
               const calipers_tensor* grad_x, const calipers_tensor* grad_y, Out out) {
  calipers::Plan(calipers_plan_cdist, nullptr, &x, y, metric, &out).Run();
  if (grad == nullptr) return;
  calipers::Plan(calipers_plan_cdist_backward, nullptr, grad, &x, y, metric, &out, grad_x, grad_y)
      .Run();
}

void knn(In x, In y, calipers_metric metric, Out distances, Out indices) {
  calipers::Knn(x, y, distances, indices, metric);
}

void build_index(In y, calipers_metric metric) { kept_index.emplace(y, metric); }

void search_index(In x, Out distances, Out indices) {
  calipers::Knn({x, kept_index.value()}, distances, indices);
}

void chamfer(In x, In y, Out x_distances, Out x_indices, Out y_distances, Out y_indices, Out loss) {
  calipers::Chamfer(x, y, x_distances, x_indices, y_distances, y_indices);
  const auto mean = x.dtype == CALIPERS_FLOAT64 ? MeanOf<double> : MeanOf<float>;
  *static_cast<double*>(loss.data) = mean(x_distances) + mean(y_distances);
}

void radius(In x, In y, calipers_metric metric, double r, Out offsets) {
  const calipers::Search search(x, y, metric);
  std::ranges::copy(x.dtype == CALIPERS_FLOAT64 ? calipers::Radius<double>(search, r).offsets
                                                : calipers::Radius<float>(search, r).offsets,
                    static_cast<int64_t*>(offsets.data));
}

void farthest_points(In x, Out indices) { calipers::FarthestPoints(x, indices); }

void logsumexp(In x, In y, In bias, double scale, Out out) {
  calipers::LogSumExp(x, y, &bias, out, scale);
}

void kernel_matmul(In x, In y, In v, calipers_reduction_kind kernel, double lengthscale, Out out) {
  calipers::KernelMatmul(x, y, v, out, kernel, lengthscale);
}

void divide(In a, In b, calipers_rounding rounding, Out out) { calipers::Div(a, b, out, rounding); }
}

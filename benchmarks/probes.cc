// What the benchmark needs from C: the machine's limits, and a caller of the C API.

#include <cstdint>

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

// Both phases of cdist, and of its backward if there is a gradient.
extern "C" void distances(const calipers_tensor* x, const calipers_tensor* y, double p,
                          const calipers_tensor* out, const calipers_tensor* grad,
                          const calipers_tensor* grad_x, const calipers_tensor* grad_y) {
  const calipers_metric metric = {CALIPERS_MINKOWSKI, p};
  calipers::Plan(calipers_plan_cdist, nullptr, x, y, metric, out).Run();
  if (grad == nullptr) return;
  calipers::Plan(calipers_plan_cdist_backward, nullptr, grad, x, y, metric, out, grad_x, grad_y)
      .Run();
}

// The weights of the chosen pairs, for the gradient of a search.
#pragma once

#include "cpu/distance/pair_weights.h"
#include "cpu/neighbours/pair_lists.h"

namespace calipers::cpu::CALIPERS_ISA {

// Pairs are weighed, and points are written, this many at a time.
constexpr int kBundle = 128;

template <class T>
struct ChosenPairs {
  ChosenPairs(const NeighbourBackwardJob& job, Arena& arena)
      : weights(arena.Take<T>(job.pairs.batches() * job.pairs.m * job.k)),
        scales(arena.Take<T>(job.pairs.batches() * job.pairs.m * job.k)),
        rescaled(arena.Take<bool>(job.pairs.batches() * job.pairs.m * job.k)) {
    if (job.grad_x) of_x.emplace(job, true, arena);
    if (job.grad_y) of_y.emplace(job, false, arena);
  }

  T* weights;
  T* scales;
  bool* rescaled;  // Whether they are meant for GradientKernels::rescaled.
  std::optional<PairLists> of_x, of_y;
};

template <class T>
class Weigher {
 public:
  Weigher(const NeighbourBackwardJob& job, const GradientKernels<T>& kernels, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        kernels_(kernels),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs_.d))) {}

  static int64_t RowsPerTask(const NeighbourBackwardJob& job) {
    return CeilDiv(kBundle, std::max<int64_t>(job.k, 1));
  }

  void Run(const Pointers& data, int64_t task, const ChosenPairs<T>& chosen) const {
    const int64_t step = RowsPerTask(job_);
    const int64_t batch = task / CeilDiv(pairs_.m, step);
    const int64_t row = task % CeilDiv(pairs_.m, step) * step;
    const int64_t rows = std::min(pairs_.m - row, step);
    const int64_t first = (batch * pairs_.m + row) * job_.k;
    const RowPair<T> origin = {Matrix::Of(data, pairs_, pairs_.x, batch),
                               Matrix::Of(data, pairs_, pairs_.y, batch), pairs_.d, nullptr,
                               scratch_};
    const int64_t* const indices = IntegersOf(data, pairs_, job_.indices, batch);
    const auto partner = [&](int64_t i, int64_t rank) {
      return std::max<int64_t>(
          indices[(row + i) * job_.indices.row_stride + rank * job_.indices.column_stride], 0);
    };
    const Matrix grad = Matrix::Of(data, pairs_, job_.grad, batch).From(row);
    T* const weights = chosen.weights + first;
    T* const scales = chosen.scales + first;
    CopyBlock(grad, Matrix::Of(weights, job_.k), rows, job_.k);
    std::fill_n(chosen.rescaled + first, rows * job_.k, false);

    // The distances are measured again, unless the gradient does not depend on them.
    if (pairs_.formula == Formula::kSquaredEuclidean || pairs_.formula == Formula::kCosine) {
      std::fill_n(scales, rows * job_.k, T{1});
    } else {
      // In runs of pairs that share their row of x, or with k = 1, each have the next.
      const int x_step = job_.k == 1;
      const int64_t run = x_step == 1 ? rows : job_.k;
      for (int64_t at = 0, count = 0; at < rows * job_.k; at += count) {
        count = std::min<int64_t>(run - at % run, kBundle);
        const int64_t i = at / job_.k;
        const int64_t rank = at % job_.k;
        int64_t partners[kBundle];
        for (int64_t n = 0; n < count; ++n)
          partners[n] = partner(i + n * x_step, rank + n * (1 - x_step));
        kernels_.usual->Measure(origin.From(row + i, 0),
                                {x_step ? kRowNumbers.data() : nullptr, partners, count},
                                scales + at);
      }
    }

    for (int64_t at = 0; at < rows * job_.k; at += kBundle) {
      const int count = static_cast<int>(std::min<int64_t>(rows * job_.k - at, kBundle));
      T grads[kBundle];
      std::copy_n(weights + at, count, grads);
      if (kernels_.usual->Weigh(grads, scales + at, count, std::numeric_limits<T>::min(),
                                weights + at, scales + at))
        continue;
      for (int64_t pair = at; pair < at + count; ++pair) {
        const int64_t i = pair / job_.k;
        const RescaledNorm<T> norm(origin.From(row + i, partner(i, pair % job_.k)), pairs_.p);
        const auto [weight, scale] = norm.Weigh(grads[pair - at], pairs_.p);
        weights[pair] = weight;
        scales[pair] = scale;
        chosen.rescaled[first + pair] = true;
      }
    }
  }

 private:
  const NeighbourBackwardJob& job_;
  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  T* scratch_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

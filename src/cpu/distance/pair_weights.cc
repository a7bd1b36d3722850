#include "cpu/distance/pair_weights.h"

#include "cpu/distance/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
Tiling RemeasuringTiling(const Pairs& pairs, int cost) {
  const bool packs = math::Remeasures(pairs) && ChooseRoute<T>(pairs, cost) != Route::kPairs;
  return {packs ? Route::kDirect : Route::kPairs, kGradientTile, kGradientTile, false};
}

template <class T>
T* TakeTile(const Pairs& pairs, Arena& arena) {
  const int64_t rows = std::min<int64_t>(RoundUp(pairs.m, kGradientRows), kGradientTile);
  return arena.Take<T>(rows * kGradientTile);
}

}  // namespace

template <class T>
GradientKernels<T>::GradientKernels(const Pairs& pairs)
    : usual(MetricKernels<T>::Make(pairs.formula, pairs.p, pairs.d)) {
  if (usual->traits().divides_by_distance) {
    rescaled = MetricKernels<T>::Make(Formula::kAnyPower, pairs.p, pairs.d);
  }
}

template <class T>
PairWeights<T>::PairWeights(const DistanceBackwardJob& job, const GradientKernels<T>& kernels,
                            Arena& arena, Interrupt& interrupt)
    : job_(job),
      pairs_(job.pairs),
      kernels_(kernels),
      least_distance_(math::LeastSavedDistance<T>(pairs_)),
      loop_(*kernels.usual, RemeasuringTiling<T>(pairs_, kernels.usual->traits().cost), pairs_,
            arena, interrupt),
      finisher_(*kernels.usual, loop_, pairs_.p, kGradientTile, arena),
      grad_(TakeTile<T>(pairs_, arena)),
      dist_(TakeTile<T>(pairs_, arena)),
      weights_(TakeTile<T>(pairs_, arena)),
      scales_(TakeTile<T>(pairs_, arena)) {}

template <class T>
WeighedTile<T> PairWeights<T>::Load(const Pointers& data, int64_t batch, const Block& block) {
  batch_ = batch;
  block_ = block;
  loop_.SetPoints(Matrix::Of(data, pairs_, pairs_.x, batch), pairs_.m,
                  Matrix::Of(data, pairs_, pairs_.y, batch), pairs_.n);
  const Rows<T> grad = FetchGradients(data);
  const Rows<T> dist = FetchDistances(data);
  bool safe = true;
  for (int row = 0; row < RoundUp(block.rows, kGradientRows); ++row) {
    const int source = std::min(row, block.rows - 1);
    safe &= WeighRow(*kernels_.usual, row, grad[source], dist[source]);
  }
  if (safe || !kernels_.rescaled) return {*kernels_.usual, !safe};
  WeighRescaled(grad, dist);
  return {*kernels_.rescaled, false};
}

// Only the entries above the diagonal of an `upper` block are meaningful.
template <class T>
Rows<T> PairWeights<T>::FetchPairs(const Pointers& data, const MatrixLayout& layout,
                                   T* scratch) const {
  const Matrix all = Matrix::Of(data, pairs_, layout, batch_);
  if (pairs_.pairing != Pairing::kCondensed) {
    return Fetch(all.From(block_.i, block_.j), block_.rows, block_.columns, scratch, kGradientTile);
  }
  for (int row = 0; row < block_.rows; ++row) {
    const int begin = block_.FirstColumn(row + 1);
    if (begin == block_.columns) break;
    CopyBlock(all.Shifted(pairs_.PairOffset(layout, block_.i + row, block_.j + begin)),
              Matrix::Of(scratch + row * kGradientTile + begin, 0), 1, block_.columns - begin);
  }
  return {scratch, kGradientTile};
}

template <class T>
Rows<T> PairWeights<T>::FetchGradients(const Pointers& data) {
  if (pairs_.pairing != Pairing::kSelf) return FetchPairs(data, job_.grad, grad_);
  // Each pair stands for its mirror image too.
  const Rows<T> grad = FetchPairs(data, job_.grad, weights_);
  const Matrix mirror = Matrix::Of(data, pairs_, job_.grad, batch_).Transposed();
  CopyBlock(mirror.From(block_.i, block_.j), Matrix::Of(grad_, kGradientTile), block_.rows,
            block_.columns);
  const Tag<T> d;
  for (int row = 0; row < block_.rows; ++row) {
    T* const sums = grad_ + row * kGradientTile;
    ForEachVector<T>(block_.columns, [&](int64_t j, auto count) {
      hn::Store(LoadUpTo(d, sums + j, count) + LoadUpTo(d, grad[row] + j, count), d, sums + j);
    });
  }
  return {grad_, kGradientTile};
}

template <class T>
Rows<T> PairWeights<T>::FetchDistances(const Pointers& data) {
  if (!math::Remeasures(pairs_)) return FetchPairs(data, job_.dist, dist_);
  finisher_.Start(block_);
  loop_.Run(block_, *this);
  return {dist_, kGradientTile};
}

template <class T>
bool PairWeights<T>::Take(const Strip<T>& strip) {
  for (int i = 0; i < strip.rows; ++i) {
    const int row = strip.row + i;
    const int begin = block_.FirstColumn(row + 1);
    finisher_.Finish(row, begin, strip.sums + i * strip.stride + begin,
                     dist_ + row * kGradientTile + begin);
  }
  return true;
}

template <class T>
bool PairWeights<T>::WeighRow(const MetricKernels<T>& kernels, int row, const T* grad,
                              const T* dist) {
  T* const weights = weights_ + row * kGradientTile;
  T* const scales = scales_ + row * kGradientTile;
  const int begin = row < block_.rows ? block_.FirstColumn(row + 1) : block_.columns;
  const int skipped = block_.FirstColumn(row / kGradientRows * kGradientRows);
  std::fill(weights + skipped, weights + begin, T{0});
  std::fill(scales + skipped, scales + begin, T{0});
  return kernels.Weigh(grad + begin, dist + begin, block_.columns - begin, least_distance_,
                       weights + begin, scales + begin);
}

template <class T>
void PairWeights<T>::WeighRescaled(Rows<T> grad, Rows<T> dist) {
  for (int row = 0; row < block_.rows; ++row) {
    if (WeighRow(*kernels_.rescaled, row, grad[row], dist[row])) continue;
    for (int j = block_.FirstColumn(row + 1); j < block_.columns; ++j) {
      if (!math::IsOutOfRange(dist[row][j], least_distance_)) continue;
      const RescaledNorm<T> norm(loop_.Pair(block_.i + row, block_.j + j), pairs_.p);
      const auto [weight, scale] = norm.Weigh(grad[row][j], pairs_.p);
      weights_[row * kGradientTile + j] = weight;
      scales_[row * kGradientTile + j] = scale;
    }
  }
}

template struct GradientKernels<float>;
template struct GradientKernels<double>;
template class PairWeights<float>;
template class PairWeights<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

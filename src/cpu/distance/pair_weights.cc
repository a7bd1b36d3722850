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
    : p(pairs.p),
      least_distance(math::LeastSavedDistance<T>(pairs)),
      usual(MetricKernels<T>::Make(pairs.formula, pairs.p, pairs.d)) {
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
      prefetches_(!FitsCache(pairs_)),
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
    // A tile's rows are too short for the hardware to foresee.
    for (int j = 0; prefetches_ && j < block.columns && row + kPrefetchRows < block.rows;
         j += kCacheLine / sizeof(T)) {
      __builtin_prefetch(grad[row + kPrefetchRows] + j);
      __builtin_prefetch(dist[row + kPrefetchRows] + j);
    }
    safe &= WeighRow(row, grad[source], dist[source]);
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
bool PairWeights<T>::WeighRow(int row, const T* grad, const T* dist) {
  T* const weights = weights_ + row * kGradientTile;
  T* const scales = scales_ + row * kGradientTile;
  const int begin = row < block_.rows ? block_.FirstColumn(row + 1) : block_.columns;
  // Clears the vectors that will be filled in part, and those of the strip that lie before them.
  const Tag<T> d;
  const auto clear = [&](int j) {
    hn::Store(hn::Zero(d), d, weights + j);
    hn::Store(hn::Zero(d), d, scales + j);
  };
  const int skipped = block_.FirstColumn(row / kGradientRows * kGradientRows);
  for (int j = skipped / kLanes<T> * kLanes<T>; j < begin; j += kLanes<T>) clear(j);
  if (block_.columns % kLanes<T> != 0) clear(block_.columns / kLanes<T> * kLanes<T>);
  if (begin == block_.columns) return true;
  return kernels_.usual->Weigh(grad + begin, dist + begin, block_.columns - begin,
                               kernels_.least_distance, weights + begin, scales + begin);
}

template <class T>
void PairWeights<T>::WeighRescaled(Rows<T> grad, Rows<T> dist) {
  for (int row = 0; row < block_.rows; ++row) {
    const int begin = block_.FirstColumn(row + 1);
    if (begin == block_.columns) break;
    const int at = row * kGradientTile + begin;
    kernels_.WeighRescaled(grad[row] + begin, dist[row] + begin, block_.columns - begin,
                           weights_ + at, scales_ + at,
                           [&](int j) { return loop_.Pair(block_.i + row, block_.j + begin + j); });
  }
}

template struct GradientKernels<float>;
template struct GradientKernels<double>;
template class PairWeights<float>;
template class PairWeights<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

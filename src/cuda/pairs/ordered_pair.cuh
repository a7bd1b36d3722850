// The direct form for one pair, by one thread and in the order of the tile loop. So a pair that
// passed a screen gets the very bits that a tile would give it.
#pragma once

#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

// The first rows of two sets.
template <class T>
struct OrderedPair {
  // Threads walk rows that lie far apart, so each asks for a whole cache line before it waits.
  static constexpr int kPacksAtOnce = 8;

  // This takes the pair by value, so that its loops keep it in registers.
  [[gnu::noinline]] __device__ static T SumLong(OrderedPair pair, const JobMetric<T>& job_metric) {
    return pair.SumAny(job_metric);
  }

  // The rows have at most kMostShallowDepth columns, which zeros make up to that.
  __device__ __forceinline__ T SumShallow(const JobMetric<T>& job_metric) const {
    T a[kMostShallowDepth] = {}, b[kMostShallowDepth] = {};
    y.stored.Visit([&]<class Stored>(Stored of_y) {
      const Stored of_x = {static_cast<decltype(of_y.data)>(x.stored.data)};
#pragma unroll
      for (int k = 0; k < kMostShallowDepth; ++k) {
        if (k >= depth) break;
        a[k] = x.Packed(of_x.Load(k * x.stored.column_stride), 0);
        b[k] = y.Packed(of_y.Load(k * y.stored.column_stride), 0);
      }
    });
    T sum = 0;
    job_metric.VisitTerms([&](const auto& metric) {
#pragma unroll
      for (int k = 0; k < kMostShallowDepth; ++k) sum = metric.Step(sum, a[k], b[k]);
    });
    return sum;
  }

  Points<T> x, y;
  int64_t depth, run_depth;

 private:
  __device__ __forceinline__ T SumAny(const JobMetric<T>& job_metric) const {
    T sum = 0;
    job_metric.VisitTerms([&]<class Metric>(const Metric& metric) {
      if constexpr (Metric::kTraits.sums_squares || Metric::kTraits.sums_products) {
        y.stored.Visit([&](auto of_y) { sum = SumByPacks(metric, of_y); });
      } else {
        sum = SumRuns([&](int64_t k, int64_t end, T& run) {
#pragma unroll 1
          for (; k < end; ++k) run = metric.Step(run, x.At(0, k), y.At(0, k));
        });
      }
    });
    return sum;
  }

  template <class AddRun>
  __device__ __forceinline__ T SumRuns(const AddRun& add_run) const {
    T sum = 0;
    T total = 0;
#pragma unroll 1
    for (int64_t first = 0;; first += run_depth) {
      add_run(first, math::Min(first + run_depth, depth), sum);
      if (first + run_depth >= depth) return first == 0 ? sum : sum + total;
      Fold(sum, total);
    }
  }

  template <class Metric, class Stored>
  __device__ __forceinline__ T SumByPacks(const Metric& metric, Stored of_y) const {
    const Stored of_x = {static_cast<decltype(of_y.data)>(x.stored.data)};
    const bool contiguous = x.stored.column_stride == 1 && y.stored.column_stride == 1;
    const bool normalises = x.normalisers != nullptr;
    const auto x_normaliser = normalises ? *x.normalisers : math::Normaliser<T>{};
    const auto y_normaliser = normalises ? *y.normalisers : math::Normaliser<T>{};
    const auto step = [&](T sum, T a, T b) {
      if (!normalises) return metric.Step(sum, a, b);
      return metric.Step(sum, math::ToUnit(a, x_normaliser, Piece::kRounded),
                         math::ToUnit(b, y_normaliser, Piece::kRounded));
    };
    if (contiguous) PrefetchRow(of_y.data, depth * sizeof *of_y.data);
    return SumRuns([&](int64_t k, int64_t end, T& sum) {
#pragma unroll 1
      while (k < end) {
        const int packs = UpTo(kPacksAtOnce, (end - k) / kPackSize<T>);
        if (packs == 0 || !contiguous || !of_y.StartsPack(k)) {
          sum = step(sum, of_x.Load(k * x.stored.column_stride),
                     of_y.Load(k * y.stored.column_stride));
          ++k;
          continue;
        }
        typename Stored::StoredPack loaded[kPacksAtOnce] = {};
#pragma unroll
        for (int n = 0; n < kPacksAtOnce; ++n) {
          if (n < packs) loaded[n] = of_y.PackAt(k + n * kPackSize<T>);
        }
#pragma unroll
        for (int n = 0; n < kPacksAtOnce; ++n) {
          if (n >= packs) break;
#pragma unroll
          for (int v = 0; v < kPackSize<T>; ++v) {
            sum = step(sum, of_x.Load(k + n * kPackSize<T> + v), Stored::Widen(loaded[n][v]));
          }
        }
        k += packs * kPackSize<T>;
      }
    });
  }

  __device__ static void PrefetchRow([[maybe_unused]] const void* row,
                                     [[maybe_unused]] int64_t bytes) {
#ifdef __CUDA_ARCH__
    constexpr int kLine = 128;
#pragma unroll 1
    for (int at = kLine; at < UpTo(64 * kLine, bytes); at += kLine) {
      asm volatile("prefetch.L2 [%0];" : : "l"(static_cast<const char*>(row) + at));
    }
#endif
  }
};

// Measures single pairs of one batch.
template <class T>
struct OrderedBatch {
  __device__ T Distance(int64_t i, int64_t j) const {
    const OrderedPair<T> pair = {x.From(i), y.From(j), sets.pairs.depth, sets.run_depth()};
    const T sum = pair.depth <= kMostShallowDepth ? pair.SumShallow(sets.metric)
                                                  : OrderedPair<T>::SumLong(pair, sets.metric);
    return sets.metric.Finish(sum, [&] { return sets.Pair(batch, i, j); });
  }

  const PackedPairs<T>& sets;
  int64_t batch;
  Points<T> x = sets.X(batch), y = sets.Y(batch);
};

}  // namespace calipers::cuda

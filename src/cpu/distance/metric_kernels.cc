#include "cpu/distance/metric_kernels.h"

#include "cpu/distance/directions.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T, class Metric>
class KernelsOf final : public MetricKernels<T> {
 public:
  KernelsOf(const Metric& metric, double p, int64_t depth)
      : MetricKernels<T>({Metric::kCost, Metric::kAdditive, Metric::kNormalises,
                          Metric::kDividesByDistance, math::LeastSum<T, Metric>(p, depth)}),
        metric_(metric),
        p_(p),
        least_sum_(static_cast<T>(this->traits().least_sum)) {}

  void SumStrip(const StripTask<T>& task) const override {
    if constexpr (!Metric::kNormalises) {
      if (task.scales)
        return CALIPERS_ISA::SumStrip(ScaledDifference<T, Metric>{{metric_}, task.scales}, task);
    }
    if constexpr (Metric::kCost == 1) {
      if (task.depth <= kShallowDepth && !task.resume) {
        return SumShallowStrip<kShallowDepth>(metric_, task);
      }
    }
    CALIPERS_ISA::SumStrip(Difference<Metric>{metric_}, task);
  }

  void SumBatches(const BatchPoints<T>& points, T* sums) const override {
    SumBatchTile(metric_, points, sums);
  }

  void SumPairs(const RowPair<T>& first, int rows, int columns, T* sums,
                int64_t sums_stride) const override {
    int j = 0;
    if constexpr (Metric::kCost == 1 && !Metric::kNormalises) {
      const bool plain =
          first.x.template Holds<T>() && first.y.template Holds<T>() && !first.scales;
      if (plain && first.depth <= kShortPairDepth && !SumsInOrder<Metric>(first.depth)) {
        const Metric metric = metric_;
        const Rows<T> x = {first.x.template As<T>(), first.x.row_stride};
        const Rows<T> y = {first.y.template As<T>(), first.y.row_stride};
        for (const int depth = static_cast<int>(first.depth); j + kLanes<T> <= columns;
             j += kLanes<T>) {
          for (int i = 0; i < rows; ++i) {
            hn::StoreU(SumShortPairs(metric, x[i], {y[j], y.stride}, depth), Tag<T>(),
                       sums + i * sums_stride + j);
          }
        }
      }
    }
    RowPair<T> pair = first.From(0, j);
    const int64_t step = first.y.From(kLanes<T>).data - first.y.data;
    for (; j < columns; j += kLanes<T>, pair.y.data += step) {
      Vec<T> vectors[kStripRows];
      SumVectors(pair, rows, {nullptr, kRowNumbers.data(), std::min(columns - j, kLanes<T>)},
                 vectors);
      for (int i = 0; i < rows; ++i) hn::StoreU(vectors[i], Tag<T>(), sums + i * sums_stride + j);
    }
  }

  int Finish(const T* sums, int count, bool trust_zero, T* distances,
             int64_t* doubts) const override {
    const Tag<T> d;
    const Metric metric = metric_;
    const Vec<T> least = hn::Set(d, least_sum_);
    int doubted = 0;
    ForEachVector<T>(count, [&](int64_t j, auto lanes) {
      const Vec<T> sum = LoadUpTo(d, sums + j, lanes);
      StoreUpTo(metric.Finish(sum), d, distances + j, lanes);
      auto doubt = Doubtful(sum, least, lanes);
      if (HWY_LIKELY(hn::AllFalse(d, doubt))) return;
      if (trust_zero) doubt = hn::AndNot(sum == hn::Zero(d), doubt);
      doubted += ListBits(BitsOf(d, doubt), j, doubts + doubted);
    });
    return doubted;
  }

  void Measure(const RowPair<T>& first, PairList list, T* distances) const override {
    const Tag<T> d;
    for (int64_t n = 0; n < list.count; n += kLanes<T>) {
      const PairList part = list.Part(n, kLanes<T>);
      Vec<T> sums;
      SumVectors(first, 1, part, &sums);
      hn::StoreN(metric_.Finish(sums), d, distances + n, part.count);
      if constexpr (Metric::kNormalises) continue;  // Its single pairs are never in doubt.
      ForEachTrue(d, Doubtful(sums, hn::Set(d, least_sum_), part.count), [&](int lane) {
        const RowPair<T> pair = first.From(part.x ? part.x[lane] : 0, part.y[lane]);
        if (distances[n + lane] == 0 && SameBlock(pair.x, pair.y, 1, pair.depth)) return;
        distances[n + lane] = RescaledNorm<T>(pair, p_).Distance(Metric::kDegree);
      });
    }
  }

  bool Weigh(const T* grad, const T* dist, int count, T least, T* weights,
             T* scales) const override {
    const Tag<T> d;
    auto unsafe = hn::MaskFalse(d);
    ForEachVector<T>(count, [&](int64_t j, auto lanes) {
      const Vec<T> g = LoadUpTo(d, grad + j, lanes);
      const Vec<T> distance = LoadUpTo(d, dist + j, lanes);
      const auto [weight, scale] = metric_.Weigh(g, distance);
      StoreUpTo(weight, d, weights + j, lanes);
      if constexpr (Metric::kSlopeHasScale) StoreUpTo(scale, d, scales + j, lanes);
      if constexpr (Metric::kNormalises) {
        const auto near = distance < hn::Set(d, least_sum_ / 2);
        unsafe = hn::Or(unsafe, hn::And(near, hn::FirstN(d, lanes)));
      }
      if constexpr (Metric::kDividesByDistance) {
        unsafe =
            hn::Or(unsafe, math::IsUnsafeWeight<Metric>(g, distance, weight, hn::Set(d, least)));
      }
    });
    return hn::AllFalse(d, unsafe);
  }

  void Backpropagate(const GradientTask<T>& task) const override {
    if (task.grad_y != nullptr) {
      BackpropagateTile<true>(metric_, task);
    } else {
      BackpropagateTile<false>(metric_, task);
    }
  }

  void BackpropagateNarrow(const GradientTask<T>& task) const override {
    BackpropagateNarrowTile(metric_, task);
  }

  void BackpropagateBatches(const BatchPoints<T>& points,
                            const BatchGradients<T>& gradients) const override {
    BackpropagateBatchTile(metric_, points, gradients);
  }

  void BackpropagatePairs(std::span<const PairGradient<T>> pairs, int64_t depth) const override {
    const Tag<T> d;
    const Metric metric = metric_;
    for (const PairGradient<T> pair : pairs) {
      const Vec<T> weight = hn::Set(d, pair.weight.weight);
      const Vec<T> scale = hn::Set(d, pair.weight.scale);
      ForEachVector<T>(depth, [&](int64_t k, auto count) {
        const Vec<T> diff = LoadUpTo(d, pair.x + k, count) - LoadUpTo(d, pair.y + k, count);
        const Vec<T> sum = hn::Load(d, pair.sums + k);
        hn::Store(hn::MulAdd(weight, metric.Slope(diff, scale), sum), d, pair.sums + k);
      });
    }
  }

 private:
  static HWY_INLINE hn::Mask<Tag<T>> Doubtful(Vec<T> sum, Vec<T> least, int lanes) {
    const Tag<T> d;
    if constexpr (!Metric::kSumLeavesRange) return hn::MaskFalse(d);
    return hn::AndNot(math::IsTrustedSum(sum, least), hn::FirstN(d, lanes));
  }

  HWY_INLINE void SumVectors(const RowPair<T>& first, int rows, PairList list, Vec<T>* sums) const {
    if constexpr (Metric::kNormalises) {
      for (int i = 0; i < rows; ++i) {
        HWY_ALIGN T lanes[kLanes<T>] = {};
        for (int n = 0; n < list.count; ++n) {
          lanes[n] =
              static_cast<T>(2 * CosineDistance(first.From(list.x ? list.x[n] : i, list.y[n])));
        }
        sums[i] = hn::Load(Tag<T>(), lanes);
      }
    } else {
      SumPairVectors(metric_, first, rows, list, sums);
    }
  }

  Metric metric_;
  double p_;
  T least_sum_;
};

}  // namespace

template <class T>
std::unique_ptr<const MetricKernels<T>> MetricKernels<T>::Make(Formula formula, double p,
                                                               int64_t depth) {
  return math::VisitMetric<T>(
      formula, p, [&]<class Metric>(const Metric& metric) -> std::unique_ptr<const MetricKernels> {
        return std::make_unique<KernelsOf<T, Metric>>(metric, p, depth);
      });
}

template class MetricKernels<float>;
template class MetricKernels<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

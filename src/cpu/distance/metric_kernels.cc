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
    CALIPERS_ISA::SumStrip(Difference<Metric>{metric_}, task);
  }

  void SumPairs(const RowPair<T>& first, int rows, int columns, T* sums,
                int64_t sums_stride) const override {
    WithPairSum(first, [&](const auto& sum_of) {
      for (int j = 0; j < columns; ++j) {
        for (int i = 0; i < rows; ++i) sums[i * sums_stride + j] = sum_of(i, j);
      }
    });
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
      doubted += ListTrue(d, doubt, j, doubts + doubted);
    });
    return doubted;
  }

  void Measure(const RowPair<T>& first, int x_step, const int64_t* rows, int64_t count,
               T* distances) const override {
    WithPairSum(first, [&](const auto& sum_of) {
      for (int64_t n = 0; n < count; ++n) distances[n] = sum_of(n * x_step, rows[n]);
    });
    const Tag<T> d;
    ForEachVector<T>(count, [&](int64_t n, auto lanes) {
      const Vec<T> sum = LoadUpTo(d, distances + n, lanes);
      StoreUpTo(metric_.Finish(sum), d, distances + n, lanes);
      if constexpr (Metric::kNormalises) return;  // Its single pairs are never in doubt.
      ForEachTrue(d, Doubtful(sum, hn::Set(d, least_sum_), lanes), [&](int lane) {
        const RescaledNorm<T> norm(first.From((n + lane) * x_step, rows[n + lane]), p_);
        distances[n + lane] = norm.Distance(Metric::kDegree);
      });
    });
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

  void BackpropagatePair(const T* x, const T* y, int64_t depth, math::PairWeight<T> weight,
                         T* sums) const override {
    const Tag<T> d;
    ForEachVector<T>(depth, [&](int64_t k, auto count) {
      const Vec<T> slope = metric_.Slope(LoadUpTo(d, x + k, count) - LoadUpTo(d, y + k, count),
                                         hn::Set(d, weight.scale));
      hn::Store(hn::MulAdd(hn::Set(d, weight.weight), slope, hn::Load(d, sums + k)), d, sums + k);
    });
  }

 private:
  static HWY_INLINE hn::Mask<Tag<T>> Doubtful(Vec<T> sum, Vec<T> least, int lanes) {
    const Tag<T> d;
    if constexpr (!Metric::kSumLeavesRange) return hn::MaskFalse(d);
    return hn::AndNot(math::IsTrustedSum(sum, least), hn::FirstN(d, lanes));
  }

  // Calls body(sum_of), where sum_of(i, j) sums a pair counted from `first`.
  template <class Body>
  HWY_INLINE void WithPairSum(const RowPair<T>& first, const Body& body) const {
    if constexpr (Metric::kNormalises) {
      body([&](int64_t i, int64_t j) {
        return static_cast<T>(2 * CosineDistance(first.From(i, j)));
      });
    } else if (Metric::kCost < kHeavyCost && first.depth <= kSegmentDepth && !first.scales &&
               first.x.template Holds<T>() && first.y.template Holds<T>()) {
      const Rows<T> x{first.x.template As<T>(), first.x.row_stride};
      const Rows<T> y{first.y.template As<T>(), first.y.row_stride};
      const int depth = static_cast<int>(first.depth);
      body([=, metric = metric_](int64_t i, int64_t j) {
        return SumShortPair(metric, x[i], y[j], depth);
      });
    } else {
      body([&](int64_t i, int64_t j) { return SumPair(metric_, first.From(i, j)); });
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

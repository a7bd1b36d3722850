#include "cpu/pairs/metric_kernels.h"

#include "cpu/pairs/row_kind.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
HWY_NOINLINE T MeasureCarefully(const RowPair<T>& pair, const Traits& traits, double p) {
  // Sparse rows are often at right angles, and a search must measure many such ties.
  const bool may_be_right_angle = traits.repair == Repair::kAngle && pair.depth <= kWorkPerReport &&
                                  pair.x.template Holds<T>() && pair.y.template Holds<T>();
  if (may_be_right_angle &&
      AreDisjoint(pair.x.template As<T>(), pair.y.template As<T>(), pair.depth))
    return 1;
  return math::MeasureCarefully<T>(pair, traits, p);
}

// The kernels that need only steps and slopes, and which some metrics therefore share.
template <class T, class Terms>
class KernelsOfTerms : public MetricKernels<T> {
 public:
  explicit KernelsOfTerms(const Terms& terms) : terms_(terms) {}

  void SumStrip(const StripTask<T>& task) const final {
    if (task.scales)
      return CALIPERS_ISA::SumStrip(ScaledStep<T, Terms>{{terms_}, task.scales}, task);
    if constexpr (Terms::kTraits.cost == 1) {
      if (task.depth <= kShallowDepth && !task.resume) {
        return SumShallowStrip<kShallowDepth>(terms_, task);
      }
    }
    CALIPERS_ISA::SumStrip(MetricStep<Terms>{terms_}, task);
  }

  void SumBatches(const BatchPoints<T>& points, T* sums) const final {
    SumBatchTile(terms_, points, sums);
  }

  void SumPairs(const RowPair<T>& first, int x_rows, int y_rows, T* sums,
                int64_t sums_stride) const override {
    int j = 0;
    if constexpr (Terms::kTraits.cost == 1) {
      if (HasShortRows(first)) {
        const Terms terms = terms_;
        const Rows<T> x = {first.x.template As<T>(), first.x.row_stride};
        const Rows<T> y = {first.y.template As<T>(), first.y.row_stride};
        for (const int depth = static_cast<int>(first.depth); j + kLanes<T> <= y_rows;
             j += kLanes<T>) {
          for (int i = 0; i < x_rows; ++i) {
            hn::StoreU(SumShortPairs(terms, x[i], {y[j], y.stride}, depth), Tag<T>(),
                       sums + i * sums_stride + j);
          }
        }
      }
    }
    RowPair<T> pair = first.From(0, j);
    const int64_t step = first.y.From(kLanes<T>).data - first.y.data;
    for (; j < y_rows; j += kLanes<T>, pair.y.data += step) {
      Vec<T> vectors[kStripRows];
      SumPairVectors(terms_, pair, x_rows, FirstRows(std::min(y_rows - j, kLanes<T>)), vectors);
      for (int i = 0; i < x_rows; ++i) hn::StoreU(vectors[i], Tag<T>(), sums + i * sums_stride + j);
    }
  }

  int ScreenPacket(const Columns<T>& packet, const Columns<T>& points, int count, const T* cutoffs,
                   int* listed, T* sums) const final {
    if constexpr (kIsNorm)
      return CALIPERS_ISA::ScreenPacket(terms_, packet, points, count, cutoffs, listed, sums);
    return 0;
  }

  void SumPackets(const Columns<T>& points, int count, const Columns<T>& point, T cutoff,
                  T* sums) const final {
    if constexpr (kIsNorm) CALIPERS_ISA::SumPackets(terms_, points, count, point, cutoff, sums);
  }

  void SumToBoxes(const Columns<T>& packet, const T* boxes, T* sums) const final {
    if constexpr (kIsNorm) CALIPERS_ISA::SumToBoxes(terms_, packet, boxes, sums);
  }

  void Backpropagate(const GradientTask<T>& task) const final {
    if (task.grad_y == nullptr) return BackpropagateTile<Gradients::kOfX>(terms_, task);
    BackpropagateTile<Gradients::kOfBoth>(terms_, task);
  }

  void BackpropagateMasked(const GradientTask<T>& task) const final {
    BackpropagateTile<Gradients::kMasked>(terms_, task);
  }

  void BackpropagateInPairLanes(const GradientTask<T>& task) const final {
    BackpropagateTileInPairLanes(terms_, task);
  }

  void BackpropagateBatches(const BatchPoints<T>& points,
                            const BatchGradients<T>& gradients) const final {
    BackpropagateBatchTile(terms_, points, gradients);
  }

  void BackpropagatePairs(std::span<const PairGradient<T>> pairs, Range columns) const final {
    const Tag<T> d;
    const Terms terms = terms_;
    for (const PairGradient<T> pair : pairs) {
      const Vec<T> weight = hn::Set(d, pair.weight.weight);
      const Vec<T> reference = hn::Set(d, pair.weight.reference);
      ForEachVector<T>(columns.end - columns.begin, [&](int64_t k, auto count) {
        k += columns.begin;
        const auto slopes =
            terms.Slopes(LoadUpTo(d, pair.x + k, count), LoadUpTo(d, pair.y + k, count), reference);
        hn::Store(hn::MulAdd(weight, slopes.of_x, hn::Load(d, pair.sums + k)), d, pair.sums + k);
      });
    }
  }

 protected:
  static constexpr bool kIsNorm = Terms::kTraits.norm_degree > 0;

  static bool HasShortRows(const RowPair<T>& first) {
    return first.x.template Holds<T>() && first.y.template Holds<T>() && !first.scales &&
           first.depth > 0 && first.depth <= kShortPairDepth && !SumsInOrder<Terms>(first.depth);
  }

  // The list is at most a vector long.
  HWY_NOINLINE Vec<T> SumListedPairs(const RowPair<T>& first, PairList list) const {
    if constexpr (Terms::kTraits.cost == 1) {
      if (4 * list.count > kLanes<T> && HasShortRows(first)) {
        return SumShortPairs(Terms(terms_), Rows<T>{first.x.template As<T>(), first.x.row_stride},
                             Rows<T>{first.y.template As<T>(), first.y.row_stride}, list,
                             static_cast<int>(first.depth));
      }
    }
    Vec<T> sums;
    SumPairVectors(terms_, first, 1, list, &sums);
    return sums;
  }

  Terms terms_;
};

template <class T, class Metric>
class KernelsOf final : public KernelsOfTerms<T, typename Metric::Terms> {
  using Base = KernelsOfTerms<T, typename Metric::Terms>;
  static constexpr Traits kTraits = Metric::kTraits;

 public:
  KernelsOf(const Metric& metric, const Pairs& pairs)
      : Base(metric),
        metric_(metric),
        p_(pairs.p),
        least_sum_(math::LeastSum<T>(pairs)),
        margins_(pairs) {}

  // Single pairs are not packed, so rows that packing would normalise must be measured carefully.
  void SumPairs(const RowPair<T>& first, int x_rows, int y_rows, T* sums,
                int64_t sums_stride) const override {
    if (!kTraits.normalises) return Base::SumPairs(first, x_rows, y_rows, sums, sums_stride);
    for (int i = 0; i < x_rows; ++i, sums += sums_stride) {
      for (int j = 0; j < y_rows; ++j)
        sums[j] = 2 * MeasureCarefully(first.From(i, j), kTraits, p_);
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

  bool FinishIfTrusted(Rows<T> sums, int rows, int count, T* distances,
                       int64_t stride) const override {
    const Tag<T> d;
    const Metric metric = metric_;
    const Vec<T> least = hn::Set(d, least_sum_);
    const T* strip[kStripRows];
    for (int i = 0; i < kStripRows; ++i) strip[i] = sums[std::min(i, rows - 1)];
    auto doubt = hn::MaskFalse(d);
    ForEachVector<T>(count, [&](int64_t j, auto lanes) CALIPERS_INLINE_LAMBDA {
      // The total of the sizes keeps any NaN or infinity.
      Vec<T> smallest = hn::Inf(d), total = hn::Zero(d);
#pragma GCC unroll 6
      for (const T* row : strip) {
        const Vec<T> sum = hn::Load(d, row + j), size = kTraits.positive_terms ? sum : hn::Abs(sum);
        smallest = hn::Min(smallest, size);
        total += size;
      }
      doubt =
          hn::Or(doubt, hn::Or(Doubtful(smallest, least, lanes), Doubtful(total, least, lanes)));
    });
    if (!hn::AllFalse(d, doubt)) return false;
    if (kTraits.norm_degree == 2 && distances == sums.data) return true;  // A square is its sum.
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < count; j += kLanes<T>)
        hn::Store(metric.Finish(hn::Load(d, sums[i] + j)), d, distances + i * stride + j);
    }
    return true;
  }

  void SumsBeyond(const T* distances, T* sums) const override {
    const Tag<T> d;
    hn::Store(math::SumBeyond(metric_, hn::Load(d, distances), margins_), d, sums);
  }

  void Measure(const RowPair<T>& first, PairList list, T* distances) const override {
    const Tag<T> d;
    int64_t unreported = 0;
    for (int64_t n = 0; n < list.count; n += kLanes<T>) {
      const PairList part = list.Part(n, kLanes<T>);
      unreported += kLanes<T> * (first.depth * kTraits.cost + kPairWork);
      if (unreported > kWorkPerReport) Worked(std::exchange(unreported, 0));
      auto doubts = hn::FirstN(d, part.count);
      if constexpr (!kTraits.normalises) {
        const Vec<T> sums = this->SumListedPairs(first, part);
        hn::StoreN(metric_.Finish(sums), d, distances + n, part.count);
        doubts = Doubtful(sums, hn::Set(d, least_sum_), part.count);
      }
      ForEachTrue(d, doubts, [&](int lane) {
        const RowPair<T> pair = first.From(part.x ? part.x[lane] : 0, part.y[lane]);
        // Every pair is measured this way, and the next one's row can arrive meanwhile.
        if (kTraits.normalises && n + lane + 1 < list.count)
          PrefetchBlock(first.y.From(list.y[n + lane + 1]), 1,
                        std::min<int64_t>(first.depth, kPrefetchBytes / sizeof(T)));
        T& distance = distances[n + lane];
        if (!kTraits.normalises && distance == 0 && SameBlock(pair.x, pair.y, 1, pair.depth))
          return;
        distance = MeasureCarefully(pair, kTraits, p_);
      });
    }
  }

  WeightsFound Weigh(Weighing<T> pairs, T least_distance) const override {
    const Tag<T> d;
    const Vec<T> least = hn::Set(d, least_distance);
    auto needs_care = hn::MaskFalse(d), ignored = needs_care;
    ForEachVector<T>(pairs.count, [&](int64_t j, auto lanes) {
      const Vec<T> g = LoadUpTo(d, pairs.grad + j, lanes);
      const Vec<T> distance = math::DistanceToWeigh(g, LoadUpTo(d, pairs.dist + j, lanes));
      const auto [weight, reference] = metric_.Weigh(g, distance);
      StoreUpTo(weight, d, pairs.weights + j, lanes);
      if constexpr (kTraits.slope_has_reference)
        StoreUpTo(reference, d, pairs.references + j, lanes);
      needs_care = hn::Or(needs_care, math::NeedsCare<Metric>(g, distance, weight, least));
      ignored = hn::Or(ignored, hn::And(g == hn::Zero(d), hn::FirstN(d, lanes)));
    });
    return {!hn::AllFalse(d, needs_care), !hn::AllFalse(d, ignored)};
  }

 private:
  static HWY_INLINE hn::Mask<Tag<T>> Doubtful(Vec<T> sum, Vec<T> least, int lanes) {
    const Tag<T> d;
    if constexpr (kTraits.repair == Repair::kNever) return hn::MaskFalse(d);
    return hn::AndNot(math::IsTrustedSum<Metric>(sum, least), hn::FirstN(d, lanes));
  }

  Metric metric_;
  double p_;
  T least_sum_;
  math::Margins<T> margins_;
};

}  // namespace

template <class T>
std::unique_ptr<const MetricKernels<T>> MetricKernels<T>::Make(const Pairs& pairs,
                                                               Formula formula) {
  return math::VisitMetric<T>(
      formula, pairs.p,
      [&]<class Metric>(const Metric& metric) -> std::unique_ptr<const MetricKernels> {
        return std::make_unique<KernelsOf<T, Metric>>(metric, pairs);
      });
}

template class MetricKernels<float>;
template class MetricKernels<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

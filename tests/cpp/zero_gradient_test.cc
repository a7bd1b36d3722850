// A pair whose incoming gradient is exactly 0 adds nothing, whatever its rows hold.

#include "search_checks.h"
#include "ways.h"

namespace calipers::test {
namespace {

class ZeroGradient : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(ZeroGradient);

struct Format {
  calipers_dtype dtype;
  double largest, tolerance;
};

constexpr int64_t kBatches = 2, kRows = 15, kDepth = 5;

bool IsPadding(int64_t row) { return row % 3 == 1; }

// Two batches of two sets, a third of whose rows are padding. T is the type of the sums.
template <class T>
class PaddedSets {
 public:
  PaddedSets(const Format& format, calipers_metric metric, const std::vector<double>& fills)
      : format_(format), metric_(metric), x_(Padded(1, fills)), y_(Padded(2, fills)) {}

  void CheckCdist(bool self) const {
    const auto grad = Rounded(Points<T>(kBatches * kRows, kRows, 3));
    Gradients exact;
    for (int64_t i = 0; i < grad.size(0); ++i) {
      for (int64_t j = 0; j < kRows; ++j) AddOrIgnore(i, j, self, grad[i][j], exact);
    }
    const Stored x = Store(x_), y = Store(y_), dist = Store(grad), grad_x = Store(x_),
                 grad_y = Store(y_);
    Compute(calipers_plan_cdist, &x.tensor, self ? nullptr : &y.tensor, metric_, &dist.tensor);
    const Stored incoming = Store(grad);
    const auto backward = [&](const calipers_tensor* of_x, const calipers_tensor* of_y) {
      Compute(calipers_plan_cdist_backward, &incoming.tensor, &x.tensor, self ? nullptr : &y.tensor,
              metric_, &dist.tensor, of_x, of_y);
      if (of_x) Expect(exact.of_x, grad_x);
      if (of_y) Expect(exact.of_y, grad_y);
    };
    backward(&grad_x.tensor, nullptr);
    if (self) return;
    backward(nullptr, &grad_y.tensor);
    backward(&grad_x.tensor, &grad_y.tensor);
  }

  void CheckPdist() const {
    const auto grad = Rounded(Points<T>(kBatches, kRows * (kRows - 1) / 2, 3));
    Gradients exact;
    auto next = grad.values().begin();
    for (int64_t i = 0; i < x_.size(0); ++i) {
      for (int64_t j = i % kRows + 1; j < kRows; ++j) AddOrIgnore(i, j, true, *next++, exact);
    }
    const Stored x = Store(x_), dist = Store(grad), incoming = Store(grad), grad_x = Store(x_);
    Compute(calipers_plan_pdist, &x.tensor, metric_, dist.rows.get());
    Compute(calipers_plan_pdist_backward, incoming.rows.get(), &x.tensor, metric_, dist.rows.get(),
            &grad_x.tensor);
    Expect(exact.of_x, grad_x);
  }

  void CheckKnn() const {
    const auto grad = Rounded(Points<T>(kBatches * kRows, 4, 3));
    const Array<int64_t> chosen({kBatches * kRows, 4}, CALIPERS_INT64);
    Gradients exact;
    for (int64_t i = 0; i < grad.size(0); ++i) {
      for (int64_t rank = 0; rank < 4; ++rank) {
        chosen[i][rank] = (i + 2 * rank) % kRows;
        AddOrIgnore(i, chosen[i][rank], false, grad[i][rank], exact);
      }
    }
    const Stored x = Store(x_), y = Store(y_), incoming = Store(grad);
    const Stored grad_x = Store(x_), grad_y = Store(y_);
    const calipers_tensor indices = Batched(chosen, {kBatches});
    Compute(calipers_plan_knn_backward, &incoming.tensor, &x.tensor, &y.tensor, metric_, &indices,
            &grad_x.tensor, &grad_y.tensor);
    Expect(exact.of_x, grad_x);
    Expect(exact.of_y, grad_y);
  }

 private:
  // Values in the dtype under test, as one matrix and in their batches.
  struct Stored {
    Array<T> rows;
    calipers_tensor tensor;
  };

  // A padding row has no terms here, so its tolerance is 0.
  struct Gradients {
    ExactGradient of_x{kBatches * kRows, kDepth}, of_y{kBatches * kRows, kDepth};
  };

  Stored Store(const Array<T>& values) const {
    const Array<T> rows({values.size(0), values.size(1)}, format_.dtype);
    Cast(*values.get(), *rows.get());
    return {rows, Batched(rows, {kBatches})};
  }

  static Array<T> Load(const Stored& stored) {
    Array<T> values = Like(stored.rows);
    Cast(*stored.rows.get(), *values.get());
    return values;
  }

  Array<T> Rounded(const Array<T>& values) const { return Load(Store(values)); }

  // The signs alternate, and are opposite in the two sets, so that differences overflow.
  Array<T> Padded(unsigned seed, const std::vector<double>& fills) const {
    const auto points = Points<T>(kBatches * kRows, kDepth, seed);
    for (int64_t i = 0; i < points.size(0); ++i) {
      const double fill = fills[i / 3 % fills.size()];
      if (IsPadding(i)) std::ranges::fill(points[i], static_cast<T>((i + seed) % 2 ? fill : -fill));
    }
    return Rounded(points);
  }

  // Row i is counted through the batches, and row j within that batch.
  void AddOrIgnore(int64_t i, int64_t j, bool self, T& grad, Gradients& exact) const {
    j += i / kRows * kRows;
    if (IsPadding(i) || IsPadding(j)) {
      grad = j % 2 == 0 ? T{0} : -T{0};
    } else {
      AddPair(x_, i, self ? x_ : y_, j, grad, metric_, exact.of_x, self ? exact.of_x : exact.of_y);
    }
  }

  void Expect(const ExactGradient& exact, const Stored& got) const {
    exact.ExpectNear(Load(got), metric_.p, format_.tolerance);
  }

  Format format_;
  calipers_metric metric_;
  Array<T> x_, y_;
};

template <class T>
void ExpectPaddingIgnored(const Format& format, const std::vector<double>& fills) {
  const bool is_narrow = format.dtype != DTypeFor<T>();
  for (const calipers_metric metric : EveryKindOfMetric()) {
    SCOPED_TRACE(testing::Message() << "metric " << metric.kind << ", p = " << metric.p << ", "
                                    << calipers_dtype_name(format.dtype) << ", " << fills[0]);
    const PaddedSets<T> sets(format, metric, fills);
    sets.CheckKnn();
    for (const std::string way : {"column lanes", "pair lanes", "batch lanes"}) {
      const bool in_batches = way == "batch lanes";
      if (in_batches && (metric.kind == CALIPERS_COSINE || (is_narrow && metric.p > 2))) continue;
      const ForcedRoute route(way);
      sets.CheckCdist(false);
      sets.CheckCdist(true);
      if (!in_batches) sets.CheckPdist();
      if (!OnCpu()) break;
    }
  }
}

std::vector<double> EveryFill(const Format& format) {
  return {std::nan(""), kInfinity, format.largest, 0};
}

TEST_P(ZeroGradient, EachKindOfPaddingAlone) {
  const Format format = {CALIPERS_FLOAT32, std::numeric_limits<float>::max(), kTolerance<float>};
  for (const double fill : EveryFill(format)) ExpectPaddingIgnored<float>(format, {fill});
}

TEST_P(ZeroGradient, MixedPaddingInTheOtherDTypes) {
  const Format float64 = {CALIPERS_FLOAT64, std::numeric_limits<double>::max(), kTolerance<double>};
  ExpectPaddingIgnored<double>(float64, EveryFill(float64));
  for (const Format& format :
       {Format{CALIPERS_FLOAT16, 65504, 0x1p-10}, Format{CALIPERS_BFLOAT16, 0x1.FEp127, 0x1p-7}}) {
    ExpectPaddingIgnored<float>(format, EveryFill(format));
  }
}

TEST_P(ZeroGradient, ANanWhoseGradientCountsStillShows) {
  const auto x = Points<float>(3, kDepth, 1);
  std::ranges::fill(x[1], std::nanf(""));
  const auto grad = Points<float>(3, 3, 1, {.scale = 0});
  grad[0][1] = 1;
  for (const calipers_metric metric : {kEuclidean, kSquaredEuclidean, kCosine, kInnerProduct}) {
    const auto grad_x = SelfGradient(grad, x, metric);
    EXPECT_TRUE(std::isnan(grad_x[0][0])) << metric.kind;
    EXPECT_EQ(std::ranges::count(grad_x[2], 0), kDepth) << metric.kind;
  }
}

}  // namespace
}  // namespace calipers::test

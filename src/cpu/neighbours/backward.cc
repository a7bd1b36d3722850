#include "cpu/neighbours/backward.h"

#include "cpu/distance/crew.h"
#include "cpu/distance/pair_weights.h"
#include "cpu/neighbours/pair_lists.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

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

// Sums the gradients of a bundle of one set's points.
template <class T>
class Gatherer {
 public:
  Gatherer(const NeighbourBackwardJob& job, const GradientKernels<T>& kernels, Arena& arena)
      : pairs_(job.pairs),
        kernels_(kernels),
        width_(RoundUp(pairs_.d, kLanes<T>)),
        sums_(arena.Take<T>(RowsPerTask(pairs_) * width_)),
        total_(arena.Take<T>(width_)),
        error_(arena.Take<T>(width_)),
        own_(arena.Take<T>(2 * width_)),
        other_(arena.Take<T>(2 * width_)) {}

  static int64_t RowsPerTask(const Pairs& pairs) {
    constexpr int64_t kElements = 8192;
    return std::min<int64_t>(CeilDiv(kElements, pairs.d), kBundle);
  }

  static int64_t TasksOf(const Pairs& pairs, bool of_x) {
    const PointSet set(pairs, of_x);
    return set.points() / set.rows * CeilDiv(set.rows, RowsPerTask(pairs));
  }

  void Run(const Pointers& data, int64_t task, const ChosenPairs<T>& chosen, const PairLists& lists,
           const MatrixLayout& output) const {
    const PointSet& set = lists.set();
    const int64_t step = RowsPerTask(pairs_);
    const int64_t own_batch = task / CeilDiv(set.rows, step);
    const int64_t row = task % CeilDiv(set.rows, step) * step;
    const int64_t rows = std::min(set.rows - row, step);
    const int64_t batch = set.BatchOf(own_batch);
    const Matrix points = Matrix::Of(data, pairs_, set.is_x ? pairs_.x : pairs_.y, batch).From(row);
    const Matrix partners = Matrix::Of(data, pairs_, set.is_x ? pairs_.y : pairs_.x, 0);
    std::fill_n(sums_, rows * width_, T{0});
    for (int64_t i = 0; i < rows; ++i) {
      const std::span entries = lists[own_batch * set.rows + row + i];
      if (!entries.empty()) Gather(points.From(i), partners, entries, chosen, sums_ + i * width_);
    }
    CopyBlock(Matrix::Of(sums_, width_), Matrix::Of(data, pairs_, output, batch).From(row), rows,
              pairs_.d);
  }

 private:
  // For cosine, the unit row, with its remainder `width_` further on.
  HWY_INLINE const T* Load(const Matrix& point, T* scratch) const {
    const T* const values = FetchRow(point, pairs_.d, scratch);
    if (!kernels_.usual->traits().normalises) return values;
    const UnitScale<T> scale = UnitScaleOf<T>(point, pairs_.d);
    Normalise(values, pairs_.d, scale, scratch + width_, UnitPart::kRemainder);
    Normalise(values, pairs_.d, scale, scratch);
    return scratch;
  }

  HWY_INLINE void Gather(const Matrix& point, const Matrix& partners,
                         std::span<const PairLists::Entry> entries, const ChosenPairs<T>& chosen,
                         T* sums) const {
    const bool normalises = kernels_.usual->traits().normalises;
    const T* const own = Load(point, own_);
    for (size_t n = 0; n < entries.size(); ++n) {
      if (n % kRunDepth == 0 && n > 0) Fold(sums, n == kRunDepth);
      const int64_t pair = entries[n].pair;
      const T* const other = Load(partners.Shifted(entries[n].partner), other_);
      const math::PairWeight<T> weight = {chosen.weights[pair], chosen.scales[pair]};
      const MetricKernels<T>& kernels =
          chosen.rescaled[pair] ? *kernels_.rescaled : *kernels_.usual;
      kernels.BackpropagatePair(own, other, pairs_.d, weight, sums);
      if (normalises)
        kernels.BackpropagatePair(own + width_, other + width_, pairs_.d, weight, sums);
    }
    if (entries.size() > kRunDepth) {
      Fold(sums, false);
      std::transform(total_, total_ + width_, error_, sums, std::plus());
    }
    if (normalises) ProjectGradient(point, pairs_.d, sums);
  }

  // Moves a run's sums into the compensated totals.
  void Fold(T* sums, bool first) const {
    const Tag<T> d;
    for (int64_t k = 0; k < width_; k += kLanes<T>) {
      FoldInto(hn::Load(d, sums + k), first, total_ + k, error_ + k);
      hn::Store(hn::Zero(d), d, sums + k);
    }
  }

  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  int64_t width_;
  T* sums_;
  T* total_;
  T* error_;
  T* own_;
  T* other_;
};

template <class T>
class NeighbourBackwardKernel final : public Kernel {
  template <class Worker>
  auto Maker() const {
    return [this](Arena& arena, Interrupt& /*interrupt*/) { return Worker(job_, kernels_, arena); };
  }

 public:
  NeighbourBackwardKernel(const Context& context, const NeighbourBackwardJob& job)
      : job_(job), kernels_(job.pairs) {
    const Pairs& pairs = job_.pairs;
    const double per_pair =
        kWorkPerChosenPair + 4.0 * static_cast<double>(pairs.d) * kernels_.usual->traits().cost;
    const double work = static_cast<double>(pairs.batches() * pairs.m * job.k) * per_pair;
    const int64_t bundles =
        job.k == 0 ? 0 : pairs.batches() * CeilDiv(pairs.m, Weigher<T>::RowsPerTask(job));
    // The two sorts run beside the weighing, as its first tasks.
    weighers_ = Crew(context, work + 1, kSorts + bundles, Maker<Weigher<T>>());
    x_tasks_ = job.grad_x ? Gatherer<T>::TasksOf(pairs, true) : 0;
    const int64_t tasks = x_tasks_ + (job.grad_y ? Gatherer<T>::TasksOf(pairs, false) : 0);
    gatherers_ = Crew(context, 2 * work + kWorkPerBatch * static_cast<double>(tasks), tasks,
                      Maker<Gatherer<T>>());
    shared_size_ = BytesTakenBy([&](Arena& arena) { return ChosenPairs<T>(job_, arena); });
  }

  int64_t WorkspaceSize() const override {
    return shared_size_ + std::max(weighers_.WorkspaceSize(), gatherers_.WorkspaceSize());
  }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    CheckIndices(data);
    Arena arena(workspace);
    const ChosenPairs<T> chosen(job_, arena);
    weighers_.Run(workspace + shared_size_, Maker<Weigher<T>>(),
                  [&](const Weigher<T>& weigher, int64_t task) {
                    if (task >= kSorts) return weigher.Run(data, task - kSorts, chosen);
                    if (const auto& lists = task == 0 ? chosen.of_x : chosen.of_y)
                      lists->Build(data);
                  });
    gatherers_.Run(workspace + shared_size_, Maker<Gatherer<T>>(),
                   [&](const Gatherer<T>& gatherer, int64_t task) {
                     const bool of_x = task < x_tasks_;
                     gatherer.Run(data, of_x ? task : task - x_tasks_, chosen,
                                  of_x ? *chosen.of_x : *chosen.of_y,
                                  of_x ? *job_.grad_x : *job_.grad_y);
                   });
  }

 private:
  static constexpr int kSorts = 2;

  void CheckIndices(const Pointers& data) const {
    const int64_t n = job_.pairs.n;
    ForEachChosenPair(data, job_, [n](int64_t /*batch*/) {
      return [n](int64_t /*pair*/, int64_t /*i*/, int64_t j) {
        Require(j >= -1 && j < n, Status::kBadValue, "indices holds ", j, ", but y has ", n,
                " points");
      };
    });
  }

  NeighbourBackwardJob job_;
  GradientKernels<T> kernels_;
  Crew weighers_, gatherers_;
  int64_t x_tasks_;
  int64_t shared_size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighboursBackward(const Context& context,
                                               const NeighbourBackwardJob& job) {
  return MakeInAccumulator<NeighbourBackwardKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

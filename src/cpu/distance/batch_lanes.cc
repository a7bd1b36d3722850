#include "cpu/distance/batch_lanes.h"

#include "cpu/distance/batch_group.h"
#include "cpu/distance/crew.h"
#include "cpu/distance/pair_weights.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// All sums are then short enough to be added plainly.
bool AreTiny(const Pairs& pairs) {
  return pairs.pairing != Pairing::kCondensed && pairs.formula != Formula::kCosine &&
         pairs.batches() >= kMinLaneBatches && std::min({pairs.m, pairs.n, pairs.d}) > 0 &&
         std::max({pairs.m, pairs.n, pairs.d}) <= kRunDepth &&
         (pairs.m + pairs.n) * pairs.d <= kMostLaneCoordinates &&
         pairs.m * pairs.n <= kMostLanePairs;
}

template <class T>
class Forward {
 public:
  using Job = DistanceJob;

  Forward(const Job& job, const GradientKernels<T>& kernels, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        kernels_(*kernels.usual),
        points_(pairs_, arena),
        sums_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        doubts_(arena.Take<int64_t>(pairs_.m * pairs_.n * Group<T>::MostBatches(pairs_) +
                                    kUnaskedLanes)) {}

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = points_.Load(group);
    kernels_.SumBatches(points, sums_);
    const bool trust_zero =
        NoTermVanishes(std::min(SmallestNonZero(points.x, pairs_.m * pairs_.d * points.width),
                                SmallestNonZero(points.y, pairs_.n * pairs_.d * points.width)),
                       pairs_.p);
    const int count = static_cast<int>(pairs_.m * pairs_.n * points.width);
    for (const int64_t place :
         std::span(doubts_, kernels_.Finish(sums_, count, trust_zero, sums_, doubts_))) {
      kernels_.Measure(points_.PairAt(group, place), {nullptr, kRowNumbers.data(), 1},
                       sums_ + place);
    }
    group.Store(sums_, job_.out, pairs_.m, pairs_.n);
  }

 private:
  const Job& job_;
  const Pairs& pairs_;
  const MetricKernels<T>& kernels_;
  GroupPoints<T> points_;
  T* sums_;
  int64_t* doubts_;
};

template <class T>
class Backward {
 public:
  using Job = DistanceBackwardJob;

  Backward(const Job& job, const GradientKernels<T>& kernels, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        kernels_(kernels),
        points_(pairs_, arena),
        grad_x_(TakeLanes<T>(pairs_, pairs_.m * pairs_.d, arena)),
        grad_y_(TakeLanes<T>(pairs_, pairs_.n * pairs_.d, arena)),
        grad_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        dist_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        weights_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        scales_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)) {}

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = points_.Load(group);
    group.Load(job_.grad, pairs_.m, pairs_.n, grad_);
    group.Load(job_.dist, pairs_.m, pairs_.n, dist_);
    const int64_t y_values = pairs_.n * pairs_.d * points.width;
    std::fill_n(grad_y_, y_values, T{0});
    Weigh(group, points).BackpropagateBatches(points, {weights_, scales_, grad_x_, grad_y_});
    if (pairs_.pairing == Pairing::kSelf) {
      std::transform(grad_x_, grad_x_ + y_values, grad_y_, grad_x_, std::plus());
    }
    if (job_.grad_x) group.Store(grad_x_, *job_.grad_x, pairs_.m, pairs_.d);
    if (job_.grad_y) group.Store(grad_y_, *job_.grad_y, pairs_.n, pairs_.d);
  }

 private:
  // Returns the kernels that the weights are meant for.
  const MetricKernels<T>& Weigh(const Group<T>& group, const BatchPoints<T>& points) const {
    for (int64_t i = 0; pairs_.pairing == Pairing::kSelf && i < pairs_.m; ++i) {
      // A point and itself pass on no gradient, not even an infinite one.
      std::fill_n(grad_ + i * (pairs_.n + 1) * points.width, points.width, T{0});
    }
    const int count = static_cast<int>(pairs_.m * pairs_.n * points.width);
    const MetricKernels<T>& usual = *kernels_.usual;
    if (usual.Weigh(grad_, dist_, count, kernels_.least_distance, weights_, scales_)) return usual;
    kernels_.WeighRescaled(grad_, dist_, count, weights_, scales_,
                           [&](int place) { return points_.PairAt(group, place); });
    return *kernels_.rescaled;
  }

  const Job& job_;
  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  GroupPoints<T> points_;
  T* grad_x_;
  T* grad_y_;
  T* grad_;
  T* dist_;
  T* weights_;
  T* scales_;
};

template <class T, class Worker>
class LaneKernel final : public Kernel {
  auto WorkerMaker() const {
    return [this](Arena& arena, Interrupt& /*interrupt*/) { return Worker(job_, kernels_, arena); };
  }

 public:
  LaneKernel(const Context& context, const typename Worker::Job& job)
      : job_(job), kernels_(job.pairs) {
    const Pairs& pairs = job_.pairs;
    const int64_t work = kWorkPerCopiedValue * ValuesPerBatch(pairs) +
                         pairs.m * pairs.n * pairs.d * kernels_.usual->traits().cost;
    crew_ = Crew(context, static_cast<double>(pairs.batches()) * static_cast<double>(work),
                 CeilDiv(pairs.batches(), Group<T>::MostBatches(pairs)), WorkerMaker());
  }

  int64_t WorkspaceSize() const override { return crew_.WorkspaceSize(); }
  const char* RouteName() const override { return "batches in lanes"; }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    crew_.Run(workspace, WorkerMaker(), [&](const Worker& worker, int64_t task) {
      worker.Run(Group<T>(data, job_.pairs, task));
    });
  }

 private:
  typename Worker::Job job_;
  GradientKernels<T> kernels_;
  Crew crew_;
};

template <class T>
using ForwardKernel = LaneKernel<T, Forward<T>>;
template <class T>
using BackwardKernel = LaneKernel<T, Backward<T>>;

}  // namespace

std::unique_ptr<Kernel> MakeInBatchLanes(const Context& context, const DistanceJob& job) {
  if (job.scales || !AreTiny(job.pairs)) return nullptr;
  return MakeInAccumulator<ForwardKernel>(context, job);
}

std::unique_ptr<Kernel> MakeInBatchLanes(const Context& context, const DistanceBackwardJob& job) {
  const Pairs& pairs = job.pairs;
  // A broadcast set's gradient would be a sum across lanes.
  const bool broadcasts = pairs.batches() != pairs.shared_batches;
  if (broadcasts || math::Remeasures(pairs) || !AreTiny(pairs)) return nullptr;
  return MakeInAccumulator<BackwardKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

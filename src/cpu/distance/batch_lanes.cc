#include "cpu/distance/batch_lanes.h"

#include "cpu/distance/crew.h"
#include "cpu/distance/pair_weights.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

int64_t ValuesPerBatch(const Pairs& pairs) {
  return (pairs.m + pairs.n) * pairs.d + pairs.m * pairs.n;
}

// All sums are then short enough to be added plainly.
bool AreTiny(const Pairs& pairs) {
  return pairs.pairing != Pairing::kCondensed && pairs.formula != Formula::kCosine &&
         pairs.batches() >= kMinLaneBatches && std::min({pairs.m, pairs.n, pairs.d}) > 0 &&
         std::max({pairs.m, pairs.n, pairs.d}) <= kRunDepth &&
         (pairs.m + pairs.n) * pairs.d <= kMostLaneCoordinates &&
         pairs.m * pairs.n <= kMostLanePairs;
}

// Some consecutive batches, and their way into lanes and back.
template <class T>
class Group {
 public:
  static int64_t MostBatches(const Pairs& pairs) {
    const int64_t vectors = kLaneVectors / ValuesPerBatch(pairs);
    return std::clamp<int64_t>(vectors, 1, CeilDiv(pairs.batches(), kLanes<T>)) * kLanes<T>;
  }

  Group(const Pointers& data, const Pairs& pairs, int64_t number)
      : data_(data),
        pairs_(pairs),
        first_(number * MostBatches(pairs)),
        count_(std::min(pairs.batches() - first_, MostBatches(pairs))),
        width_(RoundUp(count_, kLanes<T>)) {}

  // The padding gets zeros.
  void Load(const MatrixLayout& layout, int64_t rows, int64_t columns, T* lanes) const {
    if (count_ < width_) std::fill_n(lanes, rows * columns * width_, T{0});
    ForEachPiece(layout, rows, columns, lanes, CopyBlock);
  }

  void Store(T* lanes, const MatrixLayout& layout, int64_t rows, int64_t columns) const {
    ForEachPiece(layout, rows, columns, lanes,
                 [](const Matrix& operand, const Matrix& part, int64_t values, int64_t batches) {
                   CopyBlock(part, operand, values, batches);
                 });
  }

  BatchPoints<T> LoadPoints(T* x, T* y) const {
    Load(pairs_.x, pairs_.m, pairs_.d, x);
    if (pairs_.pairing == Pairing::kCross) Load(pairs_.y, pairs_.n, pairs_.d, y);
    return {pairs_.m, pairs_.n, pairs_.d, width_, x, pairs_.pairing == Pairing::kCross ? y : x};
  }

  // The pair at a place in the lanes, whose rows are in the lanes too.
  RowPair<T> PairAt(int64_t place, const BatchPoints<T>& points, T* scratch) const {
    const auto row = [&](const T* set, int64_t i) {
      T* const first = const_cast<T*>(set) + i * pairs_.d * width_ + place % width_;
      return Matrix::Of(first, width_).Transposed();
    };
    const int64_t pair = place / width_;
    return {row(points.x, pair / pairs_.n), row(points.y, pair % pairs_.n), pairs_.d, nullptr,
            scratch};
  }

 private:
  // Calls copy(operand, lanes, values, batches) for pieces that are matrices on both sides.
  template <class Copy>
  void ForEachPiece(const MatrixLayout& layout, int64_t rows, int64_t columns, T* lanes,
                    const Copy& copy) const {
    const int64_t stride = layout.batch_strides.FromBack(0);
    int64_t even = 1;  // So many batches lie that far apart.
    for (int axis = pairs_.batch_shape.rank() - 1;
         axis >= 0 && layout.batch_strides[axis] == even * stride; --axis) {
      even *= pairs_.batch_shape[axis];
    }
    const bool flat = layout.row_stride == columns * layout.column_stride;
    for (int64_t lane = 0, count = 0; lane < count_; lane += count) {
      count = std::min(count_ - lane, even - (first_ + lane) % even);
      const Matrix batch = Matrix::Of(data_, pairs_, layout, first_ + lane);
      for (int64_t i = 0; i < (flat ? 1 : rows); ++i) {
        copy(Matrix{batch.From(i).data, batch.dtype, batch.column_stride, stride},
             Matrix::Of(lanes + i * columns * width_ + lane, width_),
             flat ? rows * columns : columns, count);
      }
    }
  }

  const Pointers& data_;
  const Pairs& pairs_;
  int64_t first_, count_, width_;
};

template <class T>
T* TakeLanes(const Pairs& pairs, int64_t values, Arena& arena) {
  return arena.Take<T>(values * Group<T>::MostBatches(pairs));
}

template <class T>
class Forward {
 public:
  using Job = DistanceJob;

  Forward(const Job& job, const GradientKernels<T>& kernels, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        kernels_(*kernels.usual),
        x_(TakeLanes<T>(pairs_, pairs_.m * pairs_.d, arena)),
        y_(TakeLanes<T>(pairs_, pairs_.n * pairs_.d, arena)),
        sums_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        doubts_(arena.Take<int64_t>(pairs_.m * pairs_.n * Group<T>::MostBatches(pairs_) +
                                    kUnaskedLanes)),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs_.d))) {}

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = group.LoadPoints(x_, y_);
    kernels_.SumBatches(points, sums_);
    const bool trust_zero =
        NoTermVanishes(std::min(SmallestNonZero(points.x, pairs_.m * pairs_.d * points.width),
                                SmallestNonZero(points.y, pairs_.n * pairs_.d * points.width)),
                       pairs_.p);
    const int count = static_cast<int>(pairs_.m * pairs_.n * points.width);
    for (const int64_t place :
         std::span(doubts_, kernels_.Finish(sums_, count, trust_zero, sums_, doubts_))) {
      kernels_.Measure(group.PairAt(place, points, scratch_), {nullptr, kRowNumbers.data(), 1},
                       sums_ + place);
    }
    group.Store(sums_, job_.out, pairs_.m, pairs_.n);
  }

 private:
  const Job& job_;
  const Pairs& pairs_;
  const MetricKernels<T>& kernels_;
  T* x_;
  T* y_;
  T* sums_;
  int64_t* doubts_;
  T* scratch_;
};

template <class T>
class Backward {
 public:
  using Job = DistanceBackwardJob;

  Backward(const Job& job, const GradientKernels<T>& kernels, Arena& arena)
      : job_(job),
        pairs_(job.pairs),
        kernels_(kernels),
        x_(TakeLanes<T>(pairs_, pairs_.m * pairs_.d, arena)),
        y_(TakeLanes<T>(pairs_, pairs_.n * pairs_.d, arena)),
        grad_x_(TakeLanes<T>(pairs_, pairs_.m * pairs_.d, arena)),
        grad_y_(TakeLanes<T>(pairs_, pairs_.n * pairs_.d, arena)),
        grad_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        dist_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        weights_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        scales_(TakeLanes<T>(pairs_, pairs_.m * pairs_.n, arena)),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs_.d))) {}

  void Run(const Group<T>& group) const {
    const BatchPoints<T> points = group.LoadPoints(x_, y_);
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
                           [&](int place) { return group.PairAt(place, points, scratch_); });
    return *kernels_.rescaled;
  }

  const Job& job_;
  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  T* x_;
  T* y_;
  T* grad_x_;
  T* grad_y_;
  T* grad_;
  T* dist_;
  T* weights_;
  T* scales_;
  T* scratch_;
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

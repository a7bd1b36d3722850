#include "cpu/distance/backward.h"

#include <thread>

#include "cpu/distance/gradient_schedule.h"
#include "cpu/distance/gradient_totals.h"
#include "cpu/distance/pair_weights.h"
#include "cpu/distance/tiling.h"
#include "cpu/parallel.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

constexpr int kX = GradientSchedule::kX;
constexpr int kY = GradientSchedule::kY;

// One of the two sets, cut into tiles of rows. A batch that only this set has is just more rows of
// it, so a broadcast partner's gradient is summed on the way.
struct Side {
  int64_t rows, own_batches;
  int64_t batch_step;  // From one of its own batches to the next, in batches of the pairs.

  int64_t tiles_per_batch() const { return CeilDiv(rows, kGradientTile); }
  int64_t tiles() const { return own_batches * tiles_per_batch(); }

  RowTile Tile(const Pairs& pairs, int64_t shared, int64_t tile) const {
    const int64_t own = tile / tiles_per_batch();
    const int64_t row = tile % tiles_per_batch() * kGradientTile;
    return {shared * own_batches + own,
            shared * pairs.x_batches * pairs.y_batches + own * batch_step, row,
            static_cast<int>(std::min<int64_t>(rows - row, kGradientTile))};
  }
};

// A job in which x wants its gradient, and how it is divided.
struct BackwardPlan {
  explicit BackwardPlan(const DistanceBackwardJob& given)
      : job(given),
        sides{{{job.pairs.m, job.pairs.x_batches, job.pairs.y_batches},
               {job.pairs.n, job.pairs.y_batches, 1}}},
        schedule(Orient(), job.pairs.shared_batches) {}

  bool self() const { return job.pairs.pairing != Pairing::kCross; }

  DistanceBackwardJob job;
  std::array<Side, 2> sides;
  GradientSchedule schedule;

 private:
  // A distance does not care which of its points is x.
  std::array<int64_t, 2> Orient() {
    if (!job.wants_x) {
      std::swap(sides[kX], sides[kY]);
      std::swap(job.pairs.x, job.pairs.y);
      std::swap(job.pairs.m, job.pairs.n);
      std::swap(job.grad_x, job.grad_y);
      std::swap(job.wants_x, job.wants_y);
      std::swap(job.grad.row_stride, job.grad.column_stride);
      std::swap(job.dist.row_stride, job.dist.column_stride);
    }
    return {sides[kX].tiles(), sides[kY].tiles()};
  }
};

// The part of the workspace that all workers share.
template <class T>
struct SharedState {
  SharedState(const BackwardPlan& plan, int64_t turn_count, Arena& arena)
      : turns(arena.Take<int>(turn_count)) {
    const DistanceBackwardJob& job = plan.job;
    for (int side = kX; side <= (job.wants_y ? kY : kX); ++side) {
      totals[side].emplace(job.pairs, side == kX ? job.grad_x : job.grad_y,
                           job.pairs.shared_batches * plan.sides[side].own_batches,
                           plan.sides[side].rows, plan.schedule.Replicas(side),
                           plan.schedule.Contributions(side), arena);
    }
  }

  int* turns;  // For each slot of the schedule, the round whose task may have it.
  std::array<std::optional<GradientTotals<T>>, 2> totals;
};

template <class T>
class TileWorker {
 public:
  TileWorker(const BackwardPlan& plan, const GradientKernels<T>& kernels, Arena& arena,
             Interrupt& interrupt)
      : plan_(plan),
        pairs_(plan.job.pairs),
        interrupt_(interrupt),
        weights_(plan.job, kernels, arena, interrupt),
        x_(TakePanel(pairs_.m, arena)),
        y_(TakePanel(pairs_.n, arena)),
        grad_x_(TakePanel(pairs_.m, arena)),
        grad_y_(TakePanel(pairs_.n, arena)) {}

  void Run(const Pointers& data, const SharedState<T>& state, int64_t shared,
           const std::array<TileRange, 2>& ranges, ColumnRange columns) {
    const int64_t first_batch = shared * pairs_.x_batches * pairs_.y_batches;
    for (int64_t a = ranges[kX].begin; a < ranges[kX].end; ++a) {
      const RowTile x = plan_.sides[kX].Tile(pairs_, shared, a);
      for (int64_t b = std::max(ranges[kY].begin, plan_.self() ? a : 0); b < ranges[kY].end; ++b) {
        if (b > ranges[kY].begin && interrupt_.Requested()) return;
        const RowTile y = plan_.sides[kY].Tile(pairs_, shared, b);
        RunTile(data, state, x.batch + y.batch - first_batch, {x, y}, ranges, columns);
      }
    }
  }

 private:
  static T* TakePanel(int64_t rows, Arena& arena) {
    return arena.Take<T>(std::min<int64_t>(RoundUp(rows, kGradientRows), kGradientTile) *
                         kGradientWidth<T>);
  }

  void RunTile(const Pointers& data, const SharedState<T>& state, int64_t batch,
               const std::array<RowTile, 2>& tiles, const std::array<TileRange, 2>& ranges,
               ColumnRange columns) {
    const auto& [x, y] = tiles;
    const bool diagonal = plan_.self() && x.row == y.row;
    const MetricKernels<T>& kernels =
        weights_.Load(data, batch, {x.row, y.row, x.rows, y.rows, diagonal});
    const std::optional<GradientTotals<T>>& y_totals = state.totals[plan_.self() ? kX : kY];
    const int padded_rows = static_cast<int>(RoundUp(x.rows, kGradientRows));
    const Matrix x_points = Matrix::Of(data, pairs_, pairs_.x, batch).From(x.row);
    const Matrix y_points = Matrix::Of(data, pairs_, pairs_.y, batch).From(y.row);
    for (int64_t k = columns.begin; k < columns.end; k += kGradientWidth<T>) {
      if (k % kSegmentDepth == 0 && k > 0 && interrupt_.Requested()) return;
      const int width = static_cast<int>(std::min<int64_t>(columns.end - k, kGradientWidth<T>));
      Pack(x_points.From(0, k), x.rows, padded_rows, width, x_);
      Pack(y_points.From(0, k), y.rows, y.rows, width, y_);
      if (y_totals) std::fill_n(grad_y_, y.rows * kGradientWidth<T>, T{0});
      kernels.Backpropagate({weights_.weights(), weights_.scales(), padded_rows, y.rows, diagonal,
                             width, x_, y_, grad_x_, y_totals ? grad_y_ : nullptr});
      state.totals[kX]->Add(data, x, ranges[kX].replica, k, width, grad_x_);
      if (y_totals) y_totals->Add(data, y, ranges[kY].replica, k, width, grad_y_);
    }
  }

  static void Pack(const Matrix& points, int rows, int padded_rows, int width, T* panel) {
    const int first_cleared = width % kLanes<T> == 0 ? rows : 0;
    std::fill(panel + first_cleared * kGradientWidth<T>, panel + padded_rows * kGradientWidth<T>,
              T{0});
    CopyBlock(points, Matrix::Of(panel, kGradientWidth<T>), rows, width);
  }

  const BackwardPlan& plan_;
  const Pairs& pairs_;
  Interrupt& interrupt_;
  PairWeights<T> weights_;
  T* x_;
  T* y_;
  T* grad_x_;
  T* grad_y_;
};

template <class T>
class BackwardKernel final : public Kernel {
 public:
  BackwardKernel(const Context& context, const DistanceBackwardJob& job)
      : context_(context), plan_(job), kernels_(plan_.job.pairs) {
    const Pairs& pairs = plan_.job.pairs;
    Pairs padded = pairs;
    padded.d = RoundUp(pairs.d, kLanes<T>);
    const double work = WorkOf(padded, kernels_.usual->traits().cost + 1);
    // Columns are independent, but each group of them weighs the pairs again.
    const int64_t lanes = pairs.shared_batches * plan_.schedule.lanes();
    const int threads = WorkersFor(context, work, context.threads);
    const bool splits =
        lanes < int64_t{plan_.self() ? 4 : 2} * threads && !PairWeights<T>::Remeasures(pairs);
    group_width_ = RoundUp(CeilDiv(pairs.d, splits ? threads : 1), 2 * kGradientWidth<T>);
    groups_ = CeilDiv(pairs.d, group_width_);
    tasks_per_round_ = lanes * groups_;
    workers_ = WorkersFor(context, work, tasks_per_round_);
    grain_ = plan_.schedule.rounds() == 1 ? GrainFor(work, tasks_per_round_) : 1;

    Arena shared;
    const SharedState<T> shared_sizing(plan_, TurnCount(), shared);
    shared_size_ = shared.used();
    Arena own;
    Interrupt interrupt;
    const TileWorker<T> worker_sizing(plan_, kernels_, own, interrupt);
    scratch_size_ = own.used();
  }

  int64_t WorkspaceSize() const override { return shared_size_ + workers_ * scratch_size_; }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    Arena shared(workspace);
    const SharedState<T> state(plan_, TurnCount(), shared);
    std::fill_n(state.turns, TurnCount(), 0);
    TaskQueue queue(plan_.schedule.rounds() * tasks_per_round_, grain_);
    Interrupt interrupt;
    RunWorkers(context_, workers_, [&](int index) {
      Arena arena(workspace + shared_size_ + index * scratch_size_);
      TileWorker<T> worker(plan_, kernels_, arena, interrupt);
      queue.Drain([&](int64_t task) { RunTask(data, state, task, worker, interrupt); },
                  [&] { return interrupt.Requested(); });
    });
    interrupt.FailIfRequested();
    for (const int side : {kX, kY}) {
      const std::optional<GradientTotals<T>>& totals = state.totals[side];
      if (totals && !totals->in_output()) Deliver(data, *totals, plan_.sides[side]);
    }
  }

 private:
  int64_t TurnCount() const { return plan_.schedule.rounds() == 1 ? 0 : 2 * tasks_per_round_; }

  void RunTask(const Pointers& data, const SharedState<T>& state, int64_t task,
               TileWorker<T>& worker, Interrupt& interrupt) const {
    const GradientSchedule& schedule = plan_.schedule;
    const int round = static_cast<int>(task / tasks_per_round_);
    const int64_t group = task % groups_;
    const int lane = static_cast<int>(task / groups_ % schedule.lanes());
    const int64_t shared = task % tasks_per_round_ / groups_ / schedule.lanes();
    const std::array ranges = {schedule.Range(kX, round, lane), schedule.Range(kY, round, lane)};
    if (plan_.self() && ranges[kX].slot > ranges[kY].slot) return;
    const ColumnRange columns = {group * group_width_,
                                 std::min((group + 1) * group_width_, plan_.job.pairs.d)};
    const auto turn = [&](int side) {
      const int64_t square = 2 * (shared * groups_ + group) + (plan_.self() ? kX : side);
      return std::atomic_ref(state.turns[square * schedule.lanes() + ranges[side].slot]);
    };

    for (const int side : {kX, kY}) {
      if (round == 0) {
        Clear(data, state, side, shared, ranges[side], columns);
        continue;
      }
      // Tasks are taken in order, so the one that we wait for is already running.
      while (turn(side).load() < round) {
        if (interrupt.Requested()) return;
        std::this_thread::yield();
      }
    }
    worker.Run(data, state, shared, ranges, columns);
    if (round + 1 == schedule.rounds()) return;
    turn(kX).store(round + 1);
    if (!plan_.self() || ranges[kX].slot != ranges[kY].slot) turn(kY).store(round + 1);
  }

  void Clear(const Pointers& data, const SharedState<T>& state, int side, int64_t shared,
             const TileRange& range, ColumnRange columns) const {
    const std::optional<GradientTotals<T>>& totals = state.totals[plan_.self() ? kX : side];
    for (int64_t tile = range.begin; totals && tile < range.end; ++tile) {
      totals->Clear(data, plan_.sides[side].Tile(plan_.job.pairs, shared, tile), range.replica,
                    columns);
    }
  }

  void Deliver(const Pointers& data, const GradientTotals<T>& totals, const Side& side) const {
    constexpr double kWorkPerElement = 30;
    const Pairs& pairs = plan_.job.pairs;
    const int64_t tiles = pairs.shared_batches * side.tiles();
    const double work =
        kWorkPerElement *
        static_cast<double>(pairs.shared_batches * side.own_batches * side.rows * pairs.d);
    TaskQueue queue(tiles, GrainFor(work, tiles));
    RunWorkers(context_, WorkersFor(context_, work, tiles), [&](int /*worker*/) {
      queue.Drain(
          [&](int64_t tile) {
            totals.Deliver(data, side.Tile(pairs, tile / side.tiles(), tile % side.tiles()));
          },
          [] { return false; });
    });
  }

  Context context_;
  BackwardPlan plan_;
  GradientKernels<T> kernels_;
  int64_t group_width_, groups_, tasks_per_round_, grain_;
  int workers_;
  int64_t shared_size_, scratch_size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDistanceBackward(const Context& context,
                                             const DistanceBackwardJob& job) {
  if (job.pairs.dtype == DType::kFloat64) {
    return std::make_unique<BackwardKernel<double>>(context, job);
  }
  return std::make_unique<BackwardKernel<float>>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

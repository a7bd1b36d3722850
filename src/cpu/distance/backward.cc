#include "cpu/distance/backward.h"

#include <thread>

#include "cpu/distance/backward_worker.h"
#include "cpu/distance/batch_lanes.h"
#include "cpu/distance/crew.h"
#include "cpu/distance/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class BackwardKernel final : public Kernel {
  auto WorkerMaker() const {
    return [this](Arena& arena, Interrupt& interrupt) {
      return BackwardWorker<T>(plan_, kernels_, arena, interrupt);
    };
  }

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
    const bool splits = lanes < int64_t{plan_.self() ? 4 : 2} * threads && !math::Remeasures(pairs);
    group_width_ = RoundUp(CeilDiv(pairs.d, splits ? threads : 1), 2 * kGradientWidth<T>);
    groups_ = CeilDiv(pairs.d, group_width_);
    tasks_per_round_ = lanes * groups_;
    crew_ = Crew(context, work, tasks_per_round_, WorkerMaker(), plan_.schedule.rounds());
    shared_size_ =
        BytesTakenBy([&](Arena& arena) { return SharedState<T>(plan_, TurnCount(), arena); });
  }

  int64_t WorkspaceSize() const override { return shared_size_ + crew_.WorkspaceSize(); }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    Arena shared(workspace);
    const SharedState<T> state(plan_, TurnCount(), shared);
    std::fill_n(state.turns, TurnCount(), 0);
    crew_.Run(workspace + shared_size_, WorkerMaker(),
              [&](BackwardWorker<T>& worker, int64_t task) { RunTask(data, state, task, worker); });
    for (const int side : {kX, kY}) {
      const std::optional<GradientTotals<T>>& totals = state.totals[side];
      if (totals && !totals->in_output()) Deliver(data, *totals, plan_.sides[side]);
    }
  }

 private:
  int64_t TurnCount() const { return plan_.schedule.rounds() == 1 ? 0 : 2 * tasks_per_round_; }

  void RunTask(const Pointers& data, const SharedState<T>& state, int64_t task,
               BackwardWorker<T>& worker) const {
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
        if (worker.Interrupted()) return;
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
    Crew(context_, work, tiles, kStateless)
        .Run(nullptr, kStateless, [&](int /*worker*/, int64_t tile) {
          totals.Deliver(data, side.Tile(pairs, tile / side.tiles(), tile % side.tiles()));
        });
  }

  Context context_;
  BackwardPlan plan_;
  GradientKernels<T> kernels_;
  int64_t group_width_, groups_, tasks_per_round_;
  Crew crew_;
  int64_t shared_size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDistanceBackward(const Context& context,
                                             const DistanceBackwardJob& job) {
  if (auto kernel = MakeInBatchLanes(context, job)) return kernel;
  return MakeInAccumulator<BackwardKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The gradients of cdist and pdist: both from one pass over the pairs, always in the direct form.

#include "cpu/gradient/block_gradients.h"
#include "cpu/gradient/group_gradients.h"
#include "cpu/operators.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class DistanceGradients {
 public:
  DistanceGradients(const Context& context, const DistanceBackwardJob& job)
      : route_(ChooseGradientRoute<T>(context, job)),
        job_(route_.swaps ? job.Swapped() : job),
        weigher_(job.pairs, math::LeastSavedDistance<T>(job.pairs)) {}

  void Run(Driver& driver) const {
    if (route_.in_batch_lanes) return RunInBatchLanes<T, GroupGradients<T>>(driver, job_, weigher_);
    const Pairs& pairs = job_.pairs;
    if (route_.swaps) driver.Count(Way::kSwapped, pairs.count());
    const GradientTotals<T> of_x(pairs, kX, *job_.grad_x, route_.schedule, driver);
    std::optional<GradientTotals<T>> of_y;
    if (job_.grad_y) of_y.emplace(pairs, kY, *job_.grad_y, route_.schedule, driver);
    const BothTotals<T> totals = {&of_x, self() ? &of_x : of_y ? &*of_y : nullptr};

    const int rounds = route_.schedule.rounds();
    const int64_t turn_count = rounds == 1 ? 0 : 2 * TasksPerRound();
    int64_t* const turns = driver.arena().Take<int64_t>(turn_count);
    driver.Once([&] { std::fill_n(turns, turn_count, 0); });
    driver.Run(
        {route_.work, TasksPerRound(), rounds},
        [&](Arena& arena) {
          return BlockGradients<T>(job_, route_, weigher_, driver.data(), totals, arena);
        },
        [&](BlockGradients<T>& worker, int64_t task) { RunTask(task, totals, turns, worker); });
    of_x.Deliver(driver);
    if (of_y) of_y->Deliver(driver);
  }

 private:
  bool self() const { return job_.pairs.pairing != Pairing::kCross; }
  int64_t Bands() const { return CeilDiv(job_.pairs.depth, route_.band); }
  int64_t TasksPerRound() const {
    return job_.pairs.x.shared_batches * route_.schedule.tracks() * Bands();
  }

  // For each slot of the schedule, `turns` has the round whose task may take it.
  void RunTask(int64_t task, const BothTotals<T>& totals, int64_t* turns,
               BlockGradients<T>& worker) const {
    const GradientSchedule& schedule = route_.schedule;
    const int64_t band = DivideOff(task, Bands());
    const auto track = static_cast<int>(DivideOff(task, schedule.tracks()));
    const int64_t shared_batch = DivideOff(task, job_.pairs.x.shared_batches);
    const auto round = static_cast<int>(task);
    const std::array shares = {schedule.ShareOf(kX, shared_batch, round, track),
                               schedule.ShareOf(kY, shared_batch, round, track)};
    if (self() && shares[kX].slot > shares[kY].slot) return;
    const Range columns = {band * route_.band,
                           std::min((band + 1) * route_.band, job_.pairs.depth)};
    const auto turn = [&](int side) -> int64_t& {
      const int64_t square = 2 * (shared_batch * Bands() + band) + (self() ? kX : side);
      return turns[square * schedule.tracks() + shares[side].slot];
    };

    for (const int side : {kX, kY}) {
      if (round == 0 && totals[side]) totals[side]->Clear(shares[side], columns);
      if (round > 0) AwaitTurn(turn(side), round);
    }
    worker.Run(shares, columns);
    if (round + 1 == schedule.rounds()) return;
    std::atomic_ref(turn(kX)).store(round + 1);
    if (!self() || shares[kX].slot != shares[kY].slot) std::atomic_ref(turn(kY)).store(round + 1);
  }

  GradientRoute route_;
  DistanceBackwardJob job_;
  Weigher<T> weigher_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDistanceBackward(const Context& context,
                                             const DistanceBackwardJob& job) {
  return MakeDriven<DistanceGradients>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

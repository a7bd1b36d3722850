// The one driver of all operators on pairs. It owns the workspace, the workers and their tasks.
//
// An operator is a class with a method Run(driver), which takes memory and hands out tasks.
// Planning calls it with a driver that only counts, so the size of a workspace cannot disagree with
// its use.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "core/distance_job.h"
#include "core/kernel.h"
#include "core/monitor.h"
#include "core/workers.h"
#include "core/workspace.h"
#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int WorkersFor(const Context& context, double work, int64_t tasks) {
  const double most = static_cast<double>(std::min<int64_t>(context.threads, tasks));
  return static_cast<int>(std::clamp(work / kWorkPerThread, 1.0, std::max(most, 1.0)));
}

struct Workload {
  double work;
  int64_t tasks;   // So many can run side by side in each round.
  int rounds = 1;  // A task may wait for those of earlier rounds, since tasks start in order.
};

// Waits until an earlier task has raised `counter` to `turn`. Tasks start in order, so that one is
// already running.
inline void AwaitTurn(int64_t& counter, int64_t turn) {
  while (std::atomic_ref(counter).load() < turn) {
    Worked(kWorkPerBlock);
    std::this_thread::yield();
  }
}

class Driver {
 public:
  explicit Driver(const Context& context) : context_(context), only_counts_(true) {}
  Driver(const Context& context, const Pointers& data, std::byte* workspace)
      : context_(context), data_(data), arena_(workspace) {}

  bool only_counts() const { return only_counts_; }
  int64_t threads() const { return context_.threads; }
  Pointers& data() { return data_; }
  int64_t peak_bytes() const { return std::max(peak_bytes_, arena_.used()); }

  // The work of a whole run, for its progress reports. Run adds to it.
  double expected_work() const { return expected_work_; }
  void Expect(double work) {
    if (!in_fall_back_) expected_work_ += work;
  }
  // What follows needs its memory, but runs only if the data does not suit what came before.
  void FallBack() { in_fall_back_ = true; }

  // All workers share what is taken from here, until the run ends.
  Arena& arena() { return arena_; }

  // Calls body() on the calling thread.
  template <class Body>
  void Once(const Body& body) const {
    if (!only_counts_) body();
  }

  void Count(Way way, int64_t pairs) const {
    if (!only_counts_) calipers::Count(way, pairs);
  }

  // Calls body(worker, task) for each task, on as many workers as the work repays. make(arena)
  // builds a worker with scratch of its own, which is free again afterwards.
  template <class Make, class Body>
  void Run(const Workload& load, const Make& make, const Body& body) {
    const int workers = WorkersFor(context_, load.work, load.tasks);
    const int64_t scratch = only_counts_ || workers > 1 ? BytesTakenBy(make) : 0;
    Arena rest = arena_;
    std::byte* const scratches = rest.Take<std::byte>(CheckedProduct(workers, scratch));
    peak_bytes_ = std::max(peak_bytes_, rest.used());
    const int64_t tasks = load.tasks * load.rounds;
    if (tasks > 0) Expect(load.work);
    if (only_counts_ || tasks == 0) return;

    // Tiny tasks are taken several at a time, so that they do not queue up on the counter.
    const double fitting = kWorkPerBlock / (load.work + 1) * static_cast<double>(tasks);
    const int64_t grain = load.rounds > 1 ? 1 : std::clamp<double>(fitting, 1, kWorkPerBlock);
    std::atomic<int64_t> next = 0;
    const Stage stage(load.work, tasks, next, workers * grain);
    RunWorkers(context_, workers, load.work > kLastingWork, [&](int64_t index) {
      Arena own(scratches + index * scratch);
      auto worker = make(own);
      for (int64_t first = 0; (first = next.fetch_add(grain)) < tasks;) {
        for (int64_t task = first; task < std::min(first + grain, tasks); ++task)
          body(worker, task);
        if (first + grain >= tasks) return;
        Worked(kWorkPerBlock);
      }
    });
  }

  // This does the same for tasks that need no scratch, as body(task).
  template <class Body>
  void Run(const Workload& load, const Body& body) {
    Run(load, [](Arena& /*arena*/) { return 0; }, [&](int, int64_t task) { body(task); });
  }

 private:
  const Context& context_;
  Pointers data_{};
  Arena arena_;
  int64_t peak_bytes_ = 0;
  double expected_work_ = 0;
  bool only_counts_ = false;
  bool in_fall_back_ = false;
};

template <class Operator>
class DrivenKernel final : public Kernel {
 public:
  template <class Job>
  DrivenKernel(const Context& context, const Job& job)
      : context_(context), operator_(context, job) {
    Driver counter(context_);
    operator_.Run(counter);
    workspace_size_ = counter.peak_bytes();
    work_ = counter.expected_work();
  }

  int64_t WorkspaceSize() const override { return workspace_size_; }
  double Work() const override { return work_; }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    Driver driver(context_, data, workspace);
    operator_.Run(driver);
  }

 private:
  Context context_;
  Operator operator_;
  int64_t workspace_size_;
  double work_;
};

// Makes the kernel of an Operator<T>, for the type T that the job's distances are summed in.
template <template <class> class Operator, class Job>
std::unique_ptr<Kernel> MakeDriven(const Context& context, const Job& job) {
  if (job.pairs.dtype != DType::kFloat64) {
    return std::make_unique<DrivenKernel<Operator<float>>>(context, job);
  }
  return std::make_unique<DrivenKernel<Operator<double>>>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Runs a kernel's tasks on as many workers as the work repays, each with scratch of its own.
#pragma once

#include <memory>

#include "core/backend.h"
#include "core/interrupt.h"
#include "core/kernel.h"
#include "core/workspace.h"
#include "cpu/distance/tuning.h"
#include "cpu/parallel.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int WorkersFor(const Context& context, double work, int64_t tasks) {
  const double most = static_cast<double>(std::min<int64_t>(context.threads, tasks));
  return static_cast<int>(std::clamp(work / kWorkPerThread, 1.0, std::max(most, 1.0)));
}

// Makes the workers of tasks that need no scratch.
inline constexpr auto kStateless = [](Arena& /*arena*/, Interrupt& /*interrupt*/) { return 0; };

class Crew {
 public:
  Crew() = default;

  // make(arena, interrupt) builds a worker. The tasks come in `rounds` of which each waits for the
  // last.
  template <class Make>
  Crew(const Context& context, double work, int64_t tasks, const Make& make, int rounds = 1)
      : context_(context), tasks_(tasks * rounds), workers_(WorkersFor(context, work, tasks)) {
    // Tiny tasks are taken several at a time, so that they do not queue up on the counter.
    const double fitting = kWorkPerBlock / work * static_cast<double>(tasks);
    if (rounds == 1)
      grain_ = static_cast<int64_t>(std::clamp(fitting, 1.0, static_cast<double>(tasks) + 1));
    Interrupt interrupt;
    scratch_size_ = BytesTakenBy([&](Arena& arena) { return make(arena, interrupt); });
  }

  int64_t WorkspaceSize() const { return CheckedProduct(workers_, scratch_size_); }

  // Calls body(worker, task) for each task. Tasks start in order.
  template <class Make, class Body>
  void Run(std::byte* workspace, const Make& make, const Body& body) const {
    TaskQueue queue(tasks_, grain_);
    Interrupt interrupt;
    RunWorkers(context_, workers_, [&](int index) {
      Arena arena(workspace + index * scratch_size_);
      auto worker = make(arena, interrupt);
      queue.Drain([&](int64_t task) { body(worker, task); }, [&] { return interrupt.Requested(); });
    });
    interrupt.FailIfRequested();
  }

 private:
  Context context_{};
  int64_t tasks_ = 0;
  int64_t grain_ = 1;
  int workers_ = 1;
  int64_t scratch_size_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

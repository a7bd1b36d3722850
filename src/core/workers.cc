#include "core/workers.h"

#include "core/error.h"
#include "core/monitor.h"
#include "core/system.h"

namespace calipers {
namespace {

// What the workers of one call share.
struct Team {
  Task task;
  void* argument;
  bool lasts;
  Monitor& monitor;
  // All take the caller's floating-point modes, so that one who flushes subnormals still gets the
  // same bits on any number of threads.
  system::FloatModes modes{};
  std::atomic<int> running = 0;
};

// The host's own wait would not poll. Sleeping for a share of the time waited so far adds little to
// any wait, and leaves the core to others in a long one.
void PollWhileOthersRun(Team& team) {
  using namespace std::chrono;
  const auto start = steady_clock::now();
  while (team.running > 0 && !team.monitor.Poll()) {
    const auto waited = steady_clock::now() - start;
    if (waited < 4ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<nanoseconds>(waited / 64, 10ms));
    }
  }
}

void RunWorker(void* shared, int64_t worker) {
  Team& team = *static_cast<Team*>(shared);
  system::FloatModes own_modes;
  system::GetFloatModes(own_modes);
  system::SetFloatModes(team.modes);
  if (team.lasts) ++team.running;
  try {
    const Reporter reporter(team.monitor);
    team.task(team.argument, worker);
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch)
    // Only an interrupt ends a worker early, and the monitor knows of it.
  }
  system::SetFloatModes(own_modes);
  if (team.lasts && --team.running > 0 && team.monitor.OnCallingThread()) PollWhileOthersRun(team);
}

}  // namespace

void RunWorkers(const Context& context, int workers, bool lasts, Task task, void* argument) {
  Team team = {task, argument, lasts, Reporter::OfThisThread().monitor()};
  system::GetFloatModes(team.modes);
  context.parallel_for(context.host, workers, RunWorker, &team);
  team.monitor.FailIfInterrupted();
}

}  // namespace calipers

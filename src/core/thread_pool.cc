#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace calipers {
namespace {

// Waking a sleeping thread takes tens of microseconds, so back-to-back calls find them awake.
constexpr std::chrono::microseconds kSpinTime{200};

template <class Predicate>
void Await(const std::atomic<int>& value, Predicate ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (int seen = value.load(); !ready(seen); seen = value.load()) {
    if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    } else {
      value.wait(seen);
    }
  }
}

class Pool {
 public:
  // False if another call has the pool.
  bool TryRun(int count, Task task, void* argument) {
    if (busy_.exchange(true)) return false;
    Grow(count - 1);
    task_ = task;
    argument_ = argument;
    // The caller keeps index 0: only it can poll for an interrupt, so it must not be left idle.
    unfinished_ = count - 1;
    unclaimed_ = count - 1;
    unclaimed_.notify_all();
    task(argument, 0);
    Work();
    Await(unfinished_, [](int left) { return left == 0; });
    busy_ = false;
    return true;
  }

 private:
  void Grow(int helpers) {
    const auto serve = [](void* pool) -> void* { static_cast<Pool*>(pool)->Serve(); };
    // Unlike std::thread this cannot throw. If it fails, the threads that exist take all indices.
    for (pthread_t thread; helpers_ < helpers && pthread_create(&thread, nullptr, serve, this) == 0;
         ++helpers_) {
      pthread_detach(thread);
    }
  }

  [[noreturn]] void Serve() {
    for (;;) {
      Await(unclaimed_, [](int left) { return left > 0; });
      Work();
    }
  }

  // A claimed index keeps its call from returning, so task_ and argument_ are then stable.
  void Work() {
    for (int left = unclaimed_.load(); left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      task_(argument_, left);
      if (--unfinished_ == 0) unfinished_.notify_all();
      left = unclaimed_.load();
    }
  }

  std::atomic<bool> busy_ = false;
  std::atomic<int> unclaimed_ = 0;
  std::atomic<int> unfinished_ = 0;
  int helpers_ = 0;
  Task task_ = nullptr;
  void* argument_ = nullptr;
};

// Trivially destructible, because its threads run until the process ends.
constinit Pool pool;

// A child of fork has none of the threads.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

int UsableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return kMaxThreads;  // More than it holds.
  return CPU_COUNT(&cores);
}

std::atomic<int> default_threads = UsableCores();

}  // namespace

int DefaultThreads() { return default_threads; }

void SetDefaultThreads(int threads) { default_threads = threads == 0 ? UsableCores() : threads; }

void PoolParallelFor(void* /*host*/, int64_t count, Task task, void* argument) {
  if (count > 0 && pool.TryRun(static_cast<int>(count), task, argument)) return;
  for (int64_t index = 0; index < count; ++index) task(argument, index);
}

}  // namespace calipers

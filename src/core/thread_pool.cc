#include "core/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>

#include "core/system.h"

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
  bool TryRun(int count, const system::Cores& cores, Task task, void* argument) {
    if (busy_.exchange(true)) return false;
    MoveTo(cores);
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
  // Setting an affinity moves one thread only, so the helpers must be made to follow the caller.
  void MoveTo(const system::Cores& cores) {
    if (cores == cores_) return;
    cores_ = cores;
    for (int i = 0; i < helpers_; ++i) cores.Confine(threads_[i]);
  }

  void Grow(int helpers) {
    const auto serve = [](void* pool) -> void* { static_cast<Pool*>(pool)->Serve(); };
    // Unlike std::thread this cannot throw. If it fails, the threads that exist take all indices.
    while (helpers_ < helpers && pthread_create(&threads_[helpers_], nullptr, serve, this) == 0) {
      pthread_detach(threads_[helpers_++]);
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
  std::array<pthread_t, kMaxThreads> threads_{};
  system::Cores cores_;
  Task task_ = nullptr;
  void* argument_ = nullptr;
};

// Trivially destructible, because its threads run until the process ends.
constinit Pool pool;

// A child of fork has none of the threads.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

// OMP_NUM_THREADS has one count for each level of nesting. If the first is invalid, it sets none.
int EnvironmentLimit() {
  const char* const text = std::getenv("OMP_NUM_THREADS");
  if (text == nullptr) return kMaxThreads;
  char* end = nullptr;
  const int64_t count = std::strtoll(text, &end, 10);
  end += std::strspn(end, " \t\r\n");
  if (count < 1 || (*end != '\0' && *end != ',')) return kMaxThreads;
  return static_cast<int>(std::min<int64_t>(count, kMaxThreads));
}

std::atomic<int> chosen_threads = 0;
std::atomic<int> environment_limit = EnvironmentLimit();

// The cores that one thread may use, as last read.
struct Affinity {
  void Read() {
    cores = system::Cores::OfThisThread();
    count = cores.Count();
    read_at = system::CoarseNanoseconds();
  }

  int Threads() const {
    const int chosen = chosen_threads;
    return chosen > 0 ? chosen : std::min<int>(count, environment_limit);
  }

  system::Cores cores;
  int count = 0;
  int64_t read_at = -1;
};

constinit thread_local Affinity affinity;

}  // namespace

int DefaultThreads() {
  affinity.Read();
  return affinity.Threads();
}

int RecentDefaultThreads() {
  return affinity.read_at == system::CoarseNanoseconds() ? affinity.Threads() : DefaultThreads();
}

void SetDefaultThreads(int threads) {
  if (threads == 0) environment_limit = EnvironmentLimit();
  chosen_threads = threads;
}

void PoolParallelFor(void* /*host*/, int64_t count, Task task, void* argument) {
  // The plan may have counted on cores that the caller has just given up.
  const int planned = affinity.Threads();
  const int usable = DefaultThreads();
  const int threads = static_cast<int>(usable < planned ? std::min<int64_t>(count, usable) : count);
  const bool pooled = threads > 1 && pool.TryRun(threads, affinity.cores, task, argument);
  for (int64_t index = pooled ? threads : 0; index < count; ++index) task(argument, index);
}

}  // namespace calipers

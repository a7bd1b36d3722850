// Spreads tasks over a context's threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdint>

#include "core/context.h"

namespace calipers::cpu {

// Calls body(worker) for each worker in [0, workers). They may run one after another.
template <class Body>
void RunWorkers(const Context& context, int workers, Body body) {
  if (workers == 1) return body(0);
  // All take the caller's floating-point modes, so that one who flushes subnormals still gets the
  // same bits on any number of threads.
  struct Call {
    Body& body;
    femode_t modes;
  } call = {body, {}};
  fegetmode(&call.modes);
  const Task task = [](void* argument, int64_t worker) {
    const Call& given = *static_cast<Call*>(argument);
    femode_t own;
    fegetmode(&own);
    fesetmode(&given.modes);
    given.body(static_cast<int>(worker));
    fesetmode(&own);
  };
  context.parallel_for(context.host, workers, task, &call);
}

// Hands out task numbers in order, `grain` at a time.
class TaskQueue {
 public:
  explicit TaskQueue(int64_t count, int64_t grain = 1) : count_(count), grain_(grain) {}

  // Calls body(task) until no task is left, or until stop() after a grain.
  template <class Body, class Stop>
  void Drain(const Body& body, const Stop& stop) {
    for (int64_t first = 0; (first = next_.fetch_add(grain_)) < count_;) {
      const int64_t end = std::min(first + grain_, count_);
      for (int64_t task = first; task < end; ++task) body(task);
      if (end == count_ || stop()) return;
    }
  }

 private:
  int64_t count_;
  int64_t grain_;
  std::atomic<int64_t> next_ = 0;
};

}  // namespace calipers::cpu

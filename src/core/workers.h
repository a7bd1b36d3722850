// Runs workers on a context's threads.
#pragma once

#include "core/context.h"

namespace calipers {

// Calls task(argument, worker) for each worker, perhaps one after another, and throws if the run
// was interrupted. If the work `lasts`, the caller goes on polling while it waits for the others.
void RunWorkers(const Context& context, int workers, bool lasts, Task task, void* argument);

template <class Body>
void RunWorkers(const Context& context, int workers, bool lasts, Body body) {
  if (workers == 1) return body(0);
  const Task task = [](void* given, int64_t worker) { (*static_cast<Body*>(given))(worker); };
  RunWorkers(context, workers, lasts, task, &body);
}

}  // namespace calipers

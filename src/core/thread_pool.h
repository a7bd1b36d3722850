// The threads of callers who bring none. They start on first use, and anew after a fork.
#pragma once

#include <cstdint>

#include "core/context.h"

namespace calipers {

inline constexpr int kMaxThreads = 1024;

// The count that was set, or else the cores that the calling thread may use, up to OMP_NUM_THREADS.
int DefaultThreads();

// The same, but a change of affinity may show some milliseconds late. That spares tiny calls a
// system call each.
int RecentDefaultThreads();

// 0 goes back to following the affinity, and reads OMP_NUM_THREADS again.
void SetDefaultThreads(int threads);

// A Context::parallel_for. While one call has the pool, others run on their own thread.
void PoolParallelFor(void* host, int64_t count, Task task, void* argument);

}  // namespace calipers

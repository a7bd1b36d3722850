// The threads of callers who bring none. They start on first use, and anew after a fork.
#pragma once

#include <cstdint>

#include "core/context.h"

namespace calipers {

inline constexpr int kMaxThreads = 1024;

int DefaultThreads();

// 0 restores the number of cores that the process may use.
void SetDefaultThreads(int threads);

// A Context::parallel_for. While one call has the pool, others run on their own thread.
void PoolParallelFor(void* host, int64_t count, Task task, void* argument);

}  // namespace calipers

// The threads that a CPU plan runs on.
#pragma once

#include <cstdint>

namespace calipers {

using Task = void (*)(void* argument, int64_t index);

struct Context {
  void (*parallel_for)(void* host, int64_t count, Task task, void* argument);
  void* host;
  int threads;
};

}  // namespace calipers

// Divides a workspace into aligned arrays.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"

namespace calipers {

inline constexpr int64_t kWorkspaceAlignment = 64;

// Without memory it only counts. So one function both sizes a workspace and lays it out, and the
// two cannot disagree.
class Arena {
 public:
  Arena() = default;
  explicit Arena(std::byte* memory) : memory_(memory) {}

  template <class T>
  T* Take(int64_t count) {
    std::byte* const start = memory_ == nullptr ? nullptr : memory_ + used_;
    used_ += RoundUp(CheckedProduct(count, sizeof(T)), kWorkspaceAlignment);
    Require(used_ < kMaxSize, Status::kBadShape, "the workspace is too large");
    return reinterpret_cast<T*>(start);
  }

  int64_t used() const { return used_; }

 private:
  std::byte* memory_ = nullptr;
  int64_t used_ = 0;
};

// What make(arena) takes.
template <class Make>
int64_t BytesTakenBy(const Make& make) {
  Arena counter;
  make(counter);
  return counter.used();
}

}  // namespace calipers

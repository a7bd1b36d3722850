// Lets the host stop a long run, as Python does on Ctrl-C.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "core/error.h"

namespace calipers {

inline std::atomic<int (*)()> interrupt_check = nullptr;

// One for each run, made on the calling thread and shared by its workers.
class Interrupt {
 public:
  // Any worker may ask, at least some microseconds apart. Only the calling thread asks the host.
  bool Requested() {
    if (!requested_ && std::this_thread::get_id() == caller_) Poll();
    return requested_;
  }

  void FailIfRequested() const { Require(!requested_, Status::kInterrupted, "interrupted"); }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};
  static constexpr int kRequestsPerClockRead = 8;

  void Poll() {
    const auto check = interrupt_check.load();
    if (check == nullptr || ++requests_ % kRequestsPerClockRead != 0) return;
    const Clock::time_point now = Clock::now();
    if (requests_ == kRequestsPerClockRead) last_poll_ = now;
    if (now - last_poll_ < kInterval) return;
    last_poll_ = now;
    requested_ = check() != 0;
  }

  std::atomic<bool> requested_ = false;
  std::thread::id caller_ = std::this_thread::get_id();
  int64_t requests_ = 0;
  Clock::time_point last_poll_;
};

}  // namespace calipers

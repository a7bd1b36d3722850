#include "core/monitor.h"

#include "core/error.h"

namespace calipers {
namespace {

constexpr std::chrono::milliseconds kPollInterval{60};

Tally totals;

}  // namespace

int64_t TotalOf(Way way) { return std::atomic_ref(totals[static_cast<size_t>(way)]).load(); }

bool Monitor::Poll() {
  const auto check = interrupt_check.load();
  if (interrupted_ || check == nullptr || !OnCallingThread()) return interrupted_;
  const Clock::time_point now = Clock::now();
  if (now < next_poll_) return false;
  // The first poll only starts the clock, so that a short run never calls the host.
  if (next_poll_ != Clock::time_point()) interrupted_ = check() != 0;
  next_poll_ = Clock::now() + kPollInterval;
  return interrupted_;
}

void Monitor::FailIfInterrupted() const {
  Require(!interrupted_, Status::kInterrupted, "interrupted");
}

void Monitor::Add(const Tally& counts) {
  for (size_t way = 0; way < counts.size(); ++way) {
    if (counts[way] == 0) continue;
    std::atomic_ref(totals[way]).fetch_add(counts[way], std::memory_order_relaxed);
    if (tally_) std::atomic_ref((*tally_)[way]).fetch_add(counts[way], std::memory_order_relaxed);
  }
}

}  // namespace calipers

#include "core/monitor.h"

#include "core/error.h"

namespace calipers {
namespace {

constexpr std::chrono::milliseconds kPollInterval{60};
// A share of 1 tells the host that the run is over, and a run may take more work than was expected.
constexpr double kMostShareWhileRunning = 0.99;

Tally totals;

}  // namespace

int64_t TotalOf(Way way) { return std::atomic_ref(totals[static_cast<size_t>(way)]).load(); }

bool Monitor::Poll() {
  const auto check = interrupt_check.load();
  const auto report = progress_report.load();
  if (interrupted_ || (check == nullptr && report == nullptr) || !OnCallingThread())
    return interrupted_;
  const Clock::time_point now = Clock::now();
  if (now < next_poll_) return false;
  // The first poll only starts the clock, so that a short run never calls the host.
  if (next_poll_ != Clock::time_point()) {
    interrupted_ = check != nullptr && check() != 0;
    if (!interrupted_ && report != nullptr) {
      reported_ = true;
      interrupted_ = report(name_, ShareDone()) != 0;
    }
  }
  next_poll_ = Clock::now() + kPollInterval;
  return interrupted_;
}

double Monitor::ShareDone() const {
  const double done = finished_work_ + (stage_ ? stage_->WorkDone() : 0);
  return work_ > 0 ? std::min(done / work_, kMostShareWhileRunning) : 0;
}

void Monitor::ReportEnd() {
  reported_ = false;
  const auto report = progress_report.load();
  if (report != nullptr && report(name_, 1) != 0) interrupted_ = true;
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

double Stage::WorkDone() const {
  const int64_t done = std::clamp<int64_t>(started_.load() - running_, 0, tasks_);
  return work_ * static_cast<double>(done) / static_cast<double>(tasks_);
}

}  // namespace calipers

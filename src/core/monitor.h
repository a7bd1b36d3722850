// Watches a run: counts the ways that its pairs take, tells the host how far it is, and lets the
// host stop it, as Python does on Ctrl-C. All go through a pointer of the running thread, so any
// loop can report, however deep.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "core/way.h"

namespace calipers {

inline std::atomic<int (*)()> interrupt_check = nullptr;
inline std::atomic<int (*)(const char* name, double share)> progress_report = nullptr;

// The pairs that all finished runs of the process sent one way.
int64_t TotalOf(Way way);

class Stage;

// There is one for each run. It is made on the calling thread, and shared by all workers.
class Monitor {
 public:
  // `work` is that of all the stages that are expected. If `tally` is not null, the run's counts
  // are added to it.
  Monitor(const char* name, double work, Tally* tally) : name_(name), work_(work), tally_(tally) {}
  Monitor(const Monitor&) = delete;
  ~Monitor() {
    if (reported_) ReportEnd();
  }

  // The run has done its work. The host may still interrupt it, from its last report.
  void Finish() {
    if (!reported_) return;
    ReportEnd();
    FailIfInterrupted();
  }

  bool OnCallingThread() const { return std::this_thread::get_id() == caller_; }

  // Whether the run is to stop. Only the calling thread asks the host, a few times a second.
  bool Poll();
  void FailIfInterrupted() const;

  void Add(const Tally& counts);

 private:
  friend class Stage;
  using Clock = std::chrono::steady_clock;

  double ShareDone() const;
  void ReportEnd();

  const char* name_;
  double work_;
  double finished_work_ = 0;
  const Stage* stage_ = nullptr;
  bool reported_ = false;
  Tally* tally_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_poll_;
  std::atomic<bool> interrupted_ = false;
};

// While it lives, the thread that made it reports to a monitor.
class Reporter {
 public:
  explicit Reporter(Monitor& monitor) : monitor_(monitor), outer_(std::exchange(current_, this)) {}
  Reporter(const Reporter&) = delete;
  ~Reporter() {
    if (counted_) monitor_.Add(counts_);
    current_ = outer_;  // A signal handler may have started this run within another.
  }

  static Reporter& OfThisThread() { return *current_; }

  Monitor& monitor() const { return monitor_; }

  void Count(Way way, int64_t pairs) {
    counts_[static_cast<size_t>(way)] += pairs;
    counted_ = true;
  }

  void Worked(int64_t work) {
    work_until_poll_ -= work;
    if (work_until_poll_ > 0) return;
    work_until_poll_ = kWorkPerPoll;
    if (monitor_.Poll()) monitor_.FailIfInterrupted();
  }

 private:
  // This is 10 us at full speed, which hides the reading of the clock. It is still only
  // milliseconds where awkward data makes the work a thousand times slower than was estimated.
  static constexpr int64_t kWorkPerPoll = 1 << 20;

  static inline constinit thread_local Reporter* current_ = nullptr;

  Monitor& monitor_;
  Reporter* outer_;
  int64_t work_until_poll_ = kWorkPerPoll;
  bool counted_ = false;
  Tally counts_{};
};

// While it lives, the run is in a part that takes `work`, in `tasks` equal tasks. Of those that
// have `started`, the latest `running` are taken to be unfinished. The count is read only for a
// report, so a stage costs its workers nothing. The calling thread makes it.
class Stage {
 public:
  Stage(double work, int64_t tasks, const std::atomic<int64_t>& started, int64_t running)
      : monitor_(Reporter::OfThisThread().monitor()),
        work_(work),
        tasks_(tasks),
        started_(started),
        running_(running) {
    monitor_.stage_ = this;
  }
  Stage(const Stage&) = delete;
  ~Stage() {
    monitor_.stage_ = nullptr;
    monitor_.finished_work_ += work_;
  }

  double WorkDone() const;

 private:
  Monitor& monitor_;
  double work_;
  int64_t tasks_;
  const std::atomic<int64_t>& started_;
  int64_t running_;
};

inline void Count(Way way, int64_t pairs) { Reporter::OfThisThread().Count(way, pairs); }

// Every loop that can last calls this, with the number of Euclidean terms that would have taken as
// long. It throws if the run was interrupted.
inline void Worked(int64_t work) { Reporter::OfThisThread().Worked(work); }

// Calls body(begin, end) for the parts of a plain loop over [0, count), and polls between them.
template <class Body>
[[gnu::always_inline]] inline void InParts(int64_t count, const Body& body) {
  constexpr int64_t kPart = 1 << 12;
  constexpr int64_t kWorkPerStep = 256;  // A step may be the first to touch its page.
  for (int64_t begin = 0; begin < count; begin += kPart) {
    if (begin > 0) [[unlikely]]
      Worked(kPart * kWorkPerStep);
    body(begin, std::min(begin + kPart, count));
  }
}

// Memory that is touched for the first time can take seconds to fill.
template <class T>
void Fill(T* values, int64_t count, std::type_identity_t<T> value) {
  InParts(count,
          [&](int64_t begin, int64_t end) { std::fill(values + begin, values + end, value); });
}

}  // namespace calipers

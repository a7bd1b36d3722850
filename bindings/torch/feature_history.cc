#include "feature_history.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>

namespace calipers::adapter {
namespace {

// These bound the memory of a program that switches, or starts a thread, in every step.
constexpr size_t kSpansPerThread = 1 << 16;
constexpr size_t kEndedThreads = 1 << 10;

// Consecutive nodes with the same features.
struct FeatureSpan {
  uint64_t first_node;
  FeatureSet features;
};

// Only its own thread writes a history, so that thread reads it without the lock.
struct ThreadHistory {
  std::deque<FeatureSpan> spans;
  std::atomic<uint64_t> noted_nodes = 0;
};

// A history outlives its thread, as another thread may run the backward pass.
struct Histories {
  std::mutex mutex;
  std::map<uint64_t, ThreadHistory> of_thread;
  std::deque<uint64_t> ended_threads;
};

// Never destroyed, as daemon threads may compute while the process exits.
Histories& histories = *new Histories;

// A child must not inherit the lock from a thread that it lacks.
void LockHistories() { histories.mutex.lock(); }
void UnlockHistories() { histories.mutex.unlock(); }
[[maybe_unused]] const int history_fork_handlers =
    pthread_atfork(LockHistories, UnlockHistories, UnlockHistories);

class HistoryWriter {
 public:
  HistoryWriter() {
    const std::lock_guard lock(histories.mutex);
    history_ = &histories.of_thread[thread_id_];
  }

  ~HistoryWriter() {
    const std::lock_guard lock(histories.mutex);
    histories.ended_threads.push_back(thread_id_);
    if (histories.ended_threads.size() <= kEndedThreads) return;
    histories.of_thread.erase(histories.ended_threads.front());
    histories.ended_threads.pop_front();
  }

  void Note(FeatureSet features) {
    const uint64_t noted = history_->noted_nodes.load(std::memory_order_relaxed);
    const uint64_t made = at::sequence_number::peek();
    if (made == noted) return;
    std::deque<FeatureSpan>& spans = history_->spans;
    if (spans.empty() || spans.back().features != features) {
      const std::lock_guard lock(histories.mutex);
      if (spans.size() == kSpansPerThread) spans.pop_front();
      spans.push_back({noted, features});
    }
    history_->noted_nodes.store(made, std::memory_order_release);
  }

 private:
  uint64_t thread_id_ = at::RecordFunction::currentThreadId();
  ThreadHistory* history_;
};

}  // namespace

void NoteFeatures(FeatureSet features) {
  thread_local HistoryWriter writer;
  writer.Note(features);
}

std::optional<FeatureSet> FeaturesAfterNode(uint64_t thread_id, uint64_t sequence_number) {
  const std::lock_guard lock(histories.mutex);
  const auto found = histories.of_thread.find(thread_id);
  if (found == histories.of_thread.end() || sequence_number >= found->second.noted_nodes) {
    return std::nullopt;
  }
  const std::deque<FeatureSpan>& spans = found->second.spans;
  const auto next = std::ranges::upper_bound(spans, sequence_number, {}, &FeatureSpan::first_node);
  if (next == spans.begin()) return std::nullopt;
  return std::prev(next)->features;
}

}  // namespace calipers::adapter

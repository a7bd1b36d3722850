// Runs one thread block on the host, in the ways that most readily show a missing barrier or wait.
//
// A thread runs until it must wait, and the last to be released goes first, so warps drift as far
// apart as they may. Odd blocks start from their last thread. Shared memory starts as NaN, and so
// is the target of a copy until that is awaited. A meeting that can never happen ends the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace calipers::shim {

inline constexpr int kMostThreads = 1024;
inline constexpr size_t kMostSharedBytes = 99 << 10;  // What every supported card has.

struct Index {
  unsigned x;
};
extern Index thread_index, block_index, block_size;

// Not for two host threads at once.
void RunBlock(unsigned block, int threads, size_t shared_bytes,
              const std::function<void()>& thread);

// Waits for all threads, and returns whether any voted.
bool MeetBlock(bool vote);

// Waits for the lanes of `mask`, and returns the value of one of them, or the union of all.
inline constexpr int kUnion = -1;
uint64_t MeetLanes(unsigned mask, uint64_t value, int source);

// The product of 32 codes with 32 others. It is here to be spared the sanitizers.
int Dot(const int8_t* a, const int8_t* b);

void StartCopy(void* to, const void* from, size_t bytes);
void CommitCopies();
void FinishCopies(size_t groups_left);

}  // namespace calipers::shim

// Compiled without sanitizers, which would take each switch of stacks for an escape.

#include "block.h"

#include <ucontext.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "cuda_runtime.h"

// NOLINTBEGIN(bugprone-reserved-identifier): null unless AddressSanitizer is loaded.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(void*,
                                                                                      size_t);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(void*,
                                                                                        size_t);
// NOLINTEND(bugprone-reserved-identifier)

namespace calipers::cuda {
uint4 shared_memory[shim::kMostSharedBytes / sizeof(uint4)];
}

namespace calipers::shim {

Index thread_index, block_index, block_size;

namespace {

constexpr int kWarpSize = 32;
constexpr size_t kStackBytes = 256 << 10;

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
  size_t group;
};

struct Fibre {
  void* resume[5];  // For __builtin_longjmp, which unlike swapcontext makes no system call.
  unsigned mask;    // These three are of the meeting of lanes that it is in.
  int source;
  uint64_t value;
  uint64_t result;
  size_t groups;  // Of copies, committed.
  std::vector<Copy> copies;
};

struct Block {
  const std::function<void()>* thread;
  int threads, finished;
  int arrived;  // At a barrier.
  bool vote;
  std::array<unsigned, kMostThreads / kWarpSize> meeting;  // The lanes of each warp that wait.
  std::array<int, kMostThreads> ready;
  int ready_count;
};

Fibre host;
std::array<Fibre, kMostThreads> fibres;
int fibre_count = 0;
Block block;

void Expect(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "block %u, thread %u: %s\n", block_index.x, thread_index.x, fault);
  std::abort();
}

Fibre& Current() { return fibres[thread_index.x]; }

[[gnu::noinline]] void Resume(Fibre& fibre) { __builtin_longjmp(fibre.resume, 1); }

// Through a pointer that the compiler cannot see behind, so that it expects no register to survive.
void (*volatile const Switch)(Fibre& from, Fibre& to) = [](Fibre& from, Fibre& to) {
  if (__builtin_setjmp(from.resume) == 0) Resume(to);
};

void Yield(Fibre& from) {
  if (block.ready_count == 0) {
    Expect(block.finished == block.threads, "the threads wait at different places, or have left");
    return Switch(from, host);
  }
  thread_index.x = block.ready[--block.ready_count];
  Switch(from, Current());
}

void Release(int thread) { block.ready[block.ready_count++] = thread; }

void ReleaseAll() {
  for (int n = 0; n < block.threads; ++n) Release(block_index.x % 2 ? n : block.threads - 1 - n);
}

// A fibre serves the same thread of every block.
void FibreMain() {
  Fibre& self = fibres[fibre_count];
  Switch(self, host);
  while (true) {
    (*block.thread)();
    Expect(self.copies.empty(), "a copy was never awaited");
    ++block.finished;
    Yield(self);
  }
}

[[gnu::noinline]] void AddFibre() {
  static std::array<void*, kMostThreads> stacks;
  static ucontext_t context;
  getcontext(&context);
  // Staggered, or the tops of all stacks would compete for the same sets of the cache.
  context.uc_stack.ss_size = kStackBytes + fibre_count % 64 * 64;
  context.uc_stack.ss_sp = stacks[fibre_count] = std::malloc(context.uc_stack.ss_size);
  makecontext(&context, FibreMain, 0);
  if (__builtin_setjmp(host.resume) == 0) setcontext(&context);
  ++fibre_count;
}

}  // namespace

void RunBlock(unsigned number, int threads, size_t shared_bytes,
              const std::function<void()>& thread) {
  while (fibre_count < threads) AddFibre();
  static size_t usable = 0;
  if (__asan_poison_memory_region != nullptr && usable != shared_bytes) {
    __asan_poison_memory_region(cuda::shared_memory, sizeof cuda::shared_memory);
    __asan_unpoison_memory_region(cuda::shared_memory, usable = shared_bytes);
  }
  std::memset(cuda::shared_memory, 0xFF, shared_bytes);
  block_index.x = number;
  block_size.x = threads;
  block.thread = &thread;
  block.threads = threads;
  block.finished = 0;
  ReleaseAll();
  Yield(host);
}

bool MeetBlock(bool vote) {
  Fibre& self = Current();
  block.vote |= vote;
  if (++block.arrived == block.threads) {
    for (int thread = 0; thread < block.threads; ++thread) fibres[thread].result = block.vote;
    block.arrived = 0;
    block.vote = false;
    ReleaseAll();
  }
  Yield(self);
  return self.result != 0;
}

uint64_t MeetLanes(unsigned mask, uint64_t value, int source) {
  Fibre& self = Current();
  const int lane = static_cast<int>(thread_index.x % kWarpSize);
  const int first = static_cast<int>(thread_index.x) - lane;
  Expect((mask >> lane & 1) != 0, "a lane is not in its own mask");
  Expect(source == kUnion || (mask >> source & 1) != 0, "a shuffle reads a lane outside its mask");
  self.mask = mask;
  self.source = source;
  self.value = value;
  unsigned& meeting = block.meeting[first / kWarpSize];
  meeting |= 1U << lane;
  if ((meeting & mask) == mask) {
    meeting &= ~mask;
    uint64_t all = 0;
    for (unsigned left = mask; left != 0; left &= left - 1) {
      all |= fibres[first + std::countr_zero(left)].value;
    }
    // Each meeting reverses the order of the lanes.
    const bool ascending = lane != std::countr_zero(mask);
    for (unsigned left = mask; left != 0;) {
      const int other = ascending ? std::countr_zero(left) : std::bit_width(left) - 1;
      left &= ~(1U << other);
      Fibre& fibre = fibres[first + other];
      Expect(fibre.mask == mask && (fibre.source == kUnion) == (source == kUnion),
             "lanes meet in different operations");
      fibre.result = fibre.source == kUnion ? all : fibres[first + fibre.source].value;
      Release(first + other);
    }
  }
  Yield(self);
  return self.result;
}

int Dot(const int8_t* a, const int8_t* b) { return std::inner_product(a, a + 32, b, 0); }

void StartCopy(void* to, const void* from, size_t bytes) {
  const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  const auto is_shared = [&](const void* pointer) {
    return address(pointer) - address(cuda::shared_memory) < kMostSharedBytes;
  };
  Expect(bytes == 4 || bytes == 8 || bytes == 16, "a copy has a size that the hardware lacks");
  Expect((address(to) | address(from)) % bytes == 0, "a copy is not aligned");
  Expect(is_shared(to) && !is_shared(from), "a copy is not from global to shared memory");
  std::memset(to, 0xFF, bytes);
  Current().copies.push_back({to, from, bytes, Current().groups});
}

void CommitCopies() { ++Current().groups; }

void FinishCopies(size_t groups_left) {
  Fibre& self = Current();
  std::erase_if(self.copies, [&](const Copy& copy) {
    const bool due = copy.group + groups_left < self.groups;
    if (due) std::memcpy(copy.to, copy.from, copy.bytes);
    return due;
  });
}

}  // namespace calipers::shim

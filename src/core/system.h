// All C++ that differs between Linux and macOS. The bindings include it too, so it is all
// inline and uses nothing else of the library.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

#include <cfenv>
#include <cstdint>
#include <cstring>
#include <ctime>

namespace calipers::system {

#ifdef __linux__

inline constexpr clockid_t kCoarseClock = CLOCK_MONOTONIC_COARSE;

// glibc has gettid() only from 2.30 on.
inline bool IsMainThread() { return syscall(SYS_gettid) == getpid(); }

inline void AdviseHugePages(void* data, size_t bytes) { madvise(data, bytes, MADV_HUGEPAGE); }

// A thread's rounding, and its treatment of subnormals.
using FloatModes = femode_t;
inline void GetFloatModes(FloatModes& modes) { fegetmode(&modes); }
inline void SetFloatModes(const FloatModes& modes) { fesetmode(&modes); }

// The cores that a thread may use.
class Cores {
 public:
  static Cores OfThisThread() {
    Cores cores;
    // The call fails if the machine has more cores than a set holds.
    if (sched_getaffinity(0, sizeof set_, &cores.set_) != 0) {
      std::memset(&cores.set_, 0xff, sizeof set_);
    }
    return cores;
  }

  int Count() const { return CPU_COUNT(&set_); }
  void Confine(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof set_, &set_); }
  bool operator==(const Cores& other) const { return CPU_EQUAL(&set_, &other.set_); }

 private:
  cpu_set_t set_{};
};

#elif defined(__APPLE__)

inline constexpr clockid_t kCoarseClock = CLOCK_MONOTONIC_RAW_APPROX;

inline bool IsMainThread() { return pthread_main_np() != 0; }

// macOS takes no such advice.
inline void AdviseHugePages(void* /*data*/, size_t /*bytes*/) {}

// macOS has the modes only as a part of the whole environment.
using FloatModes = fenv_t;
inline void GetFloatModes(FloatModes& modes) { fegetenv(&modes); }
inline void SetFloatModes(const FloatModes& modes) { fesetenv(&modes); }

// macOS has no affinity, so every thread may use all cores.
class Cores {
 public:
  static Cores OfThisThread() { return {}; }

  int Count() const { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }
  void Confine(pthread_t /*thread*/) const {}
  bool operator==(const Cores& other) const = default;
};

#else
#error "Calipers runs on Linux and macOS."
#endif

// This clock moves every few milliseconds, and is read without a system call.
inline int64_t CoarseNanoseconds() {
  timespec now;
  clock_gettime(kCoarseClock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace calipers::system

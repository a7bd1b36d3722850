// Forces routes, and asserts which ways the pairs really took.
#pragma once

#include <source_location>
#include <sstream>

#include "support.h"

namespace calipers::test {

// The same tests also run on the CUDA kernels, whose routes are others.
inline bool OnCpu() { return std::string_view(calipers_instruction_set()) != "cuda"; }

inline bool HasIntegerForm() {
#ifdef __x86_64__
  const std::string_view name = calipers_instruction_set();
  return OnCpu() && (name != "avx512" || __builtin_cpu_supports("avx512vnni"));
#else
  return OnCpu();
#endif
}

// The fastest way that a Euclidean search has on this processor.
inline std::string BestScreen() {
#if defined(__x86_64__) || defined(__ARM_FEATURE_DOTPROD)
  if (HasIntegerForm()) return "integer";
#endif
  return "product";
}

inline int64_t PairsThatWent(std::string_view way) {
  for (int32_t index = 0; const char* name = calipers_way_name(index); ++index) {
    if (name == way) return calipers_way_count(index);
  }
  throw std::invalid_argument("there is no way " + std::string(way));
}

// Takes a list such as "product, no refused", and fails the test unless the CPU sends pairs along
// just those ways while it lives. Ways that are not listed may or may not be taken.
class ExpectedWays {
 public:
  explicit ExpectedWays(const std::string& ways,
                        std::source_location place = std::source_location::current())
      : trace_(place.file_name(), static_cast<int>(place.line()), ways) {
    std::istringstream list(OnCpu() ? ways : "");
    for (std::string way; std::getline(list >> std::ws, way, ',');) {
      const bool taken = !way.starts_with("no ");
      if (!taken) way.erase(0, 3);
      expectations_.push_back({way, taken, PairsThatWent(way)});
    }
  }
  ~ExpectedWays() {
    for (const auto& [way, taken, before] : expectations_) {
      EXPECT_EQ(PairsThatWent(way) > before, taken) << "whether pairs went the way '" << way << "'";
    }
  }

 private:
  struct Expectation {
    std::string way;
    bool taken;
    int64_t before;
  };

  testing::ScopedTrace trace_;
  std::vector<Expectation> expectations_;
};

// While it lives, plans take these ways if they can.
class ForcedWays {
 public:
  explicit ForcedWays(const std::string& ways) { Check(calipers_force_route(ways.c_str())); }
  ForcedWays(const ForcedWays&) = delete;
  ~ForcedWays() { calipers_force_route(nullptr); }
};

// Forces a route, and expects that it runs.
class ForcedRoute {
 public:
  explicit ForcedRoute(const std::string& ways,
                       std::source_location place = std::source_location::current())
      : forced_(ways), expected_(ways, place) {}

 private:
  ForcedWays forced_;
  ExpectedWays expected_;
};

}  // namespace calipers::test

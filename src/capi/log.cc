#include "capi/log.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace calipers::capi {

const bool kLogging = [] {
  const char* const given = std::getenv("CALIPERS_LOG");
  const std::string_view value = given ? given : "";
  return !value.empty() && value != "0";
}();

void RunAndLog(const calipers_plan& plan, void* workspace, size_t bytes, void* stream) {
  Tally tally{};
  const auto start = std::chrono::steady_clock::now();
  plan.plan.Run(plan.name, workspace, bytes, stream, &tally);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::ostringstream call;
  call << plan.plan;
  for (size_t way = 0; way < tally.size(); ++way) {
    if (tally[way] > 0) call << ", " << kWayNames[way] << ' ' << tally[way];
  }
  const std::string description = call.str();
  // This is one call, so that the lines of several threads do not mix.
  std::fprintf(stderr, "calipers: %s %s, %.1f us\n", plan.name, description.c_str(), time.count());
}

}  // namespace calipers::capi

int calipers_logging() { return calipers::capi::kLogging; }

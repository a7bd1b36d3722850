// The ways that pairs can take through a kernel. A route is the ways that one call is planned to
// take. Tests can force a route, and every run counts the pairs that really went each way.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace calipers {

// docs/architecture.md explains each.
enum class Way : uint8_t {
  // Planning chooses among these.
  kSinglePairs,
  kDirect,
  kShallow,
  kProduct,
  kInteger,
  kBatchLanes,
  kQueryLanes,
  kTree,
  kPackets,
  kIndex,
  kColumnLanes,
  kPairLanes,
  kChosenPairs,
  kSwapped,
  kMirrored,
  kCopied,
  kMerged,
  // The data sends pairs along these.
  kRefused,
  kKnown,
  kRepaired,
  kRescaled,
  kNearlyParallel,
  kSkipped,
  kMasked,
};

inline constexpr std::array kWayNames = {
    "single pairs", "direct",   "shallow",  "product",         "integer",      "batch lanes",
    "query lanes",  "tree",     "packets",  "index",           "column lanes", "pair lanes",
    "chosen pairs", "swapped",  "mirrored", "copied",          "merged",       "refused",
    "known",        "repaired", "rescaled", "nearly parallel", "skipped",      "masked"};
static_assert(kWayNames.size() == static_cast<size_t>(Way::kMasked) + 1);

// The number of pairs for each way.
using Tally = std::array<int64_t, kWayNames.size()>;

// A bit for each way of the forced route, or 0 if planning is free to choose.
inline std::atomic<uint32_t> forced_ways = 0;

// Whether a route should take a way that is open to it, given whether that is expected to pay.
inline bool Takes(Way way, bool pays) {
  const uint32_t forced = forced_ways.load(std::memory_order_relaxed);
  return forced == 0 ? pays : (forced >> static_cast<int>(way) & 1) != 0;
}

// Makes later plans take the named ways wherever they can, and no others that they can avoid. The
// names are separated by commas, and without any, planning chooses again.
void ForceRoute(std::string_view names);

}  // namespace calipers

// The sizes and thresholds of the elementwise engine.
#pragma once

#include "core/elementwise_job.h"
#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {

// A buffer between two steps has this size, so that those in use stay in the first-level cache.
inline constexpr int64_t kBufferBytes = 8192;

// A tile that needs no buffer has so many elements.
inline constexpr int64_t kDirectTile = 65536;

// Shorter rows are packed into one run, as a partial vector for each would cost more than the copy.
inline constexpr int64_t kShortRow = 6;

// A tile with a transposed input is this wide, so that its rows use whole cache lines of that.
inline constexpr int64_t kTransposedColumns = 64;

// Below this many elements in the first two dimensions, the longest other one gives the rows.
inline constexpr int64_t kSmallPlane = 128;

// Work is counted in bytes moved within the second-level cache. This much takes about as long as
// starting and joining a thread that is awake.
inline constexpr int64_t kWorkPerThread = 288 << 10;
inline constexpr int64_t kWorkOfStridedElement = 16;

// Fewer elements are done before anyone could miss an interrupt.
inline constexpr int64_t kLastingElements = 1 << 20;

// This is the work for each byte of a result.
constexpr int64_t WorkOf(Operation operation) {
  return operation == Operation::kCast ? 0 : operation == Operation::kDivide ? 1 : 4;
}

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

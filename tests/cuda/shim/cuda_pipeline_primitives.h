// Asynchronous copies into shared memory.
#pragma once

#include "block.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these names are CUDA's.

inline void __pipeline_memcpy_async(void* to, const void* from, size_t bytes) {
  calipers::shim::StartCopy(to, from, bytes);
}
inline void __pipeline_commit() { calipers::shim::CommitCopies(); }
inline void __pipeline_wait_prior(size_t groups_left) { calipers::shim::FinishCopies(groups_left); }

// NOLINTEND(bugprone-reserved-identifier)

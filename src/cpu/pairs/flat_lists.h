// Checks the offsets of flat lists, which planning cannot see.
#pragma once

#include "core/error.h"
#include "core/kernel.h"
#include "core/neighbour_job.h"

namespace calipers::cpu::CALIPERS_ISA {

inline void CheckOffsets(const Pointers& data, const Pairs& pairs, const FlatLists& lists) {
  const auto* const offsets = static_cast<const int64_t*>(data[lists.offsets.operand]);
  for (int64_t query = 0; query <= pairs.batches() * pairs.x.rows; ++query) {
    const int64_t offset = offsets[query];
    Require(query == 0 ? offset == 0 : offset >= offsets[query - 1] && offset <= lists.capacity,
            Status::kBadValue, "offsets holds ", offset, " at ", query,
            ", but must rise from 0 to at most ", lists.capacity);
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

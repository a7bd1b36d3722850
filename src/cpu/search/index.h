// An index is a header, and then a body that its points' shape and metric choose. Its layout is the
// same for every instruction set, and it needs only the alignment of an int64.
#pragma once

#include <array>

#include "cpu/search/candidates.h"

namespace calipers::cpu::CALIPERS_ISA {

using IndexHeader = std::array<int64_t, 8>;

inline IndexHeader HeaderFor(const Pairs& pairs) {
  constexpr int64_t kMark = 0x43616c6970657231;
  return {kMark, pairs.y.rows, pairs.depth, static_cast<int64_t>(pairs.dtype),
          static_cast<int64_t>(pairs.formula)};
}

inline std::byte* BodyOfIndex(void* index) {
  return static_cast<std::byte*>(index) + sizeof(IndexHeader);
}

// Checks what planning could not see.
inline void CheckSearch(const Pointers& data, const NeighbourJob& job) {
  CheckLengths(data, job.pairs, job.x_lengths, job.pairs.x, "x_lengths");
  CheckLengths(data, job.pairs, job.y_lengths, job.pairs.y, "y_lengths");
  Require(!job.index || *static_cast<const IndexHeader*>(data[*job.index]) == HeaderFor(job.pairs),
          Status::kBadValue, "index was not built for these points and this metric");
}

}  // namespace calipers::cpu::CALIPERS_ISA

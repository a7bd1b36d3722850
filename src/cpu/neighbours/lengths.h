// How many rows of a padded batch are real.
#pragma once

#include <optional>

#include "core/error.h"
#include "cpu/distance/blocks.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int64_t LengthOf(const Pointers& data, const Pairs& pairs,
                        const std::optional<MatrixLayout>& lengths, int64_t batch, int64_t rows) {
  return lengths ? *IntegersOf(data, pairs, *lengths, batch) : rows;
}

inline void CheckLengths(const Pointers& data, const Pairs& pairs,
                         const std::optional<MatrixLayout>& lengths, int64_t rows,
                         const char* name) {
  for (int64_t batch = 0; lengths && batch < pairs.batches(); ++batch) {
    const int64_t length = LengthOf(data, pairs, lengths, batch, rows);
    Require(length >= 0 && length <= rows, Status::kBadValue, name, "_lengths holds ", length,
            ", but ", name, " has ", rows, " points");
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

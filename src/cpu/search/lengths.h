// How many rows of a padded batch are real.
#pragma once

#include <optional>

#include "core/error.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int64_t LengthOf(const Pointers& data, const Pairs& pairs,
                        const std::optional<MatrixLayout>& lengths, int64_t batch,
                        const Side& side) {
  return lengths ? *IntegersOf(data, pairs, *lengths, batch) : side.rows;
}

inline void CheckLengths(const Pointers& data, const Pairs& pairs,
                         const std::optional<MatrixLayout>& lengths, const Side& side) {
  if (!lengths) return;
  for (int64_t batch = 0; batch < pairs.batches(); ++batch) {
    const int64_t length = LengthOf(data, pairs, lengths, batch, side);
    Require(length >= 0 && length <= side.rows, Status::kBadValue, side.name(), "_lengths holds ",
            length, ", but ", side.name(), " has ", side.rows, " points");
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

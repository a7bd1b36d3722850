// Which rows of one batch search, and which may be found.
#pragma once

#include "core/error.h"
#include "core/neighbour_job.h"
#include "cpu/pairs/blocks.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

inline int64_t LengthOf(const Pointers& data, const Pairs& pairs,
                        const std::optional<MatrixLayout>& lengths, int64_t batch,
                        const Side& side) {
  return lengths ? *IntegersOf(data, pairs, *lengths, batch) : side.rows;
}

inline void CheckLengths(const Pointers& data, const Pairs& pairs,
                         const std::optional<MatrixLayout>& lengths, const Side& side,
                         const char* name) {
  if (!lengths) return;
  for (int64_t batch = 0; batch < pairs.batches(); ++batch) {
    const int64_t length = LengthOf(data, pairs, lengths, batch, side);
    Require(length >= 0 && length <= side.rows, Status::kBadValue, name, " holds ", length,
            ", but ", side.name(), " has ", side.rows, " points");
  }
}

struct Candidates {
  Candidates() = default;
  Candidates(const Pointers& data, const NeighbourJob& job, int64_t batch)
      : x(Matrix::Of(data, job.pairs, job.pairs.x.points, batch)),
        y(Matrix::Of(data, job.pairs, job.pairs.y.points, batch)),
        x_length(LengthOf(data, job.pairs, job.x_lengths, batch, job.pairs.x)),
        y_length(LengthOf(data, job.pairs, job.y_lengths, batch, job.pairs.y)),
        excludes_self(job.exclude_self),
        self_offset(job.self_offset) {
    if (!job.mask) return;
    mask = static_cast<const uint8_t*>(data[job.mask->operand]) +
           job.pairs.BatchOffset(*job.mask, batch);
    mask_stride = job.mask->column_stride;
  }

  // The same with only some rows of y, which count from 0 again.
  Candidates Among(Range rows) const {
    Candidates part = *this;
    part.y = y.From(rows.begin);
    part.y_length = std::max<int64_t>(rows.end - rows.begin, 0);
    part.self_offset -= rows.begin;
    if (mask) part.mask += rows.begin * mask_stride;
    return part;
  }

  // This is only for a search that may find any row.
  Candidates Swapped() const {
    Candidates swapped = *this;
    std::swap(swapped.x, swapped.y);
    std::swap(swapped.x_length, swapped.y_length);
    return swapped;
  }

  bool IsMasked(int64_t j) const { return mask != nullptr && mask[j * mask_stride] == 0; }

  // The row of y that row i of x must not find, or -1.
  int64_t OwnPointOf(int64_t i) const { return excludes_self ? self_offset + i : -1; }

  bool Admit(int64_t i, int64_t j) const { return !IsMasked(j) && j != OwnPointOf(i); }

  Matrix x, y;
  int64_t x_length = 0, y_length = 0;  // The later rows are padding.
  bool excludes_self = false;
  int64_t self_offset = 0;
  const uint8_t* mask = nullptr;
  int64_t mask_stride = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// Whether strided views share memory. Interleaved views, such as two column ranges of one matrix,
// are told apart; only layouts too tangled to decide quickly are presumed to overlap.
#pragma once

#include "core/tensor.h"

namespace calipers {

// b's first element lies `apart` bytes after a's, within the reach of both together.
bool Overlap(const Tensor& a, const Tensor& b, int64_t apart);

// Whether two indices may reach one element.
bool OverlapsItself(const Tensor& tensor);

// Whether each index reaches the same offsets in both.
bool SameLayout(const Tensor& a, const Tensor& b);

}  // namespace calipers

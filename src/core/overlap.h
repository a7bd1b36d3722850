// Whether strided views share memory. Interleaved views, such as two column ranges of one matrix,
// are told apart; only layouts too tangled to decide quickly are presumed to overlap.
#pragma once

#include "core/tensor.h"

namespace calipers {

bool Overlap(const Tensor& a, const Tensor& b);

// Whether two indices may reach one element.
bool OverlapsItself(const Tensor& tensor);

// Whether each index reaches the same bytes in both.
bool SameElements(const Tensor& a, const Tensor& b);

}  // namespace calipers

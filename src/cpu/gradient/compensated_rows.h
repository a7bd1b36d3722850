// Adds a block's gradients to running totals.
#pragma once

#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// Calls body(row, column, count) for each vector's worth of some rows. Dense rows are taken as one.
template <class T, class Body>
HWY_INLINE void ForEachInRows(int64_t rows, int64_t width, bool dense, const Body& body) {
  ForEachVector<T>(dense ? rows * width : width, [&](int64_t c, auto count) {
    for (int64_t i = 0; i < (dense ? 1 : rows); ++i) body(i, c, count);
  });
}

// `errors` lie as the sums do. If they are null, the terms are added plainly.
template <class T>
HWY_INLINE void AddCompensatedRows(Rows<T> terms, int rows, int width, const Matrix& sums,
                                   T* errors) {
  const Tag<T> d;
  const bool dense = terms.stride == width && sums.row_stride == width;
  ForEachInRows<T>(rows, width, dense, [&](int64_t i, int64_t c, auto count) {
    const int64_t at = i * sums.row_stride + c;
    const Vec<T> term = LoadUpTo(d, terms[i] + c, count);
    Vec<T> sum = LoadUpTo(d, sums.As<T>() + at, count);
    if (errors == nullptr) {
      sum += term;
    } else {
      Vec<T> error = LoadUpTo(d, errors + at, count);
      math::AddCompensated(term, sum, error);
      StoreUpTo(error, d, errors + at, count);
    }
    StoreUpTo(sum, d, sums.As<T>() + at, count);
  });
}

}  // namespace calipers::cpu::CALIPERS_ISA

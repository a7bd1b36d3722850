// Moves blocks between the caller's matrices, of any float dtype and strides, and scratch memory.
// Packing, transposing and converting are all this one copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/distance_job.h"
#include "core/kernel.h"
#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;

struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  template <class T>
  static Matrix Of(T* values, int64_t row_stride) {
    return {reinterpret_cast<std::byte*>(values), kDTypeOf<T>, row_stride, 1};
  }

  template <class T>
  static Matrix Repeating(T* value) {
    return {reinterpret_cast<std::byte*>(value), kDTypeOf<T>, 0, 0};
  }

  // Gives one batch of an operand.
  static Matrix Of(const Pointers& pointers, const Pairs& pairs, const MatrixLayout& layout,
                   int64_t batch) {
    const Matrix first = {static_cast<std::byte*>(pointers[layout.operand]), pairs.dtype,
                          layout.row_stride, layout.column_stride};
    return first.Shifted(pairs.BatchOffset(layout, batch));
  }

  Matrix Shifted(int64_t elements) const {
    return {data + elements * SizeOf(dtype), dtype, row_stride, column_stride};
  }
  Matrix From(int64_t row, int64_t column = 0) const {
    return Shifted(row * row_stride + column * column_stride);
  }
  Matrix Transposed() const { return {data, dtype, column_stride, row_stride}; }

  // Whether its rows are plain arrays of T.
  template <class T>
  bool Holds() const {
    return dtype == kDTypeOf<T> && column_stride == 1;
  }
  template <class T>
  T* As() const {
    return reinterpret_cast<T*>(data);
  }

  template <class T>
  T At(int64_t row, int64_t column) const;

  bool operator==(const Matrix&) const = default;
};

// Gives one batch of an int64 operand.
inline int64_t* IntegersOf(const Pointers& pointers, const Pairs& pairs, const MatrixLayout& layout,
                           int64_t batch) {
  return static_cast<int64_t*>(pointers[layout.operand]) + pairs.BatchOffset(layout, batch);
}

// The matrices have one dtype, or else one is float32 and the other has 16 bits.
void CopyBlock(const Matrix& from, const Matrix& to, int64_t rows, int64_t columns);

// Whether two matrices of one dtype hold the same bits.
bool SameBlock(const Matrix& a, const Matrix& b, int64_t rows, int64_t columns);

// Asks for a block whose rows are too short for the hardware to foresee, if they are contiguous.
HWY_INLINE void PrefetchBlock(const Matrix& from, int64_t rows, int64_t columns) {
  const int64_t size = SizeOf(from.dtype);
  const std::byte* row = from.data;
  if (from.column_stride != 1) return;
  for (int64_t i = 0; i < rows; ++i, row += from.row_stride * size) {
    for (int64_t at = 0; at < columns * size; at += kCacheLine) __builtin_prefetch(row + at, 0, 2);
  }
}

template <class T>
struct Rows {
  const T* data;
  int64_t stride;

  const T* operator[](int64_t row) const { return data + row * stride; }
};

// Gives the block as arrays of T: in place if it is that already, and else copied to `scratch`.
template <class T>
Rows<T> Fetch(const Matrix& from, int64_t rows, int64_t columns, T* scratch, int64_t stride) {
  if (from.Holds<T>()) return {from.As<T>(), from.row_stride};
  CopyBlock(from, Matrix::Of(scratch, stride), rows, columns);
  return {scratch, stride};
}

template <class T>
const T* FetchRow(const Matrix& from, int64_t columns, T* scratch) {
  return Fetch(from, 1, columns, scratch, 0).data;
}

template <class T>
T Matrix::At(int64_t row, int64_t column) const {
  T scratch;
  if (dtype != kDTypeOf<T>) return *FetchRow(From(row, column), 1, &scratch);
  return As<T>()[row * row_stride + column * column_stride];
}

}  // namespace calipers::cpu::CALIPERS_ISA

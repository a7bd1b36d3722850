// Strided matrices of any arithmetic float, read and written as the type T that sums are kept in.
#pragma once

#include "core/distance_job.h"
#include "core/kernel.h"
#include "cuda/pack.cuh"
#include "math/convert.h"

namespace calipers::cuda {

template <class T>
inline constexpr DType kDTypeOf = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;

template <class T, class Element>
struct Elements {
  // This has as many elements as a pack of T.
  using StoredPack = Pack<math::StoredAs<Element>, kPackSize<T>>;

  __device__ static T Widen(math::StoredAs<Element> stored) { return math::Widen<Element>(stored); }
  __device__ static T Rounded(T value) { return Widen(math::Narrow<Element>(value)); }

  __device__ bool StartsPack(int64_t offset) const {
    return IsAligned(data + offset, sizeof(StoredPack));
  }
  __device__ StoredPack PackAt(int64_t offset) const { return StoredPack::At(data + offset); }

  __device__ T Load(int64_t offset) const { return Widen(data[offset]); }
  __device__ void Store(int64_t offset, T value) const {
    data[offset] = math::Narrow<Element>(value);
  }

  math::StoredAs<Element>* data;
};

template <class T>
struct Matrix {
  __device__ int64_t OffsetOf(int64_t row, int64_t column) const {
    return row * row_stride + column * column_stride;
  }

  __device__ Matrix Shifted(int64_t offset) const {
    const int64_t size = sizeof(T) == 8 || dtype == kDTypeOf<T> ? sizeof(T) : 2;
    return {static_cast<std::byte*>(data) + offset * size, dtype, row_stride, column_stride};
  }
  __device__ Matrix From(int64_t row, int64_t column = 0) const {
    return Shifted(OffsetOf(row, column));
  }

  __device__ Matrix Transposed() const { return {data, dtype, column_stride, row_stride}; }

  // Calls visit with the Elements of its dtype, which keeps that branch out of a loop.
  template <class Visitor>
  __device__ __forceinline__ auto Visit(const Visitor& visit) const {
    if constexpr (std::is_same_v<T, float>) {
      auto* const halves = static_cast<uint16_t*>(data);
      if (dtype == DType::kFloat16) return visit(Elements<T, math::Float16>{halves});
      if (dtype == DType::kBFloat16) return visit(Elements<T, math::BFloat16>{halves});
    }
    return visit(Elements<T, T>{static_cast<T*>(data)});
  }

  __device__ T Load(int64_t offset) const {
    return Visit([&](auto elements) { return elements.Load(offset); });
  }
  __device__ void Store(int64_t offset, T value) const {
    Visit([&](auto elements) { elements.Store(offset, value); });
  }
  __device__ T At(int64_t row, int64_t column) const { return Load(OffsetOf(row, column)); }

  void* data;
  DType dtype;
  int64_t row_stride, column_stride;
};

// A matrix for each batch of some Pairs.
template <class T>
struct Matrices {
  static Matrices Of(const Pointers& data, const Pairs& pairs, const MatrixLayout& layout) {
    return {data[layout.operand], pairs.dtype, layout};
  }

  Matrices From(int64_t row) const {
    return {data, dtype, layout, origin + row * layout.row_stride};
  }

  Matrices Transposed() const { return {data, dtype, layout.Transposed(), origin}; }

  __device__ Matrix<T> In(const Pairs& pairs, int64_t batch) const {
    const Matrix<T> first = {data, dtype, layout.row_stride, layout.column_stride};
    return first.Shifted(origin + pairs.BatchOffset(layout, batch));
  }

  void* data;
  DType dtype;
  MatrixLayout layout;
  int64_t origin = 0;
};

// A tensor of indices or of lengths.
struct Integers {
  static Integers Of(const Pointers& data, const MatrixLayout& layout) {
    return {static_cast<int64_t*>(data[layout.operand]), layout};
  }

  __device__ int64_t& At(const Pairs& pairs, int64_t batch, int64_t row, int64_t column) const {
    return data[pairs.BatchOffset(layout, batch) + row * layout.row_stride +
                column * layout.column_stride];
  }

  int64_t* data = nullptr;
  MatrixLayout layout;
};

// How many rows of each batch of a side count.
struct Lengths {
  Lengths(const Pointers& data, const Side& side, const std::optional<MatrixLayout>& layout)
      : given(layout ? Integers::Of(data, *layout) : Integers()), rows(side.rows) {}

  // A wrong length cannot be reported without a synchronisation, so it is clamped.
  __device__ int64_t Of(const Pairs& pairs, int64_t batch) const {
    if (given.data == nullptr) return rows;
    return math::Min(math::Max<int64_t>(given.At(pairs, batch, 0, 0), 0), rows);
  }

  Integers given;
  int64_t rows;
};

// Whether neighbouring threads should read along a matrix's rows, and not across them.
CALIPERS_INLINE bool RunsAlongRows(int64_t row_stride, int64_t column_stride) {
  return column_stride == 1 || row_stride != 1;
}

}  // namespace calipers::cuda

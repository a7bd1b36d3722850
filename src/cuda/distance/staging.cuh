// Brings rows of points into shared memory, converted and normalised if they must be.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/distance/point_sets.cuh"
#include "cuda/pack.cuh"

namespace calipers::cuda {

template <class T>
struct Panel {
  T* values;
  int stride;
  int width_bits;  // Rows are filled with zeros up to this power of two, at least a pack.
};

// The logarithm of a panel's width for rows of `depth` columns.
template <class T>
int WidthBitsFor(int64_t depth, int most) {
  return BitsFor(std::max<int64_t>(depth, kPackSize<T>), most);
}

// Rows past `rows` keep what they held. The copies land by the thread's next AwaitStaged.
template <int kThreads, class T>
__device__ __forceinline__ void Stage(const Points<T>& points, int rows, int columns,
                                      const Panel<T>& panel, UnitPart part = UnitPart::kRounded) {
  const Matrix<T>& from = points.values;
  // A thread keeps its columns, so its addresses advance by constants.
  const auto for_each_piece = [&]<int kSize>(Pack<T, kSize> zeros, const auto& copy) {
    const int bits = panel.width_bits - kSize / 2;  // Half of 1, 2 or 4 is its logarithm.
    const int column = (Thread() & ((1 << bits) - 1)) * kSize;
    const int step = kThreads >> bits;
    int row = Thread() >> bits;
    T* to = panel.values + row * panel.stride + column;
    int64_t offset = from.OffsetOf(row, column);
#pragma unroll 1
    for (; row < rows; row += step, to += step * panel.stride, offset += step * from.row_stride) {
      if (column < columns) {
        copy(row, column, offset, to);
      } else {
        Pack<T, kSize>::At(to) = zeros;
      }
    }
  };
  const auto copy_async = [&](auto zeros) {
    for_each_piece(zeros, [&](int /*row*/, int /*column*/, int64_t offset, T* to) {
      __pipeline_memcpy_async(to, static_cast<const T*>(from.data) + offset, sizeof zeros);
    });
  };

  if (from.dtype != kDTypeOf<T> || points.units != nullptr) {
    from.Visit([&](auto elements) {
      for_each_piece(Pack<T>{}, [&](int row, int column, int64_t offset, T* to) {
        const int count = columns - column;
        Pack<T> pack = {};
#pragma unroll
        for (int v = 0; v < kPackSize<T>; ++v) {
          if (v < count) pack[v] = elements.Load(offset + v * from.column_stride);
        }
#pragma unroll
        for (int v = 0; v < kPackSize<T>; ++v) {
          if (v < count) pack[v] = points.Compared(pack[v], row, part);
        }
        Pack<T>::At(to) = pack;
      });
    });
  } else if (from.column_stride == 1 && IsAligned(from.data, kAccessBytes) &&
             (from.row_stride | columns) % kPackSize<T> == 0) {
    copy_async(Pack<T>{});
  } else {
    copy_async(Pack<T, 1>{});
  }
}

// A barrier must follow, before other threads' copies are read.
__device__ __forceinline__ void AwaitStaged() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

}  // namespace calipers::cuda

// Brings rows of points into shared memory, as the metric's steps take them.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/pack.cuh"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

template <class T>
struct Panel {
  T* values;
  int stride;
  int depth_bits;  // Rows are filled with zeros up to this power of two, which is at least a pack.
};

// Gives the logarithm of a panel's depth, for rows of `depth` columns.
template <class T>
int DepthBitsFor(int64_t depth, int most) {
  return BitsFor(std::max<int64_t>(depth, kPackSize<T>), most);
}

// Rows past `rows` keep what they held. The copies land by the thread's next AwaitStaged.
template <int kThreads, class T>
__device__ __forceinline__ void Stage(const Points<T>& points, int rows, int depth,
                                      const Panel<T>& panel) {
  const Matrix<T>& from = points.stored;
  // A thread keeps its columns, so its addresses advance by constants.
  const auto for_each_pack = [&]<int kSize>(Pack<T, kSize> zeros, const auto& copy) {
    const int bits = panel.depth_bits - kSize / 2;  // Half of 1, 2 or 4 is its logarithm.
    const int column = (Thread() & ((1 << bits) - 1)) * kSize;
    const int step = kThreads >> bits;
    int row = Thread() >> bits;
    T* to = panel.values + row * panel.stride + column;
    int64_t offset = from.OffsetOf(row, column);
#pragma unroll 1
    for (; row < rows; row += step, to += step * panel.stride, offset += step * from.row_stride) {
      if (column < depth) {
        copy(row, column, offset, to);
      } else {
        Pack<T, kSize>::At(to) = zeros;
      }
    }
  };
  const auto copy_async = [&](auto zeros) {
    for_each_pack(zeros, [&](int /*row*/, int /*column*/, int64_t offset, T* to) {
      __pipeline_memcpy_async(to, static_cast<const T*>(from.data) + offset, sizeof zeros);
    });
  };

  if (!points.AreStoredPacked()) {
    from.Visit([&](auto elements) {
      const bool in_packs = from.column_stride == 1 && elements.StartsPack(0) &&
                            (from.row_stride | depth) % kPackSize<T> == 0;
      for_each_pack(Pack<T>{}, [&](int row, int column, int64_t offset, T* to) {
        const int count = depth - column;
        Pack<T> pack = {};
        if (in_packs) {
          const auto stored = elements.PackAt(offset);
#pragma unroll
          for (int v = 0; v < kPackSize<T>; ++v) pack[v] = elements.Widen(stored[v]);
        } else {
#pragma unroll
          for (int v = 0; v < kPackSize<T>; ++v) {
            if (v < count) pack[v] = elements.Load(offset + v * from.column_stride);
          }
        }
#pragma unroll
        for (int v = 0; v < kPackSize<T>; ++v) {
          if (v < count) pack[v] = points.Packed(pack[v], row);
        }
        Pack<T>::At(to) = pack;
      });
    });
  } else if (from.column_stride == 1 && IsAligned(from.data, kAccessBytes) &&
             (from.row_stride | depth) % kPackSize<T> == 0) {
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

// Neighbouring elements that move in one instruction.
#pragma once

#include "cuda/lanes.cuh"
#include "cuda/tuning.h"

namespace calipers::cuda {

template <class T>
inline constexpr int kPackSize = kAccessBytes / sizeof(T);

template <class T, int kSize = kPackSize<T>>
struct alignas(kSize * sizeof(T)) Pack {
  __device__ static const Pack& At(const T* first) { return *reinterpret_cast<const Pack*>(first); }
  __device__ static Pack& At(T* first) { return *reinterpret_cast<Pack*>(first); }

  __device__ T operator[](int i) const { return values[i]; }
  __device__ T& operator[](int i) { return values[i]; }

  T values[kSize];
};

CALIPERS_INLINE bool IsAligned(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

}  // namespace calipers::cuda

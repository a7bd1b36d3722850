// Neighbouring threads that share one task.
#pragma once

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "cuda/lanes.cuh"

namespace calipers::cuda {

inline constexpr int kWarpBits = 5;
inline constexpr int kWarpSize = 1 << kWarpBits;
inline constexpr unsigned kWholeWarp = ~0U;

__device__ __forceinline__ int Thread() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int Threads() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int Lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ __forceinline__ int Warp() { return static_cast<int>(threadIdx.x / kWarpSize); }

// Gives the logarithm of the least power of two that reaches `count` or `most`.
constexpr int BitsFor(int64_t count, int most) {
  return std::bit_width(static_cast<unsigned>(std::clamp<int64_t>(count, 1, most) - 1));
}

// Gives how many of `count` things fit in a group of `size`.
__device__ __forceinline__ int UpTo(int size, int64_t count) {
  return static_cast<int>(math::Min<int64_t>(size, count));
}

// A team has 2^bits threads. They are some lanes of one warp, or else the whole block.
struct Team {
  int bits = 0;
  uint64_t* scratch = nullptr;  // A whole block needs a word of shared memory for each warp.

  __device__ int size() const { return 1 << bits; }
  __device__ int member() const { return Thread() & (size() - 1); }

  // Gives the team's place among the teams of a grid whose blocks have `threads`.
  __device__ int64_t Number(int64_t block, int threads) const {
    return (block * threads + Thread()) >> bits;
  }

  // All members get the same bits, if `combine` is commutative.
  template <class V, class Combine>
  __device__ V Reduce(V value, const Combine& combine) const {
    const int lanes = math::Min(size(), kWarpSize);
    const unsigned mask = kWholeWarp >> (kWarpSize - lanes) << (Lane() & -lanes);
#pragma unroll 1
    for (int step = 1; step < lanes; step *= 2) {
      value = combine(value, __shfl_xor_sync(mask, value, step));
    }
    if (size() <= kWarpSize) return value;
    __syncthreads();
    if (Lane() == 0) scratch[Warp()] = math::Bitwise(value);
    __syncthreads();
    value = math::FromBitwise<V>(scratch[0]);
#pragma unroll 1
    for (int warp = 1; warp < size() / kWarpSize; ++warp) {
      value = combine(value, math::FromBitwise<V>(scratch[warp]));
    }
    return value;
  }

  template <class V>
  __device__ V Sum(V value) const {
    return Reduce(value, [](V a, V b) { return a + b; });
  }
  template <class V>
  __device__ V Least(V value) const {
    return Reduce(value, [](V a, V b) { return math::Min(a, b); });
  }
};

__device__ __forceinline__ Team WholeWarp() { return {kWarpBits}; }

}  // namespace calipers::cuda

// The part of CUDA that Calipers uses, on the host and for tests only. Blocks run in turn, and a
// block's threads are fibres that meet at barriers and shuffles. Device memory is the heap.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#include "block.h"

// NOLINTBEGIN(bugprone-reserved-identifier,performance-enum-size): these names are CUDA's.

#define __host__
#define __device__
#define __global__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline

// ---- Device code ----

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  explicit dim3(unsigned size = 1) : x(size) {}
  unsigned x;
};

#define threadIdx (::calipers::shim::thread_index)
#define blockIdx (::calipers::shim::block_index)
inline const calipers::shim::Index& blockDim = calipers::shim::block_size;

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline int __popcll(uint64_t bits) { return std::popcount(bits); }
inline int __ffsll(uint64_t bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, int shift) {
  return static_cast<unsigned>((uint64_t{high} << 32 | low) << shift >> 32);
}

// A fibre is never interrupted.
inline unsigned atomicAdd(unsigned* total, unsigned value) {
  return std::exchange(*total, *total + value);
}

inline int __syncthreads_or(int vote) { return calipers::shim::MeetBlock(vote != 0); }
inline void __syncthreads() { __syncthreads_or(0); }

inline unsigned __reduce_or_sync(unsigned mask, unsigned bits) {
  return static_cast<unsigned>(calipers::shim::MeetLanes(mask, bits, calipers::shim::kUnion));
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return __reduce_or_sync(mask, vote != 0 ? 1U << threadIdx.x % 32 : 0);
}
inline void __syncwarp(unsigned mask = ~0U) { __reduce_or_sync(mask, 0); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = calipers::shim::MeetLanes(mask, bits, source);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ flipped);
}

// ---- Host code ----

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorInvalidDevice,
  cudaErrorWrongStream
};
enum cudaMemcpyKind { cudaMemcpyDefault, cudaMemcpyDeviceToDevice };
enum cudaGetDriverEntryPointFlags { cudaEnableDefault };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal };

using cudaStream_t = struct CUstream_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = cudaGraph_t;

struct cudaLaunchConfig_t {
  dim3 gridDim{0}, blockDim{0};
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

#pragma GCC visibility push(default)

const char* cudaGetErrorString(cudaError_t error);

// There are two devices.
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
// The driver has only the functions of cudaTypedefs.h.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             cudaGetDriverEntryPointFlags flags);

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemset(void* memory, int value, size_t bytes);

cudaError_t cudaStreamCreate(cudaStream_t* stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);

// During a capture, allocating, copying, synchronising and launching on another stream all fail.
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);

#pragma GCC visibility pop

namespace calipers::shim {

// Does some work now, or records it if the stream is being captured.
cudaError_t Enqueue(cudaStream_t stream, const std::function<void()>& work);

cudaError_t AllowSharedMemory(const void* kernel, int bytes);
cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& thread);

}  // namespace calipers::shim

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute /*attribute*/, int bytes) {
  return calipers::shim::AllowSharedMemory(reinterpret_cast<const void*>(kernel), bytes);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  return calipers::shim::Launch(*config, reinterpret_cast<const void*>(kernel),
                                [kernel, arguments...] { kernel(arguments...); });
}

// NOLINTEND(bugprone-reserved-identifier,performance-enum-size)

#include "cuda_runtime.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/tuning.h"
#include "cudaTypedefs.h"

struct CUstream_st {
  int device;
};

struct CUctx_st {
  int device;
};

struct CUgraph_st {
  std::vector<std::function<void()>> launches;
};

namespace {

constexpr int kDevices = 2;
constexpr size_t kAllocationAlignment = 256;
constexpr size_t kDefaultSharedBytes = 48 << 10;

std::mutex mutex;
std::map<std::pair<int, const void*>, size_t> allowed_shared_bytes;  // By device and kernel.
CUctx_st contexts[kDevices] = {{0}, {1}};
thread_local CUcontext context = nullptr;
thread_local cudaStream_t capturing = nullptr;
thread_local cudaGraph_t captured = nullptr;

int CurrentDevice() { return context ? context->device : 0; }

int GetContext(CUcontext* current) {
  *current = context;
  return 0;
}

int SetContext(CUcontext current) {
  context = current;
  return 0;
}

template <class Action>
cudaError_t UnlessCapturing(const Action& action) {
  if (capturing != nullptr) return cudaErrorWrongStream;
  action();
  return cudaSuccess;
}

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  constexpr const char* kMessages[] = {"no error", "invalid argument", "invalid device ordinal",
                                       "not permitted on this stream"};
  return kMessages[error];
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = CurrentDevice();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return cudaErrorInvalidDevice;
  context = &contexts[device];
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/,
                                             cudaGetDriverEntryPointFlags /*flags*/) {
  *function = name == std::string_view("cuCtxGetCurrent") ? reinterpret_cast<void*>(GetContext)
                                                          : reinterpret_cast<void*>(SetContext);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return UnlessCapturing(
      [&] { *memory = operator new(bytes, std::align_val_t{kAllocationAlignment}); });
}

cudaError_t cudaFree(void* memory) {
  return UnlessCapturing([&] { operator delete(memory, std::align_val_t{kAllocationAlignment}); });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/) {
  return UnlessCapturing([&] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return calipers::shim::Enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemset(void* memory, int value, size_t bytes) {
  return UnlessCapturing([&] { std::memset(memory, value, bytes); });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return UnlessCapturing([&] { *stream = new CUstream_st{CurrentDevice()}; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return UnlessCapturing([&] { delete stream; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  return UnlessCapturing([] {});
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return UnlessCapturing([&] {
    capturing = stream;
    captured = new CUgraph_st;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (std::exchange(capturing, nullptr) != stream) return cudaErrorWrongStream;
  *graph = captured;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph) {
  return UnlessCapturing([&] { *executable = new CUgraph_st(*graph); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  return UnlessCapturing([&] {
    for (const auto& launch : executable->launches) launch();
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return UnlessCapturing([&] { delete graph; });
}

namespace calipers::shim {

cudaError_t Enqueue(cudaStream_t stream, const std::function<void()>& work) {
  if (stream != nullptr && stream->device != CurrentDevice()) return cudaErrorWrongStream;
  if (capturing == nullptr || capturing != stream) return UnlessCapturing(work);
  captured->launches.push_back(work);
  return cudaSuccess;
}

cudaError_t AllowSharedMemory(const void* kernel, int bytes) {
  if (std::cmp_greater(bytes, kMostSharedBytes)) return cudaErrorInvalidValue;
  const std::lock_guard lock(mutex);
  allowed_shared_bytes[{CurrentDevice(), kernel}] = bytes;
  return cudaSuccess;
}

cudaError_t Launch(const cudaLaunchConfig_t& config, const void* kernel,
                   const std::function<void()>& thread) {
  const unsigned blocks = config.gridDim.x;
  const auto threads = static_cast<int>(config.blockDim.x);
  const size_t bytes = config.dynamicSmemBytes;
  {
    const std::lock_guard lock(mutex);
    if (blocks == 0 || blocks > cuda::kMostBlocksPerGrid || threads == 0 ||
        threads > kMostThreads ||
        bytes > std::max(allowed_shared_bytes[{CurrentDevice(), kernel}], kDefaultSharedBytes)) {
      return cudaErrorInvalidValue;
    }
  }
  return Enqueue(config.stream, [=] {
    const std::lock_guard lock(mutex);
    for (unsigned block = 0; block < blocks; ++block) RunBlock(block, threads, bytes, thread);
  });
}

}  // namespace calipers::shim

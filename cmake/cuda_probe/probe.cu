// Asks of a toolkit what the kernels do: its host compiler, C++20, CUB and the runtime.

#include <bit>
#include <cmath>
#include <cub/version.cuh>

#if !defined(__clang__) && __GNUC__ < 13
#error "nvcc's host compiler is older than GCC 13. Name another in CUDAHOSTCXX."
#endif

__global__ void Root(float* value) { *value = std::sqrt(*value); }

int main() { Root<<<1, std::bit_ceil(CUB_MAJOR_VERSION + 0U)>>>(nullptr); }

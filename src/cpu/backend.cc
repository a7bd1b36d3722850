// The kernels of one instruction set.

#include "core/backend.h"

#include "cpu/operators.h"
#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

#if HWY_TARGET <= HWY_AVX3
constexpr const char* kName = "avx512";
#elif HWY_TARGET == HWY_AVX2
constexpr const char* kName = "avx2";
#elif HWY_TARGET & HWY_ALL_NEON
constexpr const char* kName = "neon";
#else
constexpr const char* kName = "baseline";
#endif

extern constexpr Backend kBackend = {
    .name = kName,
    .elementwise = elementwise::MakeKernel,
    .distance = MakeDistance,
    .distance_backward = MakeDistanceBackward,
    .tangent = MakeTangent,
    .neighbours = MakeNeighbours,
    .neighbours_backward = MakeNeighboursBackward,
    .radius = MakeRadius,
    .farthest_points = MakeFarthestPoints,
    .reduction = MakeReduction,
    .index = MakeIndex,
    .index_bytes = IndexBytes,
};

}  // namespace calipers::cpu::CALIPERS_ISA

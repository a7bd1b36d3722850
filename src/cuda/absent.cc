// Stands in for this folder in a build without CUDA.

#include "cuda/backend.h"

namespace calipers::cuda {

const Backend* BuiltBackend() { return nullptr; }

}  // namespace calipers::cuda

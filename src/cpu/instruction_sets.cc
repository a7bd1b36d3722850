#include "cpu/instruction_sets.h"

#include <atomic>

#include "core/error.h"

namespace calipers::cpu {

// backend.cc defines one for each add_instruction_set in CMakeLists.txt.
namespace baseline {
extern const Backend kBackend;
}
namespace avx2 {
extern const Backend kBackend;
}
namespace avx512 {
extern const Backend kBackend;
}

namespace {

std::atomic<const Backend*> chosen = nullptr;

}  // namespace

std::span<const Backend* const> SupportedBackends() {
  // These are the very levels that CMakeLists.txt compiles for, with every extension in them.
#ifdef CALIPERS_AVX512
  static constexpr std::array kAll = {&avx512::kBackend, &avx2::kBackend, &baseline::kBackend};
  if (__builtin_cpu_supports("x86-64-v4")) return kAll;
#endif
#ifdef CALIPERS_X86_DISPATCH
  static constexpr std::array kUpToAvx2 = {&avx2::kBackend, &baseline::kBackend};
  if (__builtin_cpu_supports("x86-64-v3")) return kUpToAvx2;
#endif
  static constexpr std::array kBaseline = {&baseline::kBackend};
  return kBaseline;
}

const Backend& ActiveBackend() {
  const Backend* backend = chosen;
  return backend ? *backend : *SupportedBackends().front();
}

void ActivateBackend(std::string_view name) {
  std::string names;
  for (const Backend* backend : SupportedBackends()) {
    if (name == backend->name) {
      chosen = backend;
      return;
    }
    names.append(names.empty() ? "" : ", ").append(backend->name);
  }
  Fail(Status::kUnsupported, "this machine runs ", names, ", but not '", name, "'");
}

}  // namespace calipers::cpu

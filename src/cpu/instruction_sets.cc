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
#ifdef CALIPERS_X86_DISPATCH
  static constexpr std::array kAll = {&avx512::kBackend, &avx2::kBackend, &baseline::kBackend};
  // These are the very levels that CMakeLists.txt compiles for, with every extension in them.
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3");
  const bool has_avx512 = __builtin_cpu_supports("x86-64-v4");
  return std::span(kAll).last(!has_avx2 ? 1 : !has_avx512 ? 2 : 3);
#else
  static constexpr std::array kAll = {&baseline::kBackend};
  return kAll;
#endif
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

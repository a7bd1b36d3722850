#include "plugin.h"

#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <cstdio>
#include <map>
#include <sstream>

#include "call.h"

namespace calipers::adapter {
namespace {

template <class T>
std::map<std::string, T*>& Registry() {
  static std::map<std::string, T*> registry;
  return registry;
}

// Replacing a kernel is what we are here for, so PyTorch's warning about it is noise.
class IgnoreWarnings : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

[[gnu::cold]] void LogFallBack(const char* name, const char* reason, Inputs inputs) {
  std::ostringstream call;
  for (const Tensor* input : inputs) {
    call << ' ' << input->scalar_type();
    if (!input->is_nested()) call << input->sym_sizes();
    if (!input->is_cpu()) call << " on " << input->device();
  }
  std::fprintf(stderr, "calipers: %s%s -> PyTorch, %s\n", name, call.str().c_str(), reason);
}

void SwitchFeature(const std::string& name, bool on) { Registry<Feature>().at(name)->Switch(on); }

c10::Dict<std::string, std::vector<int64_t>> ReadCounters() {
  c10::Dict<std::string, std::vector<int64_t>> counts;
  for (const auto& [name, counter] : Registry<Counter>()) counts.insert(name, counter->Read());
  return counts;
}

}  // namespace

Counter::Counter(const char* name) : name_(name) { Registry<Counter>()[name] = this; }

void Counter::FellBack(const char* reason, Inputs inputs) {
  fell_back_.fetch_add(1, std::memory_order_relaxed);
  if (calipers_logging()) LogFallBack(name_, reason, inputs);
}

Feature::Feature(const char* name, void (*install)(torch::Library&)) : install_(install) {
  Registry<Feature>()[name] = this;
}

void Feature::Switch(bool on) {
  if (on) {
    std::call_once(installed_, [&] {
      IgnoreWarnings ignore;
      const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
      // Never destroyed, which would remove its kernels.
      static auto* const aten =
          new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
      install_(*aten);
    });
  }
  enabled_ = on;
}

bool IsReroutable(const Tensor& tensor) { return tensor.is_cpu() && SuitsOurOperators(tensor); }

bool SuitsOurOperators(const Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.dim() > CALIPERS_MAX_RANK) {
    return false;
  }
  using c10::impl::TorchDispatchModeKey;
  using c10::impl::TorchDispatchModeTLS;
  return !tensor.key_set().has(c10::DispatchKey::Python) ||
         TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FAKE) ||
         TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FUNCTIONAL);
}

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def("_switch", SwitchFeature);
  library.def("_counters", ReadCounters);
}

}  // namespace calipers::adapter

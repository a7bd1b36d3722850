#include "plugin.h"

#include <cstdio>
#include <map>
#include <sstream>

#include "call.h"

namespace calipers::adapter {
namespace {

std::map<std::string, Counter*>& Counters() {
  static std::map<std::string, Counter*> counters;
  return counters;
}

[[gnu::cold]] void LogFallBack(const char* name, const char* reason, Inputs inputs) {
  std::ostringstream call;
  for (const Tensor* input : inputs) {
    call << ' ' << input->scalar_type();
    if (!input->is_nested()) call << input->sym_sizes();
    if (!input->is_cpu()) call << " on " << input->device();
  }
  std::fprintf(stderr, "calipers: %s%s -> PyTorch, %s\n", name, call.str().c_str(), reason);
}

c10::Dict<std::string, std::vector<int64_t>> ReadCounters() {
  c10::Dict<std::string, std::vector<int64_t>> counts;
  for (const auto& [name, counter] : Counters()) counts.insert(name, counter->Read());
  return counts;
}

}  // namespace

Counter::Counter(const char* name) : name_(name) { Counters()[name] = this; }

void Counter::FellBack(const char* reason, Inputs inputs) {
  fell_back_.fetch_add(1, std::memory_order_relaxed);
  if (calipers_logging()) LogFallBack(name_, reason, inputs);
}

TORCH_LIBRARY_FRAGMENT(calipers, library) { library.def("_counters", ReadCounters); }

}  // namespace calipers::adapter

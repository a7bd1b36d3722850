#include "feature.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>
#include <map>
#include <typeinfo>

namespace calipers::adapter {
namespace {

using torch::autograd::Node;
using FeatureNames = std::vector<std::string>;

std::map<std::string, Feature*>& Features() {
  static std::map<std::string, Feature*> features;
  return features;
}

std::atomic<FeatureSet> switched_on = 0;

// Replacing a kernel is what we are here for, so PyTorch's warning about it is noise.
class IgnoreWarnings : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// A pin sets the features of one thread while one node runs in one backward pass, or while none
// does. So it does not reach into a backward pass that is started beneath it.
using PinScope = std::pair<int, const Node*>;
thread_local std::map<PinScope, FeatureSet> pins;

PinScope ScopeOf(const Node* running) {
  return {torch::autograd::get_current_graph_task_id(), running};
}

// A reentrant checkpoint is an autograd.Function, whether it is PyTorch's or another library's.
// PyTorch does not export the class of its node, so that is known by name.
bool IsPythonFunction(const Node& node) {
  return std::string_view(typeid(node).name()).ends_with("6PyNodeE");
}

// Empty outside a recomputation.
std::optional<FeatureSet> RecomputationFeatures() {
  const auto running = torch::autograd::get_current_node();
  if (!pins.empty()) {
    if (const auto pin = pins.find(ScopeOf(running.get())); pin != pins.end()) return pin->second;
  }
  if (!running || !IsPythonFunction(*running)) return std::nullopt;
  return FeaturesAfterNode(running->thread_id(), running->sequence_nr()).value_or(switched_on);
}

FeatureNames NamesOf(FeatureSet features) {
  FeatureNames names;
  for (const auto& [name, feature] : Features()) {
    if ((features & feature->bit()) != 0) names.push_back(name);
  }
  return names;
}

// Sets or removes the pin of the running node, and returns the one that it had.
std::optional<FeatureNames> Pin(const std::optional<FeatureNames>& names) {
  FeaturesInForce();  // The nodes made so far keep the features that end here.
  const PinScope scope = ScopeOf(torch::autograd::get_current_node().get());
  const auto earlier = pins.extract(scope);
  if (names) {
    FeatureSet& features = pins[scope];
    for (const std::string& name : *names) features |= Features().at(name)->bit();
  }
  return earlier ? std::optional(NamesOf(earlier.mapped())) : std::nullopt;
}

}  // namespace

FeatureSet FeaturesInForce() {
  const FeatureSet features = RecomputationFeatures().value_or(switched_on);
  NoteFeatures(features);
  return features;
}

Feature::Feature(const std::string& name, Installer install)
    : bit_(FeatureSet{1} << Features().size()), install_(install) {
  Features()[name] = this;
}

void Feature::Switch(bool on) {
  FeaturesInForce();  // The nodes made so far keep the features that end here.
  if (!on) {
    switched_on &= ~bit_;
    return;
  }
  std::call_once(installed_, [&] {
    IgnoreWarnings ignore;
    const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
    // Never destroyed, which would remove its kernels.
    static auto* const aten =
        new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
    install_(*aten);
  });
  switched_on |= bit_;
}

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def("_switch", [](const std::string& name, bool on) { Features().at(name)->Switch(on); });
  library.def("_in_force", [] { return NamesOf(FeaturesInForce()); });
  library.def("_is_recomputing", [] { return RecomputationFeatures().has_value(); });
  library.def("_pin", Pin);
}

}  // namespace calipers::adapter

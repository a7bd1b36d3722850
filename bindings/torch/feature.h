// The plug-in's switches.
//
// Replacements are registered when their feature is first enabled, and stay: removing one while
// another thread runs it is unsafe. Disabled, they call the stock kernel. They hold no state, not
// even a function pointer (hence TORCH_FN): PyTorch reads a kernel's code and state without a lock,
// so a call during registration can get our code with stock's state.
#pragma once

#include <torch/library.h>

#include <mutex>

#include "feature_history.h"

namespace calipers::adapter {

// The features that a call on this thread gets now. They are those that are switched on, except in
// a recomputation, which gets those of its forward pass.
FeatureSet FeaturesInForce();

// Registers a feature's kernels with the library for namespace aten.
using Installer = void (*)(torch::Library& aten);

// One operator on one device.
class Feature {
 public:
  Feature(const std::string& name, Installer install);

  FeatureSet bit() const { return bit_; }
  bool enabled() const { return (FeaturesInForce() & bit_) != 0; }
  void Switch(bool on);

 private:
  FeatureSet bit_;
  Installer install_;
  std::once_flag installed_;
};

// One name that calipers.enable() takes. Define it at namespace scope.
class Reroutable {
 public:
  Reroutable(const std::string& name, Installer on_cpu, Installer on_cuda)
      : on_cpu_(name + ":cpu", on_cpu), on_cuda_(name + ":cuda", on_cuda) {}

  bool enabled(bool on_cuda) const { return (on_cuda ? on_cuda_ : on_cpu_).enabled(); }

 private:
  Feature on_cpu_, on_cuda_;
};

}  // namespace calipers::adapter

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

// One name that calipers.enable() takes. Define it at namespace scope.
class Feature {
 public:
  // `install` registers the feature's kernels with the library for namespace aten.
  Feature(const char* name, void (*install)(torch::Library& aten));

  FeatureSet bit() const { return bit_; }
  bool enabled() const { return (FeaturesInForce() & bit_) != 0; }
  void Switch(bool on);

 private:
  FeatureSet bit_;
  void (*install_)(torch::Library&);
  std::once_flag installed_;
};

}  // namespace calipers::adapter

// What an override needs: its switch, its counter, and the stock kernel that it replaces.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <atomic>

#include "calipers/calipers.h"
#include "feature.h"
#include "layout.h"
#include "tensor_kinds.h"

namespace calipers::adapter {

// One row of calipers.stats(). Define it at namespace scope.
class Counter {
 public:
  explicit Counter(const char* name);

  void Served() { served_.fetch_add(1, std::memory_order_relaxed); }

  // Returns `servable`. If it is false, counts a call that goes to stock, and logs the reason.
  template <class... Tensors>
  bool Admit(bool servable, const char* otherwise, const Tensors&... inputs) {
    if (!servable) FellBack(otherwise, {&inputs...});
    return servable;
  }

  // The same for the library's own verdict.
  template <class... Tensors>
  bool AdmitPlanned(calipers_status status, const Tensors&... inputs) {
    return status == CALIPERS_OK || Admit(false, calipers_last_error(), inputs...);
  }

  std::vector<int64_t> Read() const { return {served_, fell_back_}; }

 private:
  void FellBack(const char* reason, Inputs inputs);

  const char* name_;
  std::atomic<int64_t> served_ = 0;
  std::atomic<int64_t> fell_back_ = 0;
};

// The kernel that an operator has for a key when this is made, so make it before replacing that.
class StockKernel {
 public:
  StockKernel(const char* name, const char* overload, c10::DispatchKey key)
      : operator_(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload)),
        kernel_(operator_.getComputedKernelForDispatchKey(key)) {}

  template <class... Arguments>
  at::Tensor operator()(c10::DispatchKeySet keys, const Arguments&... arguments) const {
    torch::jit::Stack stack;
    stack.reserve(sizeof...(arguments));
    (stack.emplace_back(arguments), ...);
    kernel_.callBoxed(operator_, keys, &stack);
    return std::move(stack.front()).toTensor();
  }

 private:
  c10::OperatorHandle operator_;
  c10::SafeKernelFunction kernel_;
};

// `Op` is a struct of at::_ops.
template <class Op, c10::DispatchKey kKey>
const StockKernel& StockKernelOf() {
  static const StockKernel kernel(Op::name, Op::overload_name, kKey);
  return kernel;
}

constexpr c10::DispatchKey AutogradKeyOf(c10::DispatchKey device) {
  return device == c10::DispatchKey::CPU ? c10::DispatchKey::AutogradCPU
                                         : c10::DispatchKey::AutogradCUDA;
}

// An operator's kernel for the key CPU or CUDA. On the CPU stock's is called directly, which is
// faster. The adapter does not link PyTorch's CUDA library, so there it comes from the dispatcher.
template <c10::DispatchKey kDevice, class Op, Op::schema* kStockOnCpu>
struct DeviceKernel {
  template <class... Arguments>
  static decltype(auto) Stock(Arguments&&... arguments) {
    if constexpr (kDevice == c10::DispatchKey::CPU) {
      return kStockOnCpu(arguments...);
    } else {
      return StockKernelOf<Op, kDevice>()(c10::DispatchKeySet(kDevice), arguments...);
    }
  }

  template <class Function>
  static void Replace(torch::Library& aten, Function function) {
    if constexpr (kDevice != c10::DispatchKey::CPU) StockKernelOf<Op, kDevice>();
    const std::string overload = Op::overload_name;
    aten.impl((Op::name + (overload.empty() ? "" : "." + overload)).c_str(), kDevice, function);
  }
};

}  // namespace calipers::adapter

#include "autograd.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace calipers::adapter {
namespace {

using torch::autograd::Node;

bool AnyDefined(const Tensors& tensors) {
  return std::ranges::any_of(tensors, &at::Tensor::defined);
}

bool IsDifferentiable(const at::Tensor& tensor) {
  return tensor.defined() && torch::autograd::isDifferentiableType(tensor.scalar_type());
}

class RuleNode final : public Node {
 public:
  explicit RuleNode(const Derivatives& derivatives)
      : name_(derivatives.name), backward_(derivatives.backward) {}

  void Save(const Tensors& tensors, bool are_outputs) {
    for (const at::Tensor& tensor : tensors) {
      saved_.emplace_back(tensor, are_outputs && IsDifferentiable(tensor));
    }
  }

  std::string name() const override { return name_; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (auto& variable : saved_) variable.reset_data();
  }

 private:
  Tensors apply(Tensors&& grads) override {
    const std::lock_guard lock(mutex_);
    std::vector<bool> wanted(num_outputs());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = task_should_compute_output(i);
    if (!AnyDefined(grads) || std::ranges::count(wanted, true) == 0) return Tensors(wanted.size());
    Tensors saved;
    for (const auto& variable : saved_) saved.push_back(variable.unpack(getptr()));
    return backward_(saved, grads, wanted);
  }

  const char* name_;
  decltype(Derivatives::backward) backward_;
  std::vector<torch::autograd::SavedVariable> saved_;
};

// Older releases hold nodes by shared_ptr, newer ones by intrusive_ptr.
using NodeHolder = decltype(torch::autograd::Edge::function);

template <class Holder = NodeHolder, class Rule = RuleNode>
Holder MakeNode(const Derivatives& derivatives) {
  if constexpr (std::is_same_v<Holder, std::shared_ptr<Node>>) {
    return std::make_shared<Rule>(derivatives);
  } else {
    return c10::make_intrusive<Rule>(derivatives);
  }
}

void RecordTangents(const Tensors& inputs, const Tensors& outputs, const Derivatives& derivatives) {
  Tensors tangents;
  for (const at::Tensor& input : inputs) {
    tangents.push_back(input.defined() ? input._fw_grad(0) : input);
  }
  if (!AnyDefined(tangents)) return;
  Tensors saved;
  if (derivatives.saves_inputs) {
    for (const at::Tensor& input : inputs) {
      saved.push_back(input.defined() ? input._fw_primal(0) : input);
    }
  }
  if (derivatives.saves_outputs) saved.insert(saved.end(), outputs.begin(), outputs.end());
  const Tensors results = derivatives.forward(saved, tangents);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (IsDifferentiable(outputs[i]) && results[i].defined()) {
      outputs[i]._set_fw_grad(results[i], 0, false);
    }
  }
}

}  // namespace

void Record(const Tensors& inputs, const Tensors& outputs, const Derivatives& derivatives) {
  NodeHolder holder;
  if (torch::autograd::compute_requires_grad(inputs)) {
    holder = MakeNode(derivatives);
    holder->set_next_edges(torch::autograd::collect_next_edges(inputs));
    if (derivatives.saves_inputs) static_cast<RuleNode&>(*holder).Save(inputs, false);
    for (const at::Tensor& output : outputs) {
      torch::autograd::set_history(IsDifferentiable(output) ? output : at::Tensor(), holder);
    }
  }
  RecordTangents(inputs, outputs, derivatives);
  // Last, so that saved outputs carry their tangents.
  if (holder && derivatives.saves_outputs) static_cast<RuleNode&>(*holder).Save(outputs, true);
}

}  // namespace calipers::adapter

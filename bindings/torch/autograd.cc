#include "autograd.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

namespace calipers::adapter {
namespace {

namespace compiled = torch::dynamo::autograd;
using torch::autograd::Node;

bool AnyDefined(const Tensors& tensors) {
  return std::ranges::any_of(tensors, &at::Tensor::defined);
}

bool IsDifferentiable(const at::Tensor& tensor) {
  return tensor.defined() && torch::autograd::isDifferentiableType(tensor.scalar_type());
}

// A rule chooses its own dtypes. Autocast would also refuse to stack the float16 results of one of
// our operators, which is how torch.autograd.functional vectorises it.
template <class Rule, class... Arguments>
Tensors WithoutAutocast(const Rule& rule, const Arguments&... arguments) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  return rule(arguments...);
}

class RuleNode final : public Node {
 public:
  explicit RuleNode(const Derivatives& derivatives)
      : name_(derivatives.name), backward_(derivatives.backward), options_(derivatives.options) {}

  void SaveInputs(const Tensors& inputs) {
    for (const at::Tensor& input : inputs) saved_.emplace_back(input, false);
    saved_inputs_ = inputs.size();
  }

  void SaveOutputs(const Tensors& outputs) {
    for (const at::Tensor& output : outputs) saved_.emplace_back(output, IsDifferentiable(output));
  }

  std::string name() const override { return name_; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    for (auto& variable : saved_) variable.reset_data();
  }

  // Compiled autograd's cache key.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    key.collect(name());
    for (const double option : options_) key.collect(option);
    for (size_t i = 0; i < saved_.size(); ++i) key.collect(saved_[i], i >= saved_inputs_);
  }

  // Puts the rule into compiled autograd's graph, as a function of the saved tensors.
  Tensors apply_with_saved(const Tensors& grads, compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    compiled::PackedArgs packed;
    packed.pack(Unpack());
    const auto rule = [backward = backward_, wanted = WantedInputs()](
                          const Tensors& given, const std::vector<c10::IValue>& arguments) {
      if (IsIdle(given, wanted)) return Tensors(wanted.size());
      return backward(compiled::PackedArgs(arguments).unpack<Tensors>(), given, wanted);
    };
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), name_, rule, {compiled::IValuePacker<Tensors>::packed_type()},
        /*is_custom_function=*/true, /*is_traceable=*/true);
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    Tensors results = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads, packed.vec(),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    return results;
  }

 private:
  static bool IsIdle(const Tensors& grads, const Wanted& wanted) {
    return !AnyDefined(grads) || std::ranges::count(wanted, true) == 0;
  }

  Wanted WantedInputs() const {
    Wanted wanted(num_outputs());
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = task_should_compute_output(i);
    return wanted;
  }

  Tensors Unpack() {
    Tensors saved;
    for (const auto& variable : saved_) saved.push_back(variable.unpack(getptr()));
    return saved;
  }

  Tensors apply(Tensors&& grads) override {
    const std::lock_guard lock(mutex_);
    const Wanted wanted = WantedInputs();
    if (IsIdle(grads, wanted)) return Tensors(wanted.size());
    return WithoutAutocast(backward_, Unpack(), grads, wanted);
  }

  const char* name_;
  decltype(Derivatives::backward) backward_;
  decltype(Derivatives::options) options_;
  std::vector<torch::autograd::SavedVariable> saved_;
  size_t saved_inputs_ = 0;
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
  const Tensors results = WithoutAutocast(derivatives.forward, saved, tangents);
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
    if (derivatives.saves_inputs) static_cast<RuleNode&>(*holder).SaveInputs(inputs);
    for (const at::Tensor& output : outputs) {
      torch::autograd::set_history(IsDifferentiable(output) ? output : at::Tensor(), holder);
    }
  }
  RecordTangents(inputs, outputs, derivatives);
  // Last, so that saved outputs carry their tangents.
  if (holder && derivatives.saves_outputs) static_cast<RuleNode&>(*holder).SaveOutputs(outputs);
}

}  // namespace calipers::adapter

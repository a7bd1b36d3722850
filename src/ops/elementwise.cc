#include "ops/elementwise.h"

#include <cstring>

#include "core/error.h"
#include "ops/backends.h"

namespace calipers {
namespace {

const Tensor* InMemory(const Operand& operand) {
  return operand.by_value() ? nullptr : &operand.tensor;
}

void CopyValue(const Tensor& tensor, DType result, ElementwiseOperand& to) {
  Require(tensor.rank() == 0 && tensor.device == Device(), Status::kBadValue, tensor.name,
          " is passed by value, so it must be a CPU tensor of rank 0");
  Require(tensor.data != nullptr, Status::kNullPointer, "the data of ", tensor.name, " is null");
  if (IsInteger(result)) RequireInRange(tensor.data, tensor.dtype, result);
  to.place = ElementwiseOperand::kByValue;
  std::memcpy(to.value.data(), tensor.data, SizeOf(tensor.dtype));
}

}  // namespace

Plan PlanElementwise(const Context& context, Operation operation,
                     std::initializer_list<Operand> inputs, const Tensor& expected,
                     const Tensor& out) {
  RequireCastable(expected.dtype, out);
  RequireShape(out, expected.shape);
  const Operand* const input = inputs.begin();
  constexpr auto kAliasing = Plan::Aliasing::kOutputMayBeInput;
  Plan plan = inputs.size() == 1
                  ? Plan({InMemory(input[0])}, {&out}, kAliasing)
                  : Plan({InMemory(input[0]), InMemory(input[1])}, {&out}, kAliasing);
  if (out.empty()) return plan;

  ElementwiseJob job;
  job.operation = operation;
  job.result = expected.dtype;
  job.device = out.device;
  job.input_count = static_cast<int>(inputs.size());
  std::array<const Tensor*, 3> tensors;
  for (int i = 0; i <= job.input_count; ++i) {
    const bool is_input = i < job.input_count;
    tensors[i] = is_input ? &input[i].tensor : &out;
    job.operands[i].dtype = tensors[i]->dtype;
    job.operands[i].place = i;
    if (is_input && input[i].by_value()) CopyValue(*tensors[i], job.result, job.operands[i]);
  }
  ArrangeDimensions(tensors.data(), job);
  SetKernel(plan, out.device, &Backend::elementwise, context, job);
  return plan;
}

}  // namespace calipers

#include "core/plan.h"

#include "core/error.h"
#include "core/overlap.h"
#include "core/workspace.h"

namespace calipers {

Plan::Plan(Tensors inputs, Tensors outputs, Aliasing aliasing)
    : first_output_(inputs.size()), aliasing_(aliasing) {
  operands_.reserve(inputs.size() + outputs.size());
  const Tensor* first = nullptr;
  for (const Tensors& tensors : {inputs, outputs}) {
    for (const Tensor* tensor : tensors) {
      if (tensor == nullptr) {
        operands_.emplace_back();
        continue;
      }
      if (first == nullptr) first = tensor;
      Require(tensor->device == first->device, Status::kBadValue, first->name, " is on ",
              first->device, ", but ", tensor->name, " is on ", tensor->device);
      operands_.emplace_back(*tensor);
    }
  }
  CheckData(operands_);
}

int Plan::PlaceOf(const Tensor& tensor) const {
  const auto same = [&](const auto& operand) { return operand && operand->name == tensor.name; };
  return static_cast<int>(std::ranges::find_if(operands_, same) - operands_.begin());
}

void Plan::SetKernel(std::unique_ptr<Kernel> kernel) {
  kernel_ = std::move(kernel);
  const int64_t bytes = kernel_->WorkspaceSize();
  workspace_size_ = bytes == 0 ? 0 : bytes + kWorkspaceAlignment - 1;
}

void Plan::Bind(std::span<void* const> data) {
  Require(data.size() == operands_.size(), Status::kBadValue, "the plan has ", operands_.size(),
          " tensors, but got ", data.size(), " pointers");
  Operands bound = operands_;
  for (size_t i = 0; i < bound.size(); ++i) {
    if (bound[i]) bound[i]->data = data[i];
  }
  CheckData(bound);
  operands_ = std::move(bound);
}

void Plan::Run(void* workspace, size_t bytes, void* stream) const {
  Require(bytes >= workspace_size_, Status::kWorkspaceTooSmall, "the workspace has ", bytes,
          " bytes, but needs ", workspace_size_);
  Require(workspace != nullptr || workspace_size_ == 0, Status::kNullPointer, "workspace is null");
  if (!kernel_) return;
  Pointers data{};
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (operands_[i]) data[i] = operands_[i]->data;
  }
  void* const aligned = std::align(kWorkspaceAlignment, 0, workspace, bytes);
  kernel_->Run(data, static_cast<std::byte*>(aligned), stream);
}

void Plan::CheckData(const Operands& operands) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i] || operands[i]->empty()) continue;
    const Tensor& tensor = *operands[i];
    Require(tensor.data != nullptr, Status::kNullPointer, "the data of ", tensor.name, " is null");
    const int alignment = InfoOf(tensor.dtype).alignment;
    Require((reinterpret_cast<uintptr_t>(tensor.data) & (alignment - 1)) == 0, Status::kBadValue,
            "the data of ", tensor.name, " is not aligned to ", alignment, " bytes");
    if (i < first_output_) continue;
    Require(!OverlapsItself(tensor), Status::kOverlap, "the elements of ", tensor.name,
            " overlap: its shape is ", tensor.shape, " and its strides are ", tensor.strides);
    for (size_t j = 0; j < i; ++j) {
      if (!operands[j]) continue;
      const Tensor& other = *operands[j];
      if (aliasing_ == Aliasing::kOutputMayBeInput && SameElements(tensor, other)) continue;
      Require(!Overlap(tensor, other), Status::kOverlap, tensor.name, " overlaps ", other.name);
    }
  }
}

}  // namespace calipers

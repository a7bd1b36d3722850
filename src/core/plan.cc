#include "core/plan.h"

#include "core/error.h"
#include "core/monitor.h"
#include "core/overlap.h"
#include "core/workspace.h"

namespace calipers {

Plan::Slot::Slot(const Tensor* given) {
  if (given == nullptr) return;
  tensor.name = given->name;
  tensor.dtype = given->dtype;
  end = given->empty() ? 0 : SizeOf(given->dtype);
  for (int i = 0; i < given->rank(); ++i) {
    tensor.shape.Append(given->shape[i]);
    tensor.strides.Append(given->strides[i]);
    const int64_t reach = given->strides[i] * (given->shape[i] - 1) * SizeOf(given->dtype);
    (reach < 0 ? begin : end) += reach;
  }
}

Plan::Plan(Tensors inputs, Tensors outputs, Aliasing aliasing)
    : first_output_(inputs.size()), aliasing_(aliasing) {
  Require(inputs.size() + outputs.size() <= kMaxOperands, Status::kInternalError,
          "an operator may have only ", kMaxOperands, " tensors");
  operands_.reserve(inputs.size() + outputs.size());
  const Tensor* first = nullptr;
  for (const Tensors& tensors : {inputs, outputs}) {
    for (const Tensor* tensor : tensors) {
      operands_.emplace_back(tensor);
      if (tensor == nullptr) continue;
      if (first == nullptr) first = tensor;
      Require(tensor->device == first->device, Status::kBadValue, first->name, " is on ",
              first->device, ", but ", tensor->name, " is on ", tensor->device);
      data_[operands_.size() - 1] = tensor->data;
    }
  }
  for (const Tensor* tensor : outputs) {
    if (tensor == nullptr) continue;
    Require(!OverlapsItself(*tensor), Status::kOverlap, "the elements of ", tensor->name,
            " overlap: its shape is ", tensor->shape, " and its strides are ", tensor->strides);
  }
  CheckData(data_.data());
}

int Plan::PlaceOf(const Tensor& tensor) const {
  const auto same = [&](const Slot& operand) { return operand.tensor.name == tensor.name; };
  return static_cast<int>(std::ranges::find_if(operands_, same) - operands_.begin());
}

void Plan::AddKernel(const char* backend, std::unique_ptr<Kernel> kernel) {
  backend_ = backend;
  const auto bytes = static_cast<size_t>(kernel->WorkspaceSize());
  if (bytes > 0) {
    workspace_size_ = std::max<size_t>(workspace_size_, bytes + kWorkspaceAlignment - 1);
  }
  work_ += kernel->Work();
  kernels_.at(kernels_[0] ? 1 : 0) = std::move(kernel);
}

void Plan::Bind(std::span<void* const> data) {
  Require(data.size() == operands_.size(), Status::kBadValue, "the plan has ", operands_.size(),
          " tensors, but got ", data.size(), " pointers");
  CheckData(data.data());
  for (size_t i = 0; i < data.size(); ++i) {
    if (operands_[i].begin != operands_[i].end) data_[i] = data[i];
  }
}

void Plan::Run(const char* name, void* workspace, size_t bytes, void* stream, Tally* tally) const {
  Require(bytes >= workspace_size_, Status::kWorkspaceTooSmall, "the workspace has ", bytes,
          " bytes, but needs ", workspace_size_);
  Require(workspace != nullptr || workspace_size_ == 0, Status::kNullPointer, "workspace is null");
  if (!kernels_[0]) return;
  if (workspace_size_ > 0) CheckWorkspace(workspace);
  void* const aligned = std::align(kWorkspaceAlignment, 0, workspace, bytes);
  Monitor monitor(name, work_, tally);
  const Reporter reporter(monitor);
  for (const auto& kernel : kernels_) {
    if (kernel) kernel->Run(data_, static_cast<std::byte*>(aligned), stream);
  }
  monitor.Finish();
}

std::ostream& operator<<(std::ostream& stream, const Plan& plan) {
  for (const auto& [tensor, begin, end] : plan.operands_) {
    if (*tensor.name) stream << tensor.name << '=' << tensor.dtype << tensor.shape << ' ';
  }
  return stream << "-> " << plan.backend_;
}

void Plan::CheckWorkspace(const void* workspace) const {
  const auto bytes = static_cast<int64_t>(workspace_size_);
  for (size_t i = 0; i < operands_.size(); ++i) {
    const auto& [tensor, begin, end] = operands_[i];
    const auto apart = static_cast<int64_t>(reinterpret_cast<uintptr_t>(workspace) -
                                            reinterpret_cast<uintptr_t>(data_[i]));
    if (apart >= end || apart <= begin - bytes) continue;
    Require(!Overlap(tensor, Contiguous(Dims(&bytes, 1), DType::kUInt8, {}), apart),
            Status::kOverlap, "the workspace overlaps ", tensor.name);
  }
}

void Plan::CheckData(void* const* data) const {
  const auto address = [&](size_t i) { return reinterpret_cast<uintptr_t>(data[i]); };
  for (size_t i = 0; i < operands_.size(); ++i) {
    const auto& [tensor, begin, end] = operands_[i];
    if (begin == end) continue;
    Require(data[i] != nullptr, Status::kNullPointer, "the data of ", tensor.name, " is null");
    const int alignment = InfoOf(tensor.dtype).alignment;
    Require((address(i) & (alignment - 1)) == 0, Status::kBadValue, "the data of ", tensor.name,
            " is not aligned to ", alignment, " bytes");
    for (size_t j = 0; i >= first_output_ && j < i; ++j) {
      const Slot& other = operands_[j];
      const auto apart = static_cast<int64_t>(address(j) - address(i));
      if (other.begin == other.end || apart >= end - other.begin || apart <= begin - other.end) {
        continue;
      }
      const bool may_alias = aliasing_ == Aliasing::kOutputMayBeInput && apart == 0;
      if (may_alias && SameLayout(tensor, other.tensor)) continue;
      Require(!Overlap(tensor, other.tensor, apart), Status::kOverlap, tensor.name, " overlaps ",
              other.tensor.name);
    }
  }
}

}  // namespace calipers

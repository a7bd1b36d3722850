// A kernel together with the tensors that it runs on.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "core/kernel.h"
#include "core/tensor.h"
#include "core/way.h"

namespace calipers {

class Plan {
 public:
  // Null stands for an optional tensor that was left out.
  using Tensors = std::initializer_list<const Tensor*>;

  enum class Aliasing : uint8_t { kNone, kOutputMayBeInput };

  // Checks the tensors' devices, pointers and overlap. Without a kernel, running does nothing.
  Plan(Tensors inputs, Tensors outputs, Aliasing aliasing = Aliasing::kNone);

  // The place of one of the plan's tensors among the kernel's pointers.
  int PlaceOf(const Tensor& tensor) const;

  // Kernels run in the order that they were added, and share one workspace.
  void AddKernel(const char* backend, std::unique_ptr<Kernel> kernel);

  size_t WorkspaceSize() const { return workspace_size_; }
  void Bind(std::span<void* const> data);
  // `name` is for progress reports. If `tally` is not null, it gets the ways that the pairs took.
  void Run(const char* name, void* workspace, size_t bytes, void* stream,
           Tally* tally = nullptr) const;

  // Prints its tensors and back end.
  friend std::ostream& operator<<(std::ostream& stream, const Plan& plan);

 private:
  struct Slot {
    explicit Slot(const Tensor* given);

    Tensor tensor;  // Without its data, and without a name if it is left out.
    // Where its bytes begin and end, from its first element. Equal if it is left out or empty.
    int64_t begin = 0;
    int64_t end = 0;
  };

  void CheckData(void* const* data) const;
  void CheckWorkspace(const void* workspace) const;

  std::vector<Slot> operands_;
  Pointers data_{};
  size_t first_output_;
  Aliasing aliasing_;
  const char* backend_ = "nothing to do";
  std::array<std::unique_ptr<Kernel>, 2> kernels_;
  size_t workspace_size_ = 0;
  double work_ = 0;
};

}  // namespace calipers

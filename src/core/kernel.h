// What a back end makes of a checked job.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace calipers {

inline constexpr int kMaxOperands = 12;

// The data of an operator's tensors, in the order of its parameters.
using Pointers = std::array<void*, kMaxOperands>;

// Immutable, so that it can run many times and on many threads at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t WorkspaceSize() const = 0;

  // The work of the stages that a run is expected to go through, for its progress reports.
  virtual double Work() const { return 0; }

  // `workspace` is aligned to kWorkspaceAlignment, and the thread has a Reporter.
  virtual void Run(const Pointers& data, std::byte* workspace, void* stream) const = 0;
};

}  // namespace calipers

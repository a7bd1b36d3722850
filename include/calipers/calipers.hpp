// Header-only C++ over the C API: exceptions, and plans that own themselves.
#ifndef CALIPERS_CALIPERS_HPP_
#define CALIPERS_CALIPERS_HPP_

#include <cstddef>
#include <memory>
#include <stdexcept>

#include "calipers/calipers.h"

namespace calipers {
inline namespace api {

class Error : public std::runtime_error {
 public:
  Error(calipers_status status, const char* message)
      : std::runtime_error(message), status_(status) {}

  calipers_status status() const { return status_; }

 private:
  calipers_status status_;
};

inline void Check(calipers_status status) {
  if (status != CALIPERS_OK) throw Error(status, calipers_last_error());
}

class Plan {
 public:
  // Takes a calipers_plan_ function and all of its arguments but the last.
  template <class Planner, class... Arguments>
  explicit Plan(Planner planner, Arguments... arguments) {
    calipers_plan* plan = nullptr;
    Check(planner(arguments..., &plan));
    plan_.reset(plan);
  }

  size_t WorkspaceSize() const { return calipers_plan_workspace_size(plan_.get()); }

  void Run(void* workspace, size_t bytes, void* stream = nullptr) const {
    Check(calipers_run(plan_.get(), workspace, bytes, stream));
  }

  // Runs a CPU plan with a workspace from the heap.
  void Run() const {
    const size_t bytes = WorkspaceSize();
    const std::unique_ptr<std::byte[]> workspace(bytes == 0 ? nullptr : new std::byte[bytes]);
    Run(workspace.get(), bytes);
  }

 private:
  struct Destroy {
    void operator()(calipers_plan* plan) const { calipers_plan_destroy(plan); }
  };
  std::unique_ptr<calipers_plan, Destroy> plan_;
};

}  // namespace api
}  // namespace calipers

#endif  // CALIPERS_CALIPERS_HPP_

// The C boundary: checked arguments in, a status out, and no exception across.
#pragma once

#include <optional>

#include "calipers/calipers.h"
#include "core/context.h"
#include "core/error.h"
#include "core/metric.h"
#include "core/plan.h"

struct calipers_plan {
  const char* name;
  calipers::Plan plan;
};

namespace calipers::capi {

// Records the exception in flight as this thread's last error.
calipers_status RecordFailure(const char* name) noexcept;

template <class Body>
calipers_status Guard(const char* name, const Body& body) noexcept {
  try {
    body();
    return CALIPERS_OK;
  } catch (...) {
    return RecordFailure(name);
  }
}

template <class T>
T& Dereference(T* pointer, const char* name) {
  Require(pointer != nullptr, Status::kNullPointer, name, " is null");
  return *pointer;
}

// Stores what `make` returns in *plan, or null if it fails.
template <class Make>
calipers_status GuardPlan(const char* name, calipers_plan** plan, const Make& make) noexcept {
  return Guard(name, [&] {
    Dereference(plan, "plan") = nullptr;
    *plan = new calipers_plan{name, make()};  // NOLINT(bugprone-unhandled-exception-at-new)
  });
}

template <class Enum>
Enum ImportEnum(int value, int count, const char* name) {
  Require(value >= 0 && value < count, Status::kBadValue, "unknown ", name, ' ', value);
  return static_cast<Enum>(value);
}

inline Metric ImportMetric(const calipers_metric& metric) {
  return {ImportEnum<Formula>(metric.kind, kMetricKindCount, "metric"), metric.p};
}

Context Import(const calipers_context* context);
Tensor Import(const calipers_tensor* tensor, const char* name);
void Export(const Tensor& tensor, calipers_tensor* out);

// A tensor that the caller may leave out.
class OptionalTensor {
 public:
  OptionalTensor(const calipers_tensor* tensor, const char* name) {
    if (tensor != nullptr) tensor_ = Import(tensor, name);
  }

  const Tensor* get() const { return tensor_ ? &*tensor_ : nullptr; }

 private:
  std::optional<Tensor> tensor_;
};

}  // namespace calipers::capi

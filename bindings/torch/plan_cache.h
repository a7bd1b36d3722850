// Each thread's recent elementwise plans. On a few elements, checking and planning would take
// longer than stock's whole kernel; a call like an earlier one only binds its data.
#pragma once

#include <c10/util/FunctionRef.h>

#include "call.h"
#include "layout.h"
#include "plugin.h"

namespace calipers::adapter {

// The C API's views of one or two inputs.
struct InputViews {
  const calipers_tensor* first;
  const calipers_tensor* second;
};

// All that a plan depends on, besides the tensors and the library's settings.
struct PlanOptions {
  Counter& counter;  // Stands for the operator.
  int mode = 0;
  int dtype = 0;
  std::array<calipers_operand_kind, 2> kinds = {};
};

// Makes or resizes `out` if need be, and plans with the threads that its size allows.
using PlanMaker = c10::function_ref<calipers_status(InputViews, calipers_plan**)>;

// Fills `out`, which may be undefined. Returns the status of planning; a failed run throws.
calipers_status RunCached(const PlanOptions& options, Inputs inputs, Tensor& out, PlanMaker make);

}  // namespace calipers::adapter

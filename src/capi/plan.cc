// The C API's second phase.

#include "capi/log.h"
#include "capi/translate.h"

using calipers::capi::Dereference;
using calipers::capi::Guard;

size_t calipers_plan_workspace_size(const calipers_plan* plan) {
  return plan ? plan->plan.WorkspaceSize() : 0;
}

calipers_status calipers_run(const calipers_plan* plan, void* workspace, size_t bytes,
                             void* stream) {
  return Guard(plan ? plan->name : "run", [&] {
    const calipers_plan& given = Dereference(plan, "plan");
    if (calipers::capi::kLogging) return calipers::capi::RunAndLog(given, workspace, bytes, stream);
    given.plan.Run(given.name, workspace, bytes, stream);
  });
}

calipers_status calipers_plan_bind(calipers_plan* plan, void* const* data, size_t count) {
  return Guard(plan ? plan->name : "bind",
               [&] { Dereference(plan, "plan").plan.Bind({&Dereference(data, "data"), count}); });
}

void calipers_plan_destroy(calipers_plan* plan) { delete plan; }

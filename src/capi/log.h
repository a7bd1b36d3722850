// CALIPERS_LOG: one line on the standard error for each run.
#pragma once

#include "capi/translate.h"

namespace calipers::capi {

extern const bool kLogging;

void RunAndLog(const calipers_plan& plan, void* workspace, size_t bytes, void* stream);

}  // namespace calipers::capi

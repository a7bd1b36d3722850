// The C API's process-wide facts and settings.

#include "capi/translate.h"
#include "core/monitor.h"
#include "core/thread_pool.h"
#include "cpu/instruction_sets.h"
#include "ops/backends.h"

using namespace calipers;
using namespace calipers::capi;

const char* calipers_version() { return CALIPERS_VERSION; }

const char* calipers_dtype_name(calipers_dtype dtype) {
  return dtype >= 0 && dtype < kDTypeCount ? kDTypes[dtype].name : nullptr;
}

int calipers_has_backend(calipers_device_type type) {
  return type >= 0 && type <= CALIPERS_CUDA && HasBackend(static_cast<Device::Type>(type));
}

calipers_status calipers_set_num_threads(int32_t threads) {
  return Guard("set_num_threads", [&] {
    Require(threads >= 0 && threads <= kMaxThreads, Status::kBadValue, "the count is ", threads,
            ", but must be 0 to ", kMaxThreads);
    SetDefaultThreads(threads);
  });
}

int32_t calipers_num_threads() { return DefaultThreads(); }

const char* calipers_supported_instruction_set(int32_t index) {
  const auto backends = cpu::SupportedBackends();
  return index >= 0 && index < std::ssize(backends) ? backends[index]->name : nullptr;
}

calipers_status calipers_set_instruction_set(const char* name) {
  return Guard("set_instruction_set", [&] { cpu::ActivateBackend(&Dereference(name, "name")); });
}

const char* calipers_instruction_set() { return cpu::ActiveBackend().name; }

const char* calipers_way_name(int32_t index) {
  return index >= 0 && index < std::ssize(kWayNames) ? kWayNames[index] : nullptr;
}

int64_t calipers_way_count(int32_t index) {
  return calipers_way_name(index) ? TotalOf(static_cast<Way>(index)) : 0;
}

calipers_status calipers_force_route(const char* ways) {
  return Guard("force_route", [&] { ForceRoute(ways ? ways : ""); });
}

void calipers_set_interrupt_check(int (*check)()) { interrupt_check = check; }

void calipers_set_progress_report(int (*report)(const char*, double)) { progress_report = report; }

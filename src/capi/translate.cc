#include "capi/translate.h"

#include <cstdio>
#include <cstdlib>
#include <new>

#include "core/arithmetic.h"
#include "core/thread_pool.h"

namespace calipers::capi {
namespace {

static_assert(static_cast<int>(Status::kOverflow) == CALIPERS_OVERFLOW);
static_assert(kDTypeCount == CALIPERS_FLOAT8_E5M2FNUZ + 1);
static_assert(kMaxRank == CALIPERS_MAX_RANK);

// Fixed, so that reporting a failed allocation needs none.
thread_local char last_error[1024];

calipers_status Record(const char* name, Status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s: %s", name, message);
  return static_cast<calipers_status>(status);
}

}  // namespace

calipers_status RecordFailure(const char* name) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return Record(name, failure.status(), failure.what());
  } catch (const std::bad_alloc&) {
    return Record(name, Status::kOutOfMemory, "out of memory");
  } catch (const std::exception& error) {
    return Record(name, Status::kInternalError, error.what());
  } catch (...) {
    return Record(name, Status::kInternalError, "the host's parallel_for threw");
  }
}

Context Import(const calipers_context* context) {
  const calipers_context given = context ? *context : calipers_context{};
  Require(given.threads >= 0, Status::kBadValue, "the context has ", given.threads, " threads");
  return {given.parallel_for ? given.parallel_for : PoolParallelFor, given.host,
          given.threads > 0 ? std::min(given.threads, kMaxThreads) : RecentDefaultThreads()};
}

Tensor Import(const calipers_tensor* tensor, const char* name) {
  const calipers_tensor& given = Dereference(tensor, name);
  Require(given.rank >= 0 && given.rank <= kMaxRank, Status::kBadRank, name, " has ", given.rank,
          " dimensions, but may have 0 to ", kMaxRank);
  Require(given.dtype >= 0 && given.dtype < kDTypeCount, Status::kBadDType, name,
          " has the unknown dtype ", static_cast<int>(given.dtype));
  Tensor result;
  result.name = name;
  result.data = given.data;
  result.dtype = static_cast<DType>(given.dtype);
  result.device.type =
      ImportEnum<Device::Type>(given.device.type, CALIPERS_CUDA + 1, "device type");
  if (given.device.type != CALIPERS_CPU) result.device.index = given.device.index;
  int64_t count = 1;
  for (int i = 0; i < given.rank; ++i) {
    const int64_t size = given.shape[i];
    if (size < 0 || size >= kMaxSize) {
      Fail(Status::kBadShape, name, " has shape ", Dims(given.shape, given.rank));
    }
    result.shape.Append(size);
    count = CheckedProduct(count, size);
  }
  int64_t reach = 0;
  for (int i = 0; i < given.rank; ++i) {
    result.strides.Append(count == 0 || given.shape[i] == 1 ? 0 : given.strides[i]);
    reach =
        std::min(reach + std::abs(CheckedProduct(result.strides[i], given.shape[i] - 1)), kMaxSize);
  }
  CheckedProduct(reach, SizeOf(result.dtype));
  return result;
}

void Export(const Tensor& tensor, calipers_tensor* out) {
  calipers_tensor& result = Dereference(out, "out");
  result.data = tensor.data;
  result.dtype = static_cast<calipers_dtype>(tensor.dtype);
  result.device = {static_cast<calipers_device_type>(tensor.device.type), tensor.device.index};
  result.rank = tensor.rank();
  for (int i = 0; i < tensor.rank(); ++i) {
    result.shape[i] = tensor.shape[i];
    result.strides[i] = tensor.strides[i];
  }
}

}  // namespace calipers::capi

const char* calipers_last_error() { return calipers::capi::last_error; }

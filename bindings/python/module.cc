// calipers._native: the C API over NumPy arrays.

#include <nanobind/nanobind.h>

#include <optional>

#include "calipers/calipers.hpp"
#include "core/system.h"
#include "exit.h"
#include "operators.h"

namespace calipers::python {
namespace {

namespace nb = nanobind;

PyObject* ExceptionTypeOf(calipers_status status) {
  switch (status) {
    case CALIPERS_BAD_DTYPE:
    case CALIPERS_DTYPE_MISMATCH:
      return PyExc_TypeError;
    case CALIPERS_OUT_OF_MEMORY:
      return PyExc_MemoryError;
    case CALIPERS_DIVISION_BY_ZERO:
      return PyExc_ZeroDivisionError;
    case CALIPERS_OVERFLOW:
      return PyExc_OverflowError;
    case CALIPERS_INTERNAL_ERROR:
      return PyExc_RuntimeError;
    default:
      return PyExc_ValueError;
  }
}

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (error.status() == CALIPERS_INTERRUPTED) return;  // The signal handler's exception is set.
    PyErr_SetString(ExceptionTypeOf(error.status()), error.what());
  }
}

// Python runs signal handlers on the main thread only, so no other need wait for the GIL.
int CheckSignals() {
  if (!system::IsMainThread() || !nb::is_alive()) return 0;
  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals();
}

// The GIL guards this. It is never destroyed, as Python has ended by then.
nb::object& ProgressListener() {
  static auto* const listener = new nb::object;
  return *listener;
}

// Being noexcept, this parks a daemon thread that Python ends while it waits for the GIL.
int ReportProgress(const char* name, double share) noexcept {
  if (!nb::is_alive()) return 0;
  const nb::gil_scoped_acquire acquired;
  const nb::object listener = ProgressListener();
  if (!listener.is_valid()) return 0;
  // The last report of an interrupted run finds its exception set, which must outlast the call.
  std::optional<nb::error_scope> pending;
  if (PyErr_Occurred()) pending.emplace();
  return nb::steal(PyObject_CallFunction(listener.ptr(), "sd", name, share)).is_valid() ? 0 : 1;
}

void SetProgressListener(nb::handle listener) {
  ProgressListener() = listener.is_none() ? nb::object() : nb::borrow(listener);
  calipers_set_progress_report(listener.is_none() ? nullptr : ReportProgress);
}

nb::list SupportedInstructionSets() {
  nb::list names;
  for (int i = 0; const char* name = calipers_supported_instruction_set(i); ++i) names.append(name);
  return names;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::register_exception_translator(TranslateError);
  calipers_set_interrupt_check(CheckSignals);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(ParkThreadsThatPythonEnds));

  module.def("version", calipers_version);
  module.def("has_cuda", [] { return calipers_has_backend(CALIPERS_CUDA) != 0; });
  module.def("num_threads", calipers_num_threads);
  module.def("set_num_threads", [](int threads) { Check(calipers_set_num_threads(threads)); });
  module.def("supported_instruction_sets", SupportedInstructionSets);
  module.def("instruction_set", calipers_instruction_set);
  module.def("set_instruction_set",
             [](const char* name) { Check(calipers_set_instruction_set(name)); });
  module.def("set_progress_listener", SetProgressListener, nb::arg("listener").none());
  module.def("raise_pending_exception", [] { throw nb::python_error(); });
  DefineDistances(module);
  DefineSearches(module);
  DefineReductions(module);
  DefineElementwise(module);
}

}  // namespace calipers::python

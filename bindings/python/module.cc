// calipers._native: the C API over NumPy arrays.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include "calipers/calipers.hpp"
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
  if (gettid() != getpid() || !nb::is_alive()) return 0;
  const nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals();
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
  DefineDistances(module);
  DefineSearches(module);
  DefineReductions(module);
  DefineElementwise(module);
}

}  // namespace calipers::python

#include "exit.h"

#include <Python.h>
#include <unistd.h>

#include <exception>
#include <thread>

namespace calipers::python {

void ParkThreadsThatPythonEnds() {
  static const std::thread::id kFinalising = std::this_thread::get_id();
  static const std::terminate_handler kPrevious = std::get_terminate();
  std::set_terminate([] {
    if (Py_IsInitialized() || std::this_thread::get_id() == kFinalising) kPrevious();
    for (;;) pause();
  });
}

}  // namespace calipers::python

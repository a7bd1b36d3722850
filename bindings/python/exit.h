// Lets the interpreter exit while a daemon thread computes.
#pragma once

namespace calipers::python {

// Before 3.14, Python ends a daemon thread that asks for the GIL during finalisation by unwinding
// its stack. The GIL is taken back in a destructor, by nanobind for arrays and by PyTorch for
// tensors, so that unwinding reaches std::terminate. After this call such a thread sleeps until the
// process ends, as it does in later Pythons. The thread that will finalise must make the call.
void ParkThreadsThatPythonEnds();

}  // namespace calipers::python

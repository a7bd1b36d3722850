// Functions that GCC 16 refers to and GCC 8's libstdc++ does not export. Taking them from the new
// static library would bring along a second terminate handler and a second std::cout.

#include <cxxabi.h>

#include <cstdlib>
#include <exception>

// An exception has met a noexcept function.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

namespace __cxxabiv1 {

// The new std::exception_ptr calls this.
[[noreturn]] void __terminate(std::terminate_handler handler) noexcept {
  handler();
  std::abort();
}

}  // namespace __cxxabiv1

// <iostream> only names this, to ask for a library that sets up its own streams.
extern "C" void _ZSt21ios_base_library_initv() {}

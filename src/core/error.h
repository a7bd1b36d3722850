// Failures, as exceptions that the C boundary turns into a status and a message.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace calipers {

// In the order of calipers_status.
enum class Status : uint8_t {
  kOk,
  kNullPointer,
  kBadDType,
  kDTypeMismatch,
  kBadRank,
  kBadShape,
  kBadValue,
  kOverlap,
  kUnsupported,
  kWorkspaceTooSmall,
  kOutOfMemory,
  kDeviceError,
  kInterrupted,
  kInternalError,
  kDivisionByZero,
  kOverflow,
};

class Failure : public std::runtime_error {
 public:
  Failure(Status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

// The boundary puts the operator's name in front of the message.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Status status, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Failure(status, message.str());
}

template <class... Parts>
[[gnu::always_inline]] inline void Require(bool condition, Status status, const Parts&... parts) {
  if (!condition) Fail(status, parts...);
}

}  // namespace calipers

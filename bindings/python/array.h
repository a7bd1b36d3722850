// NumPy arrays as calipers_tensors. The buffer protocol is asked for no format, so it also serves
// the ml_dtypes types, which DLPack export refuses.
#pragma once

#include <nanobind/nanobind.h>

#include "calipers/calipers.hpp"

namespace calipers::python {

namespace nb = nanobind;

// Pins an array's memory while it lives. None gives a null tensor.
class Array {
 public:
  enum class Access : uint8_t { kRead, kWrite };

  explicit Array(nb::handle array, Access access = Access::kRead);
  ~Array();
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  // `out` unless it is None; else a new array of that shape and NumPy dtype.
  static Array Output(nb::handle out, const calipers_tensor& shape, nb::handle dtype);

  const calipers_tensor* get() const { return array_.is_none() ? nullptr : &tensor_; }
  const nb::object& object() const { return array_; }
  const nb::object& dtype() const { return dtype_; }

 private:
  nb::object array_;
  nb::object dtype_;
  Py_buffer buffer_{};
  calipers_tensor tensor_;
};

calipers_dtype DTypeOf(nb::handle numpy_dtype);

inline calipers_metric MetricOf(int kind, double p) {
  return {static_cast<calipers_metric_kind>(kind), p};
}

// Plans and runs an operator on the library's own threads, without the GIL.
template <class Planner, class... Arguments>
void Run(Planner planner, Arguments... arguments) {
  const Plan plan(planner, nullptr, arguments...);
  const nb::gil_scoped_release released;
  plan.Run();
}

}  // namespace calipers::python

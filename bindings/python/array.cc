#include "array.h"

#include <array>
#include <cstring>

namespace calipers::python {
namespace {

constexpr int kDTypeCount = CALIPERS_FLOAT8_E5M2FNUZ + 1;

nb::object Empty(const calipers_tensor& like, nb::handle dtype) {
  static const nb::handle empty = nb::object(nb::module_::import_("numpy").attr("empty")).release();
  nb::list shape;
  for (int i = 0; i < like.rank; ++i) shape.append(like.shape[i]);
  return empty(shape, dtype);
}

// Of a swapped dtype, something like ">f4". NumPy runs Python code for it, during which a daemon
// thread can be ended: `noexcept` parks that thread (see exit.h) before it unwinds without the GIL.
nb::object NameOf(nb::handle dtype) noexcept { return nb::steal(PyObject_Str(dtype.ptr())); }

}  // namespace

calipers_dtype DTypeOf(nb::handle numpy_dtype) {
  // A dtype's name is slow to get, so the first object seen for each is kept.
  static std::array<nb::handle, kDTypeCount> seen;
  for (int code = 0; code < kDTypeCount; ++code) {
    if (seen[code].is(numpy_dtype)) return static_cast<calipers_dtype>(code);
  }
  const nb::object text = NameOf(numpy_dtype);
  if (!text.is_valid()) throw nb::python_error();
  const nb::str name(text);
  for (int code = 0; code < kDTypeCount; ++code) {
    const auto dtype = static_cast<calipers_dtype>(code);
    if (std::strcmp(name.c_str(), calipers_dtype_name(dtype)) != 0) continue;
    if (!seen[code].is_valid()) seen[code] = numpy_dtype.inc_ref();
    return dtype;
  }
  nb::raise_type_error("calipers does not support the dtype %s", name.c_str());
}

Array::Array(nb::handle array, Access access) : array_(nb::borrow(array)) {
  if (array.is_none()) return;
  static const nb::handle dtype_attribute = PyUnicode_InternFromString("dtype");
  dtype_ = array.attr(dtype_attribute);
  tensor_.dtype = DTypeOf(dtype_);
  const int flags = access == Access::kWrite ? PyBUF_STRIDED : PyBUF_STRIDED_RO;
  if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) != 0) throw nb::python_error();
  tensor_.data = buffer_.buf;
  tensor_.device = {CALIPERS_CPU, 0};
  tensor_.rank = buffer_.ndim;  // The library refuses a rank that does not fit.
  for (int i = 0; i < std::min(buffer_.ndim, CALIPERS_MAX_RANK); ++i) {
    tensor_.shape[i] = buffer_.shape[i];
    tensor_.strides[i] = buffer_.strides[i] / buffer_.itemsize;
  }
}

Array::~Array() { PyBuffer_Release(&buffer_); }

Array Array::Output(nb::handle out, const calipers_tensor& shape, nb::handle dtype) {
  return Array(out.is_none() ? Empty(shape, dtype) : nb::borrow(out), Access::kWrite);
}

}  // namespace calipers::python

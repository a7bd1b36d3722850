#include <algorithm>
#include <array>
#include <optional>

#include "array.h"
#include "operators.h"

namespace calipers::python {
namespace {

// PyTorch's, whose promotion rules these operators follow.
constexpr calipers_dtype kDefaultFloat = CALIPERS_FLOAT32;

// An array, or a Python number of one of the built-in types exactly.
class Operand {
 public:
  explicit Operand(nb::handle object) {
    PyObject* const pointer = object.ptr();
    if (PyBool_Check(pointer)) {
      value_.integer = pointer == Py_True;
      number_.dtype = CALIPERS_BOOL;
    } else if (PyLong_CheckExact(pointer)) {
      int overflow = 0;
      value_.integer = PyLong_AsLongLongAndOverflow(pointer, &overflow);
      if (overflow != 0) value_.integer = PyLong_AsUnsignedLongLong(pointer);
      if (PyErr_Occurred()) {
        PyErr_SetString(PyExc_OverflowError, "div: a Python integer overflows 64 bits");
        throw nb::python_error();
      }
      number_.dtype = overflow != 0 ? CALIPERS_UINT64 : CALIPERS_INT64;
    } else if (PyFloat_CheckExact(pointer) || PyComplex_CheckExact(pointer)) {
      value_.parts = {PyComplex_RealAsDouble(pointer), PyComplex_ImagAsDouble(pointer)};
      number_.dtype = PyFloat_CheckExact(pointer) ? CALIPERS_FLOAT64 : CALIPERS_COMPLEX128;
    } else {
      array_.emplace(object);
    }
    number_.data = &value_;
  }

  const Array* array() const { return array_ ? &*array_ : nullptr; }
  calipers_operand get() const {
    return array_ ? calipers_operand{array_->get(), CALIPERS_TENSOR}
                  : calipers_operand{&number_, CALIPERS_NUMBER};
  }

 private:
  std::optional<Array> array_;
  calipers_tensor number_{};
  union {
    uint64_t integer;
    std::array<double, 2> parts;
  } value_;
};

bool IsRowMajor(const calipers_tensor& tensor) {
  for (int i = 1; i < tensor.rank; ++i) {
    if (tensor.shape[i - 1] > 1 && tensor.strides[i - 1] != 0 &&
        std::abs(tensor.strides[i - 1]) < std::abs(tensor.strides[i])) {
      return false;
    }
  }
  return true;
}

// `out` unless it is None; else a new array in the memory order of the first input of its shape.
Array OutputFor(nb::handle out, const calipers_tensor& result,
                std::initializer_list<const Array*> inputs) {
  if (!out.is_none()) return Array(out, Array::Access::kWrite);
  nb::object dtype;
  const Array* model = nullptr;
  for (const Array* input : inputs) {
    if (input == nullptr) continue;
    const calipers_tensor& tensor = *input->get();
    if (tensor.dtype == result.dtype) dtype = input->dtype();
    if (model == nullptr && tensor.rank == result.rank && tensor.rank <= CALIPERS_MAX_RANK &&
        std::equal(tensor.shape, tensor.shape + tensor.rank, result.shape)) {
      model = input;
    }
  }
  if (!dtype.is_valid()) dtype = nb::str(calipers_dtype_name(result.dtype));
  if (model == nullptr || IsRowMajor(*model->get())) return Array::Output(out, result, dtype);
  return Array(nb::module_::import_("numpy").attr("empty_like")(model->object(), dtype),
               Array::Access::kWrite);
}

nb::object Div(nb::handle a_object, nb::handle b_object, int mode, nb::handle out_array) {
  const Operand a(a_object);
  const Operand b(b_object);
  const auto rounding = static_cast<calipers_rounding>(mode);
  calipers_tensor result;
  Check(calipers_infer_div(a.get(), b.get(), rounding, kDefaultFloat, &result));
  const Array out = OutputFor(out_array, result, {a.array(), b.array()});
  Run(calipers_plan_div, a.get(), b.get(), rounding, kDefaultFloat, out.get());
  return out.object();
}

void Cast(nb::handle x, bool saturate, nb::handle out) {
  Run(calipers_plan_cast, Array(x).get(), saturate, Array(out, Array::Access::kWrite).get());
}

nb::object Acos(nb::handle x_array, nb::handle out_array) {
  const Array x(x_array);
  calipers_tensor result;
  Check(calipers_infer_acos(x.get(), kDefaultFloat, &result));
  const Array out = OutputFor(out_array, result, {&x});
  Run(calipers_plan_acos, x.get(), kDefaultFloat, out.get());
  return out.object();
}

nb::object AcosBackward(nb::handle grad_array, nb::handle x_array, nb::handle out_array) {
  const Array grad(grad_array);
  const Array x(x_array);
  calipers_tensor result;
  Check(calipers_infer_acos_backward(grad.get(), x.get(), &result));
  const Array out = OutputFor(out_array, result, {&x});
  Run(calipers_plan_acos_backward, grad.get(), x.get(), out.get());
  return out.object();
}

}  // namespace

void DefineElementwise(nb::module_& module) {
  using namespace nb::literals;
  module.def("div", Div, "a"_a, "b"_a, "rounding"_a, "out"_a.none());
  module.def("cast", Cast, "x"_a, "saturate"_a, "out"_a);
  module.def("acos", Acos, "x"_a, "out"_a.none());
  module.def("acos_backward", AcosBackward, "grad"_a, "x"_a, "out"_a.none());
}

}  // namespace calipers::python

#include "array.h"
#include "operators.h"

namespace calipers::python {
namespace {

// Pins the arrays of a tuple (x, y, values, scale, x_lengths, y_lengths, kind, metric, p).
struct PinnedReduction {
  explicit PinnedReduction(const nb::tuple& given)
      : x(given[0]),
        y(given[1]),
        values(given[2]),
        scale(given[3]),
        x_lengths(given[4]),
        y_lengths(given[5]),
        described{x.get(),
                  y.get(),
                  values.get(),
                  scale.get(),
                  x_lengths.get(),
                  y_lengths.get(),
                  static_cast<calipers_reduction_kind>(nb::cast<int>(given[6])),
                  MetricOf(nb::cast<int>(given[7]), nb::cast<double>(given[8]))} {}

  Array x, y, values, scale, x_lengths, y_lengths;
  calipers_reduction described;
};

nb::object Reduce(const nb::tuple& operands) {
  const PinnedReduction pinned(operands);
  calipers_tensor shape;
  Check(calipers_infer_reduction(&pinned.described, &shape));
  const Array out = Array::Output(nb::none(), shape, pinned.x.dtype());
  Run(calipers_plan_reduction, &pinned.described, out.get());
  return out.object();
}

void ReduceBackward(const nb::tuple& operands, nb::handle grad, nb::handle out,
                    const nb::tuple& gradients) {
  const auto gradient = [&](int i) { return Array(gradients[i], Array::Access::kWrite); };
  const PinnedReduction pinned(operands);
  Run(calipers_plan_reduction_backward, &pinned.described, Array(grad).get(), Array(out).get(),
      gradient(0).get(), gradient(1).get(), gradient(2).get(), gradient(3).get());
}

}  // namespace

void DefineReductions(nb::module_& module) {
  using namespace nb::literals;
  module.def("reduce", Reduce);
  module.def("reduce_backward", ReduceBackward, "operands"_a, "grad"_a, "out"_a.none(),
             "gradients"_a);
}

}  // namespace calipers::python

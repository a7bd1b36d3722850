#include "array.h"
#include "operators.h"

namespace calipers::python {
namespace {

nb::object Cdist(nb::handle x_array, nb::handle y_array, int metric, double p,
                 nb::handle out_array) {
  const Array x(x_array);
  const Array y(y_array);
  calipers_tensor shape;
  Check(calipers_infer_cdist(x.get(), y.get(), &shape));
  const Array out = Array::Output(out_array, shape, x.dtype());
  Run(calipers_plan_cdist, x.get(), y.get(), MetricOf(metric, p), out.get());
  return out.object();
}

nb::object Pdist(nb::handle x_array, int metric, double p, nb::handle out_array) {
  const Array x(x_array);
  calipers_tensor shape;
  Check(calipers_infer_pdist(x.get(), &shape));
  const Array out = Array::Output(out_array, shape, x.dtype());
  Run(calipers_plan_pdist, x.get(), MetricOf(metric, p), out.get());
  return out.object();
}

void CdistBackward(nb::handle grad, nb::handle x, nb::handle y, int metric, double p,
                   nb::handle dist, nb::handle grad_x, nb::handle grad_y) {
  Run(calipers_plan_cdist_backward, Array(grad).get(), Array(x).get(), Array(y).get(),
      MetricOf(metric, p), Array(dist).get(), Array(grad_x, Array::Access::kWrite).get(),
      Array(grad_y, Array::Access::kWrite).get());
}

void PdistBackward(nb::handle grad, nb::handle x, int metric, double p, nb::handle dist,
                   nb::handle grad_x) {
  Run(calipers_plan_pdist_backward, Array(grad).get(), Array(x).get(), MetricOf(metric, p),
      Array(dist).get(), Array(grad_x, Array::Access::kWrite).get());
}

void ScaledCdist(nb::handle x, nb::handle y, nb::handle scales, int metric, double p,
                 nb::handle out) {
  Run(calipers_plan_scaled_cdist, Array(x).get(), Array(y).get(), Array(scales).get(),
      MetricOf(metric, p), Array(out, Array::Access::kWrite).get());
}

void ScaledPdist(nb::handle x, nb::handle scales, int metric, double p, nb::handle out) {
  Run(calipers_plan_scaled_pdist, Array(x).get(), Array(scales).get(), MetricOf(metric, p),
      Array(out, Array::Access::kWrite).get());
}

}  // namespace

void DefineDistances(nb::module_& module) {
  using namespace nb::literals;
  module.def("cdist", Cdist, "x"_a, "y"_a.none(), "metric"_a, "p"_a, "out"_a.none());
  module.def("pdist", Pdist, "x"_a, "metric"_a, "p"_a, "out"_a.none());
  module.def("cdist_backward", CdistBackward, "grad"_a, "x"_a, "y"_a.none(), "metric"_a, "p"_a,
             "dist"_a, "grad_x"_a, "grad_y"_a.none());
  module.def("pdist_backward", PdistBackward);
  module.def("scaled_cdist", ScaledCdist, "x"_a, "y"_a.none(), "scales"_a, "metric"_a, "p"_a,
             "out"_a);
  module.def("scaled_pdist", ScaledPdist);
}

}  // namespace calipers::python

#include "array.h"
#include "operators.h"

namespace calipers::python {
namespace {

calipers_metric MetricOf(int kind, double p) {
  return {static_cast<calipers_metric_kind>(kind), p};
}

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

// New arrays for the k nearest rows of y.
struct Neighbours {
  Neighbours(const Array& x, const Array& y, int64_t k) : Neighbours(x, ShapeOf(x, y, k)) {}
  Neighbours(const Array& x, const calipers_tensor& shape)
      : distances(Array::Output(nb::none(), shape, x.dtype())),
        indices(Array::Output(nb::none(), shape, nb::str("int64"))) {}

  static calipers_tensor ShapeOf(const Array& x, const Array& y, int64_t k) {
    calipers_tensor shape;
    Check(calipers_infer_knn(x.get(), y.get(), k, &shape));
    return shape;
  }

  Array distances, indices;
};

nb::tuple Knn(nb::handle x_array, nb::handle y_array, nb::handle x_lengths, nb::handle y_lengths,
              int metric, double p, int64_t k, bool exclude_self) {
  const Array x(x_array);
  const Array y(y_array);
  const Neighbours found(x, y, k);
  Run(calipers_plan_knn, x.get(), y.get(), Array(x_lengths).get(), Array(y_lengths).get(),
      MetricOf(metric, p), exclude_self, found.distances.get(), found.indices.get());
  return nb::make_tuple(found.distances.object(), found.indices.object());
}

nb::tuple Chamfer(nb::handle x_array, nb::handle y_array, nb::handle x_lengths,
                  nb::handle y_lengths, int metric, double p) {
  const Array x(x_array);
  const Array y(y_array);
  const Neighbours of_x(x, y, 1);
  const Neighbours of_y(y, x, 1);
  Run(calipers_plan_chamfer, x.get(), y.get(), Array(x_lengths).get(), Array(y_lengths).get(),
      MetricOf(metric, p), of_x.distances.get(), of_x.indices.get(), of_y.distances.get(),
      of_y.indices.get());
  return nb::make_tuple(of_x.distances.object(), of_x.indices.object(), of_y.distances.object(),
                        of_y.indices.object());
}

void KnnBackward(nb::handle grad, nb::handle x, nb::handle y, int metric, double p,
                 nb::handle indices, nb::handle grad_x, nb::handle grad_y) {
  Run(calipers_plan_knn_backward, Array(grad).get(), Array(x).get(), Array(y).get(),
      MetricOf(metric, p), Array(indices).get(), Array(grad_x, Array::Access::kWrite).get(),
      Array(grad_y, Array::Access::kWrite).get());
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
  module.def("knn", Knn, "x"_a, "y"_a, "x_lengths"_a.none(), "y_lengths"_a.none(), "metric"_a,
             "p"_a, "k"_a, "exclude_self"_a);
  module.def("chamfer", Chamfer, "x"_a, "y"_a, "x_lengths"_a.none(), "y_lengths"_a.none(),
             "metric"_a, "p"_a);
  module.def("knn_backward", KnnBackward);
}

}  // namespace calipers::python

#include <nanobind/stl/optional.h>

#include "array.h"
#include "operators.h"

namespace calipers::python {
namespace {

using OptionalInteger = std::optional<int64_t>;

Array NewIndices(const calipers_tensor& shape) {
  static const nb::handle int64 = nb::module_::import_("numpy").attr("dtype")("int64").release();
  return Array::Output(nb::none(), shape, int64);
}

// Pins the arrays of a search.
struct PinnedSearch {
  calipers_search Describe(int metric, double p, bool exclude_self,
                           OptionalInteger self_offset) const {
    calipers_search search = {x.get(),    y.get(),     x_lengths.get(),     y_lengths.get(),
                              mask.get(), index.get(), MetricOf(metric, p), 0,
                              0};
    detail::SetExclusion(search, exclude_self, self_offset);
    return search;
  }

  Array NewOffsets() const {
    calipers_tensor shape;
    Check(calipers_infer_radius(x.get(), y.get(), &shape));
    return NewIndices(shape);
  }

  Array x, y, x_lengths, y_lengths, mask, index;
};

// New arrays for the k nearest rows of y.
struct Neighbours {
  Neighbours(const Array& x, const Array& y, int64_t k) : Neighbours(x, ShapeOf(x, y, k)) {}
  Neighbours(const Array& x, const calipers_tensor& shape)
      : distances(Array::Output(nb::none(), shape, x.dtype())), indices(NewIndices(shape)) {}

  static calipers_tensor ShapeOf(const Array& x, const Array& y, int64_t k) {
    calipers_tensor shape;
    Check(calipers_infer_knn(x.get(), y.get(), k, &shape));
    return shape;
  }

  Array distances, indices;
};

nb::tuple Knn(nb::handle x, nb::handle y, nb::handle x_lengths, nb::handle y_lengths, int metric,
              double p, int64_t k, bool exclude_self, OptionalInteger self_offset, nb::handle mask,
              nb::handle index) {
  const PinnedSearch pinned = {Array(x),         Array(y),    Array(x_lengths),
                               Array(y_lengths), Array(mask), Array(index)};
  const Neighbours found(pinned.x, pinned.y, k);
  const calipers_search search = pinned.Describe(metric, p, exclude_self, self_offset);
  Run(calipers_plan_search_knn, &search, found.distances.get(), found.indices.get());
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

// The lists of detail::FindLists, as arrays that nothing else refers to yet.
struct ArrayLists {
  detail::ListViews Allocate(int64_t entries) {
    const Neighbours fresh(x, View<int64_t>(nullptr, {entries}));
    distances = fresh.distances.object();
    indices = fresh.indices.object();
    return {*fresh.distances.get(), *fresh.indices.get()};
  }

  void Shrink(int64_t entries) {
    using namespace nb::literals;
    // Shrinking in place saves a copy, but a short array would leave a hole in the heap.
    constexpr int64_t kLeastInPlace = 1 << 16;
    for (nb::object* array : {&distances, &indices}) {
      if (entries < kLeastInPlace) {
        *array = (*array)[nb::slice(entries)].attr("copy")();
      } else {
        array->attr("resize")(entries, "refcheck"_a = false);
      }
    }
  }

  const Array& x;
  nb::object distances, indices;
};

// With kCountsOnly the result is the offsets alone.
template <bool kCountsOnly>
nb::object Radius(nb::handle x, nb::handle y, nb::handle x_lengths, nb::handle y_lengths,
                  int metric, double p, double r, OptionalInteger max_neighbours, bool exclude_self,
                  OptionalInteger self_offset, nb::handle mask, nb::handle index) {
  const PinnedSearch pinned = {Array(x),         Array(y),    Array(x_lengths),
                               Array(y_lengths), Array(mask), Array(index)};
  const Array offsets = pinned.NewOffsets();
  const calipers_search search = pinned.Describe(metric, p, exclude_self, self_offset);
  const int64_t most = max_neighbours.value_or(kAllNeighbours);
  if constexpr (kCountsOnly) {
    Run(calipers_plan_radius_count, &search, r, most, offsets.get(), nullptr, nullptr);
    return offsets.object();
  } else {
    ArrayLists lists = {pinned.x, {}, {}};
    detail::FindLists(search, r, most, *offsets.get(), lists, [](auto... call) { Run(call...); });
    return nb::make_tuple(lists.distances, lists.indices, offsets.object());
  }
}

void RadiusBackward(nb::handle grad, nb::handle x, nb::handle y, int metric, double p,
                    nb::handle offsets, nb::handle indices, nb::handle grad_x, nb::handle grad_y) {
  Run(calipers_plan_radius_backward, Array(grad).get(), Array(x).get(), Array(y).get(),
      MetricOf(metric, p), Array(offsets).get(), Array(indices).get(),
      Array(grad_x, Array::Access::kWrite).get(), Array(grad_y, Array::Access::kWrite).get());
}

nb::object FarthestPoints(nb::handle x_array, nb::handle lengths, int metric, double p, int64_t k,
                          int64_t start) {
  const Array x(x_array);
  calipers_tensor shape;
  Check(calipers_infer_farthest_points(x.get(), k, &shape));
  const Array indices = NewIndices(shape);
  Run(calipers_plan_farthest_points, x.get(), Array(lengths).get(), MetricOf(metric, p), start,
      indices.get());
  return indices.object();
}

int64_t IndexSize(nb::handle y, int metric, double p) {
  calipers_tensor shape;
  Check(calipers_infer_index(Array(y).get(), MetricOf(metric, p), &shape));
  return shape.shape[0];
}

void BuildIndex(nb::handle y, int metric, double p, nb::handle index) {
  Run(calipers_plan_index, Array(y).get(), MetricOf(metric, p),
      Array(index, Array::Access::kWrite).get());
}

}  // namespace

void DefineSearches(nb::module_& module) {
  using namespace nb::literals;
  const auto define_search = [&](const char* name, auto function, auto... own) {
    module.def(name, function, "x"_a, "y"_a, "x_lengths"_a.none(), "y_lengths"_a.none(), "metric"_a,
               "p"_a, own..., "exclude_self"_a, "self_offset"_a.none(), "mask"_a.none(),
               "index"_a.none());
  };
  define_search("knn", Knn, "k"_a);
  define_search("radius", Radius<false>, "r"_a, "max_neighbours"_a.none());
  define_search("radius_offsets", Radius<true>, "r"_a, "max_neighbours"_a.none());
  module.def("chamfer", Chamfer, "x"_a, "y"_a, "x_lengths"_a.none(), "y_lengths"_a.none(),
             "metric"_a, "p"_a);
  module.def("knn_backward", KnnBackward);
  module.def("radius_backward", RadiusBackward);
  module.def("farthest_points", FarthestPoints, "x"_a, "lengths"_a.none(), "metric"_a, "p"_a, "k"_a,
             "start"_a);
  module.def("index_size", IndexSize);
  module.def("build_index", BuildIndex);
}

}  // namespace calipers::python

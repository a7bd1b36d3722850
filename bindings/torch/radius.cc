// The schemas and kernels of the radius search.

#include "radius.h"

namespace calipers::adapter {
namespace {

Counter radius_calls("radius");
Counter radius_backward_calls("radius_backward");

Tensor EmptyOffsets(const SearchInputs& inputs, at::Device device) {
  calipers_tensor result;
  Check(calipers_infer_radius(inputs.x.get(), inputs.y.get(), &result));
  return Empty(ShapeOf(result), at::kLong, device);
}

// The lists of detail::FindLists.
struct ListTensors {
  api::detail::ListViews Allocate(int64_t entries) {
    distances = Empty({entries}, like);
    indices = Empty({entries}, at::kLong, like.device());
    return {*Output(distances).get(), *Output(indices).get()};
  }

  // A tensor's storage cannot shrink in place.
  void Shrink(int64_t entries) {
    for (Tensor* tensor : {&distances, &indices}) {
      *tensor = Empty({entries}, *tensor).copy_(tensor->narrow(0, 0, entries));
    }
  }

  const Tensor& like;
  Tensor distances, indices;
};

template <class... MaybeIndex>
struct RadiusKernel {
  static TensorLists Call(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                          const OptionalTensor& y_lengths, int64_t metric, double p, double r,
                          OptionalSize max_neighbours, bool exclude_self, OptionalSize self_offset,
                          const OptionalTensor& mask, const MaybeIndex&... index) {
    const SearchInputs inputs(x, y, x_lengths, y_lengths, mask, index...);
    const Tensor offsets = EmptyOffsets(inputs, x.device());
    ListTensors lists = {x, {}, {}};
    const calipers_search search = inputs.Describe(metric, p, exclude_self, self_offset);
    const int64_t most = Concrete(max_neighbours).value_or(kAllNeighbours);
    const Output written(offsets);
    const auto run = [&](auto... call) { Run(x.device(), call...); };
    if (x.is_cpu()) {
      api::detail::FindLists(search, r, most, *written.get(), lists, run);
    } else {
      // A GPU searches twice in any case, so a guess at the size would gain nothing.
      run(calipers_plan_radius_count, &search, r, most, written.get(), nullptr, nullptr);
      const auto [distances, indices] = lists.Allocate(offsets[-1].item<int64_t>());
      run(calipers_plan_radius, &search, r, most, written.get(), &distances, &indices);
    }
    radius_calls.Served();
    return {lists.distances, lists.indices, offsets};
  }
};

template <class... MaybeIndex>
struct RadiusOffsetsKernel {
  static Tensor Call(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                     const OptionalTensor& y_lengths, int64_t metric, double p, double r,
                     OptionalSize max_neighbours, bool exclude_self, OptionalSize self_offset,
                     const OptionalTensor& mask, const MaybeIndex&... index) {
    const SearchInputs inputs(x, y, x_lengths, y_lengths, mask, index...);
    Tensor offsets = EmptyOffsets(inputs, x.device());
    const calipers_search search = inputs.Describe(metric, p, exclude_self, self_offset);
    Run(x.device(), calipers_plan_radius_count, &search, r,
        Concrete(max_neighbours).value_or(kAllNeighbours), Output(offsets).get(), nullptr, nullptr);
    radius_calls.Served();
    return offsets;
  }
};

TensorPair RadiusBackwardKernel(const Tensor& grad, const Tensor& x, const Tensor& y,
                                int64_t metric, double p, const Tensor& offsets,
                                const Tensor& indices, std::array<bool, 2> wanted) {
  const Tensor grad_x = wanted[0] ? Empty(x.sizes(), x) : Tensor();
  const Tensor grad_y = wanted[1] ? Empty(y.sizes(), y) : Tensor();
  Run(x.device(), calipers_plan_radius_backward, Input(grad).get(), Input(x).get(), Input(y).get(),
      MetricOf(metric, p), Input(offsets.contiguous()).get(), Input(indices.contiguous()).get(),
      Output(grad_x).get(), Output(grad_y).get());
  radius_backward_calls.Served();
  return {grad_x, grad_y};
}

void RegisterRadiusKernels(torch::Library& library) {
  ImplementSearch<RadiusKernel>(library, "radius");
  ImplementSearch<RadiusOffsetsKernel>(library, "radius_offsets");
  library.impl("radius_backward", RadiusBackwardKernel);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::string ball = "float r, SymInt? max_neighbours";
  DefineSearch(library, "radius", ball, "(Tensor, Tensor, Tensor)",
               {at::Tag::pt2_compliant_tag, at::Tag::dynamic_output_shape});
  DefineSearch(library, "radius_offsets", ball, "Tensor");
  library.def(
      "radius_backward(Tensor grad, Tensor x, Tensor y, int metric, float p, Tensor offsets, "
      "Tensor indices, bool[2] wanted) -> (Tensor, Tensor)",
      {at::Tag::pt2_compliant_tag});
}

TORCH_LIBRARY_IMPL(calipers, CPU, library) { RegisterRadiusKernels(library); }
TORCH_LIBRARY_IMPL(calipers, CUDA, library) { RegisterRadiusKernels(library); }

}  // namespace calipers::adapter

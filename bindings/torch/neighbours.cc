// The schemas and kernels of knn and Chamfer.

#include "neighbours.h"

namespace calipers::adapter {

const NeighbourOperators& Neighbours() {
  static const NeighbourOperators operators = {
      FindOperator<ChamferSignature>("calipers::chamfer"),
      FindOperator<KnnBackwardSignature>("calipers::knn_backward")};
  return operators;
}

namespace {

Counter knn_calls("knn");
Counter chamfer_calls("chamfer");
Counter knn_backward_calls("knn_backward");

TensorPair EmptyNeighbours(const Input& x, const Input& y, int64_t k, const Tensor& like) {
  calipers_tensor result;
  Check(calipers_infer_knn(x.get(), y.get(), k, &result));
  return {Empty(ShapeOf(result), like), Empty(ShapeOf(result), at::kLong, like.device())};
}

template <class... MaybeIndex>
struct KnnKernel {
  static TensorPair Call(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                         const OptionalTensor& y_lengths, int64_t metric, double p, c10::SymInt k,
                         bool exclude_self, OptionalSize self_offset, const OptionalTensor& mask,
                         const MaybeIndex&... index) {
    const SearchInputs inputs(x, y, x_lengths, y_lengths, mask, index...);
    const auto [distances, indices] = EmptyNeighbours(inputs.x, inputs.y, k.expect_int(), x);
    const calipers_search search = inputs.Describe(metric, p, exclude_self, self_offset);
    Run(x.device(), calipers_plan_search_knn, &search, Output(distances).get(),
        Output(indices).get());
    knn_calls.Served();
    return {distances, indices};
  }
};

TensorQuad ChamferKernel(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                         const OptionalTensor& y_lengths, int64_t metric, double p) {
  const Input first(x);
  const Input second(y);
  const auto [x_distances, x_indices] = EmptyNeighbours(first, second, 1, x);
  const auto [y_distances, y_indices] = EmptyNeighbours(second, first, 1, x);
  Run(x.device(), calipers_plan_chamfer, first.get(), second.get(), Input(x_lengths).get(),
      Input(y_lengths).get(), MetricOf(metric, p), Output(x_distances).get(),
      Output(x_indices).get(), Output(y_distances).get(), Output(y_indices).get());
  chamfer_calls.Served();
  return {x_distances, x_indices, y_distances, y_indices};
}

TensorPair KnnBackwardKernel(const Tensor& grad, const Tensor& x, const Tensor& y, int64_t metric,
                             double p, const Tensor& indices, std::array<bool, 2> wanted) {
  const Tensor grad_x = wanted[0] ? Empty(x.sizes(), x) : Tensor();
  const Tensor grad_y = wanted[1] ? Empty(y.sizes(), y) : Tensor();
  Run(x.device(), calipers_plan_knn_backward, Input(grad).get(), Input(x).get(), Input(y).get(),
      MetricOf(metric, p), Input(indices).get(), Output(grad_x).get(), Output(grad_y).get());
  knn_backward_calls.Served();
  return {grad_x, grad_y};
}

void RegisterNeighbourKernels(torch::Library& library) {
  ImplementSearch<KnnKernel>(library, "knn");
  library.impl("chamfer", ChamferKernel);
  library.impl("knn_backward", KnnBackwardKernel);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::vector tags = {at::Tag::pt2_compliant_tag};
  DefineSearch(library, "knn", "SymInt k", "(Tensor, Tensor)");
  library.def(
      "chamfer(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, int metric, "
      "float p) -> (Tensor, Tensor, Tensor, Tensor)",
      tags);
  library.def(
      "knn_backward(Tensor grad, Tensor x, Tensor y, int metric, float p, Tensor indices, "
      "bool[2] wanted) -> (Tensor, Tensor)",
      tags);
}

TORCH_LIBRARY_IMPL(calipers, CPU, library) { RegisterNeighbourKernels(library); }
TORCH_LIBRARY_IMPL(calipers, CUDA, library) { RegisterNeighbourKernels(library); }

}  // namespace calipers::adapter

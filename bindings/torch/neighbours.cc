// The schemas, kernels and derivatives of knn and Chamfer.

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include "autograd.h"
#include "distance_calculus.h"

namespace calipers::adapter {
namespace {

using TensorQuad = std::tuple<Tensor, Tensor, Tensor, Tensor>;

Counter knn_calls("knn");
Counter chamfer_calls("chamfer");
Counter knn_backward_calls("knn_backward");

TensorPair EmptyNeighbours(const Input& x, const Input& y, int64_t k, const Tensor& like) {
  calipers_tensor result;
  Check(calipers_infer_knn(x.get(), y.get(), k, &result));
  return {Empty(ShapeOf(result), like), Empty(ShapeOf(result), at::kLong, like.device())};
}

TensorPair KnnKernel(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                     const OptionalTensor& y_lengths, int64_t metric, double p, c10::SymInt k,
                     bool exclude_self) {
  const Input first(x);
  const Input second(y);
  const auto [distances, indices] = EmptyNeighbours(first, second, k.expect_int(), x);
  Run(x.device(), calipers_plan_knn, first.get(), second.get(), Input(x_lengths).get(),
      Input(y_lengths).get(), MetricOf(metric, p), exclude_self, Output(distances).get(),
      Output(indices).get());
  knn_calls.Served();
  return {distances, indices};
}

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

// The chosen pairs as a batch of 1 x 1 distance matrices, which have every derivative already.
class ChosenPairs {
 public:
  explicit ChosenPairs(const Tensor& indices)
      : indices_(indices), missing_(indices.lt(0).unsqueeze(-1)) {}

  // Missing pairs get harmless points, as padding may hold NaN.
  Tensor OfX(const Tensor& x) const { return x.defined() ? AsMatrices(x.unsqueeze(-2)) : x; }
  Tensor OfY(const Tensor& y) const {
    if (!y.defined()) return y;
    const Tensor rows = y.expand_symint(BatchedShape(y)).gather(-2, Positions(y));
    return AsMatrices(rows.unflatten_symint(-2, {indices_.sym_size(-2), indices_.sym_size(-1)}));
  }

  Tensor Tangent(const Motion& motion) const {
    const Motion pairs = {OfX(motion.x), OfY(motion.y), OfX(motion.dx), OfY(motion.dy),
                          motion.metric};
    return Present(DistanceTangent(pairs)).squeeze(-1);
  }

  TensorPair Gradients(const Tensor& grad, const Tensor& x, const Tensor& y, int64_t metric,
                       double p) const {
    const Tensor first = OfX(x);
    const Tensor second = OfY(y);
    const auto [of_x, of_y] = Distances().cdist_backward.call(
        grad.unsqueeze(-1).unsqueeze(-1), first, second, metric, p,
        Distances().cdist.call(first, second, metric, p), {true, true});
    const Tensor grad_y = at::zeros_symint(BatchedShape(y), y.options())
                              .scatter_add(-2, Positions(y), Present(of_y).flatten(-3, -2));
    return {Present(of_x).sum(-2).sum_to_size_symint(x.sym_sizes()),
            grad_y.sum_to_size_symint(y.sym_sizes())};
  }

 private:
  Tensor AsMatrices(const Tensor& rows) const {
    return rows.masked_fill(missing_, 1).unsqueeze(-2);
  }
  Tensor Present(const Tensor& matrices) const {
    return matrices.squeeze(-2).masked_fill(missing_, 0);
  }

  std::vector<c10::SymInt> BatchedShape(const Tensor& y) const {
    std::vector<c10::SymInt> shape = indices_.sym_sizes().vec();
    shape.end()[-2] = y.sym_size(-2);
    shape.end()[-1] = y.sym_size(-1);
    return shape;
  }

  Tensor Positions(const Tensor& y) const {
    const Tensor flat = indices_.clamp_min(0).flatten(-2).unsqueeze(-1);
    std::vector<c10::SymInt> shape = flat.sym_sizes().vec();
    shape.back() = y.sym_size(-1);
    return flat.expand_symint(shape);
  }

  Tensor indices_;
  Tensor missing_;
};

const auto& KnnBackwardOperator() {
  static const auto op = FindOperator<decltype(KnnBackwardKernel)>("calipers::knn_backward");
  return op;
}

// A gradient that is itself differentiated is composed, at the price of a copy of the chosen rows.
TensorPair KnnBackwardAutograd(const Tensor& grad, const Tensor& x, const Tensor& y, int64_t metric,
                               double p, const Tensor& indices, std::array<bool, 2> wanted) {
  if (!NeedsDerivatives(grad, x, y)) {
    return BelowAutograd(KnnBackwardOperator(), grad, x, y, metric, p, indices, wanted);
  }
  const auto [grad_x, grad_y] = ChosenPairs(indices).Gradients(grad, x, y, metric, p);
  return {wanted[0] ? grad_x : Tensor(), wanted[1] ? grad_y : Tensor()};
}

// For inputs (x, y), and outputs (distances, indices) of x and maybe then of y.
Derivatives NeighbourDerivatives(const char* name, int64_t metric, double p) {
  return {.name = name,
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                Tensors result(2);
                for (size_t own = 0, other = 1; own < grads.size() / 2; ++own, --other) {
                  if (!grads[2 * own].defined()) continue;
                  const auto [of_own, of_other] = KnnBackwardOperator().call(
                      grads[2 * own], saved[own], saved[other], metric, p, saved[3 + 2 * own],
                      {wanted[own], wanted[other]});
                  result[own] = SumOfDefined(result[own], of_own);
                  result[other] = SumOfDefined(result[other], of_other);
                }
                return result;
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                Tensors result(saved.size() - 2);
                for (size_t own = 0, other = 1; own < result.size() / 2; ++own, --other) {
                  result[2 * own] = ChosenPairs(saved[3 + 2 * own])
                                        .Tangent({saved[own], saved[other], tangents[own],
                                                  tangents[other], MetricOf(metric, p)});
                }
                return result;
              },
          .options = {static_cast<double>(metric), p},
          .saves_outputs = true};
}

TensorPair KnnAutograd(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                       const OptionalTensor& y_lengths, int64_t metric, double p, c10::SymInt k,
                       bool exclude_self) {
  static const auto op = FindOperator<decltype(KnnKernel)>("calipers::knn");
  const auto [distances, indices] =
      BelowAutograd(op, x, y, x_lengths, y_lengths, metric, p, std::move(k), exclude_self);
  if (NeedsDerivatives(x, y)) {
    Record({x, y}, {distances, indices}, NeighbourDerivatives("CalipersKnnBackward", metric, p));
  }
  return {distances, indices};
}

TensorQuad ChamferAutograd(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                           const OptionalTensor& y_lengths, int64_t metric, double p) {
  static const auto op = FindOperator<decltype(ChamferKernel)>("calipers::chamfer");
  TensorQuad found = BelowAutograd(op, x, y, x_lengths, y_lengths, metric, p);
  if (NeedsDerivatives(x, y)) {
    const auto& [x_distances, x_indices, y_distances, y_indices] = found;
    Record({x, y}, {x_distances, x_indices, y_distances, y_indices},
           NeighbourDerivatives("CalipersChamferBackward", metric, p));
  }
  return found;
}

void RegisterNeighbourKernels(torch::Library& library) {
  library.impl("knn", KnnKernel);
  library.impl("chamfer", ChamferKernel);
  library.impl("knn_backward", KnnBackwardKernel);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  const std::vector tags = {at::Tag::pt2_compliant_tag};
  library.def(
      "knn(Tensor x, Tensor y, Tensor? x_lengths, Tensor? y_lengths, int metric, float p, "
      "SymInt k, bool exclude_self) -> (Tensor, Tensor)",
      tags);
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

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  library.impl("knn", KnnAutograd);
  library.impl("chamfer", ChamferAutograd);
  library.impl("knn_backward", KnnBackwardAutograd);
}

}  // namespace calipers::adapter

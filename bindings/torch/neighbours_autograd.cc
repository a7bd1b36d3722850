// The derivatives of knn and Chamfer, for which the choice of neighbours is a constant.

#include "distance_calculus.h"
#include "neighbours.h"

namespace calipers::adapter {
namespace {

// For inputs (x, y), and outputs (distances, indices) of x and maybe then of y.
Derivatives NeighbourDerivatives(const char* name, int64_t metric, double p) {
  return {.name = name,
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                Tensors result(2);
                for (size_t own = 0, other = 1; own < grads.size() / 2; ++own, --other) {
                  if (!grads[2 * own].defined()) continue;
                  const auto [of_own, of_other] = Neighbours().knn_backward.call(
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
                  const MeasuredPairs pairs = {PairingKind::kChosen, MetricOf(metric, p),
                                               saved[own], saved[other], saved[3 + 2 * own]};
                  result[2 * own] = DistanceTangent(pairs, tangents[own], tangents[other]);
                }
                return result;
              },
          .options = {static_cast<double>(metric), p},
          .saves_outputs = true};
}

template <class... MaybeIndex>
struct KnnAutograd {
  static TensorPair Call(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                         const OptionalTensor& y_lengths, int64_t metric, double p, c10::SymInt k,
                         bool exclude_self, OptionalSize self_offset, const OptionalTensor& mask,
                         const MaybeIndex&... index) {
    static const auto op = FindSearch<KnnSignature<MaybeIndex...>, MaybeIndex...>("knn");
    const auto [distances, indices] =
        BelowAutograd(op, x, y, x_lengths, y_lengths, metric, p, std::move(k), exclude_self,
                      std::move(self_offset), mask, index...);
    if (NeedsDerivatives(x, y)) {
      Record({x, y}, {distances, indices}, NeighbourDerivatives("CalipersKnnBackward", metric, p));
    }
    return {distances, indices};
  }
};

TensorQuad ChamferAutograd(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                           const OptionalTensor& y_lengths, int64_t metric, double p) {
  TensorQuad found = BelowAutograd(Neighbours().chamfer, x, y, x_lengths, y_lengths, metric, p);
  if (NeedsDerivatives(x, y)) {
    const auto& [x_distances, x_indices, y_distances, y_indices] = found;
    Record({x, y}, {x_distances, x_indices, y_distances, y_indices},
           NeighbourDerivatives("CalipersChamferBackward", metric, p));
  }
  return found;
}

TensorPair KnnBackwardAutograd(const Tensor& grad, const Tensor& x, const Tensor& y, int64_t metric,
                               double p, const Tensor& indices, std::array<bool, 2> wanted) {
  const auto& op = Neighbours().knn_backward;
  TensorPair gradients = BelowAutograd(op, grad, x, y, metric, p, indices, wanted);
  if (!NeedsDerivatives(grad, x, y)) return gradients;
  RecordGradients(grad, {PairingKind::kChosen, MetricOf(metric, p), x, y, indices}, gradients,
                  [&](const Tensor& change, const Tensor& first, const Tensor& second) {
                    return op.call(change, first, second, metric, p, indices, wanted);
                  });
  return gradients;
}

}  // namespace

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  ImplementSearch<KnnAutograd>(library, "knn");
  library.impl("chamfer", ChamferAutograd);
  library.impl("knn_backward", KnnBackwardAutograd);
}

}  // namespace calipers::adapter

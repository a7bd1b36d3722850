// The derivatives of the distance operators. To a backward operator, `dist` is only a cache of
// cdist(x, y): derivatives go to the points, through it.

#include "distance_calculus.h"

namespace calipers::adapter {
namespace {

Tensor CdistAutograd(const Tensor& x, const OptionalTensor& optional_y, int64_t metric, double p) {
  const Tensor y = optional_y.value_or(Tensor());
  Tensor dist = BelowAutograd(Distances().cdist, x, optional_y, metric, p);
  if (!NeedsDerivatives(x, y)) return dist;
  Record({x, y}, {dist},
         {.name = "CalipersCdistBackward",
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                const auto [grad_x, grad_y] =
                    Distances().cdist_backward.call(grads[0], saved[0], IfDefined(saved[1]), metric,
                                                    p, saved[2], {wanted[0], wanted[1]});
                return Tensors{grad_x, grad_y};
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                const MeasuredPairs pairs = {PairingKind::kMatrix, MetricOf(metric, p), saved[0],
                                             saved[1]};
                return Tensors{DistanceTangent(pairs, tangents[0], tangents[1])};
              },
          .options = {static_cast<double>(metric), p},
          .saves_outputs = true});
  return dist;
}

Tensor PdistAutograd(const Tensor& x, int64_t metric, double p) {
  Tensor dist = BelowAutograd(Distances().pdist, x, metric, p);
  if (!NeedsDerivatives(x)) return dist;
  Record({x}, {dist},
         {.name = "CalipersPdistBackward",
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& /*wanted*/) {
                return Tensors{
                    Distances().pdist_backward.call(grads[0], saved[0], metric, p, saved[1])};
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                const MeasuredPairs pairs = {PairingKind::kCondensed, MetricOf(metric, p),
                                             saved[0]};
                return Tensors{DistanceTangent(pairs, tangents[0], {})};
              },
          .options = {static_cast<double>(metric), p},
          .saves_outputs = true});
  return dist;
}

TensorPair CdistBackwardAutograd(const Tensor& grad, const Tensor& x,
                                 const OptionalTensor& optional_y, int64_t metric, double p,
                                 const Tensor& dist, std::array<bool, 2> wanted) {
  const auto& op = Distances().cdist_backward;
  const Tensor y = optional_y.value_or(Tensor());
  TensorPair gradients = BelowAutograd(op, grad, x, optional_y, metric, p, dist, wanted);
  if (!NeedsDerivatives(grad, x, y)) return gradients;
  RecordGradients(grad, {PairingKind::kMatrix, MetricOf(metric, p), x, y, {}, {}, dist.detach()},
                  gradients, [&](const Tensor& change, const Tensor& first, const Tensor& second) {
                    return op.call(change, first, IfDefined(second), metric, p, dist, wanted);
                  });
  return gradients;
}

Tensor PdistBackwardAutograd(const Tensor& grad, const Tensor& x, int64_t metric, double p,
                             const Tensor& dist) {
  const auto& op = Distances().pdist_backward;
  Tensor grad_x = BelowAutograd(op, grad, x, metric, p, dist);
  if (!NeedsDerivatives(grad, x)) return grad_x;
  RecordGradients(grad, {PairingKind::kCondensed, MetricOf(metric, p), x}, {grad_x, Tensor()},
                  [&](const Tensor& change, const Tensor& points, const Tensor& /*absent*/) {
                    return TensorPair(op.call(change, points, metric, p, dist), Tensor());
                  });
  return grad_x;
}

}  // namespace

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  library.impl("cdist", CdistAutograd);
  library.impl("pdist", PdistAutograd);
  library.impl("cdist_backward", CdistBackwardAutograd);
  library.impl("pdist_backward", PdistBackwardAutograd);
}

}  // namespace calipers::adapter

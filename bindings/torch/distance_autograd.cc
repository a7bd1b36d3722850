// The derivatives of the distance operators. To a backward operator, `dist` is only a cache of
// cdist(x, y): derivatives go to the points, through it.

#include "autograd.h"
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
                return Tensors{DistanceTangent(
                    {saved[0], saved[1], tangents[0], tangents[1], MetricOf(metric, p)})};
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
                return Tensors{Condense(
                    DistanceTangent({saved[0], {}, tangents[0], {}, MetricOf(metric, p)}))};
              },
          .options = {static_cast<double>(metric), p},
          .saves_outputs = true});
  return dist;
}

// For inputs (grad, x, y) and outputs (grad_x, grad_y), in the matrix form of either operator.
Derivatives SecondDerivatives(calipers_metric metric, bool condensed) {
  const auto matrix_of = [=](const Tensor& grad, const Tensor& x) {
    return condensed ? UpperTriangle(grad, x.sym_size(-2).guard_int(__FILE__, __LINE__)) : grad;
  };
  return {.name = "CalipersDistanceBackwardBackward",
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                const Motion motion = {saved[1], saved[2], grads[0], grads[1], metric};
                Tensors result(3);
                if (wanted[0]) {
                  result[0] =
                      condensed ? Condense(DistanceTangent(motion)) : DistanceTangent(motion);
                }
                if (wanted[1] || wanted[2]) {
                  std::tie(result[1], result[2]) =
                      HessianProduct(matrix_of(saved[0], saved[1]), motion);
                }
                return result;
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                const Tensor& x = saved[1];
                const OptionalTensor y = IfDefined(saved[2]);
                TensorPair linear;
                TensorPair bent;
                if (tangents[0].defined()) {
                  linear = Distances().cdist_backward.call(
                      matrix_of(tangents[0], x), x, y, metric.kind, metric.p,
                      Distances().cdist.call(x, y, metric.kind, metric.p), {true, true});
                }
                if (tangents[1].defined() || tangents[2].defined()) {
                  bent = HessianProduct(matrix_of(saved[0], x),
                                        {x, saved[2], tangents[1], tangents[2], metric});
                }
                return Tensors{SumOfDefined(std::get<0>(linear), std::get<0>(bent)),
                               SumOfDefined(std::get<1>(linear), std::get<1>(bent))};
              },
          .options = {static_cast<double>(metric.kind), metric.p, condensed ? 1.0 : 0.0}};
}

TensorPair CdistBackwardAutograd(const Tensor& grad, const Tensor& x,
                                 const OptionalTensor& optional_y, int64_t metric, double p,
                                 const Tensor& dist, std::array<bool, 2> wanted) {
  const Tensor y = optional_y.value_or(Tensor());
  const auto [grad_x, grad_y] =
      BelowAutograd(Distances().cdist_backward, grad, x, optional_y, metric, p, dist, wanted);
  if (NeedsDerivatives(grad, x, y)) {
    Record({grad, x, y}, {grad_x, grad_y}, SecondDerivatives(MetricOf(metric, p), false));
  }
  return {grad_x, grad_y};
}

Tensor PdistBackwardAutograd(const Tensor& grad, const Tensor& x, int64_t metric, double p,
                             const Tensor& dist) {
  Tensor grad_x = BelowAutograd(Distances().pdist_backward, grad, x, metric, p, dist);
  if (NeedsDerivatives(grad, x)) {
    Record({grad, x, {}}, {grad_x, {}}, SecondDerivatives(MetricOf(metric, p), true));
  }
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

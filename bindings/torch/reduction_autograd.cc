// The derivatives of reductions. To the backward operator, `out` is only a cache of the result:
// derivatives go to the inputs, through it.

#include <ATen/ops/ones_like.h>

#include "autograd.h"
#include "reduction.h"
#include "reduction_calculus.h"

namespace calipers::adapter {
namespace {

// Both operators record x, y, values, scale and the two lengths first, and then their own `grad`.
struct ReductionRules {
  ReductionPoint Curvature(const Tensors& saved, const Tensor& grad,
                           const ReductionPoint& direction) const {
    return HessianProductAt({saved[0], grad, saved[1], saved[2], saved[3]}, direction,
                            {IfDefined(saved[4]), IfDefined(saved[5]), kind, MetricOf(metric, p)});
  }

  // Sums each over the batches that its input is broadcast to.
  static Tensors ToInputs(const Tensors& gradients, const Tensors& saved, const Wanted& wanted) {
    Tensors result(wanted.size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (wanted[i]) result[i] = gradients[i].sum_to_size_symint(saved[i].sym_sizes());
    }
    return result;
  }

  Derivatives OfResult() const {
    return {.name = "CalipersReduceBackward",
            .backward =
                [*this](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                  const auto [x, y, values, scale] = Reductions().reduce_backward.call(
                      grads[0], saved[6], saved[0], saved[1], saved[2], saved[3],
                      IfDefined(saved[4]), IfDefined(saved[5]), kind, metric, p,
                      {wanted[0], wanted[1], wanted[2], wanted[3]});
                  return ToInputs({x, y, values, scale}, saved, wanted);
                },
            .forward =
                [*this](const Tensors& saved, const Tensors& tangents) {
                  const ReductionPoint direction = {
                      tangents[0], {}, tangents[1], tangents[2], tangents[3]};
                  return Tensors{Curvature(saved, at::ones_like(saved[6]), direction).grad.clone()};
                },
            .options = {static_cast<double>(metric), p, static_cast<double>(kind)},
            .saves_outputs = true};
  }

  Derivatives OfGradients() const {
    return {.name = "CalipersReduceBackwardBackward",
            .backward =
                [*this](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                  const auto [x, grad, y, values, scale] =
                      Curvature(saved, saved[6], {grads[0], {}, grads[1], grads[2], grads[3]});
                  Tensors result = ToInputs({x, y, values, scale}, saved, wanted);
                  result[6] = grad;
                  return result;
                },
            .forward =
                [*this](const Tensors& saved, const Tensors& tangents) {
                  const auto [x, grad, y, values, scale] =
                      Curvature(saved, saved[6],
                                {tangents[0], tangents[6], tangents[1], tangents[2], tangents[3]});
                  return Tensors{x.clone(), y.clone(), values.clone(), scale.clone()};
                },
            .options = {static_cast<double>(metric), p, static_cast<double>(kind)}};
  }

  int64_t kind, metric;
  double p;
};

Tensor ReduceAutograd(const Tensor& x, const Tensor& y, const Tensor& values, const Tensor& scale,
                      const OptionalTensor& x_lengths, const OptionalTensor& y_lengths,
                      int64_t kind, int64_t metric, double p) {
  Tensor out = BelowAutograd(Reductions().reduce, x, y, values, scale, x_lengths, y_lengths, kind,
                             metric, p);
  if (NeedsDerivatives(x, y, values, scale)) {
    Record({x, y, values, scale, x_lengths.value_or(Tensor()), y_lengths.value_or(Tensor())}, {out},
           ReductionRules{kind, metric, p}.OfResult());
  }
  return out;
}

TensorQuad ReduceBackwardAutograd(const Tensor& grad, const Tensor& out, const Tensor& x,
                                  const Tensor& y, const Tensor& values, const Tensor& scale,
                                  const OptionalTensor& x_lengths, const OptionalTensor& y_lengths,
                                  int64_t kind, int64_t metric, double p,
                                  std::array<bool, 4> wanted) {
  TensorQuad gradients = BelowAutograd(Reductions().reduce_backward, grad, out, x, y, values, scale,
                                       x_lengths, y_lengths, kind, metric, p, wanted);
  if (NeedsDerivatives(grad, x, y, values, scale)) {
    const auto& [of_x, of_y, of_values, of_scale] = gradients;
    Record({x, y, values, scale, x_lengths.value_or(Tensor()), y_lengths.value_or(Tensor()), grad},
           {of_x, of_y, of_values, of_scale}, ReductionRules{kind, metric, p}.OfGradients());
  }
  return gradients;
}

}  // namespace

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  library.impl("reduce", ReduceAutograd);
  library.impl("reduce_backward", ReduceBackwardAutograd);
}

}  // namespace calipers::adapter

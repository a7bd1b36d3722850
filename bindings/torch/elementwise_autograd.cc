// The derivatives of the elementwise operators. Autograd itself sums a gradient over broadcast
// dimensions and gives it the input's dtype.

#include <ATen/TensorOperators.h>
#include <ATen/ops/real.h>
#include <ATen/ops/zeros_like.h>

#include "autograd.h"
#include "elementwise.h"

namespace calipers::adapter {
namespace {

Tensor RealIfInputIs(const Tensor& grad, const Tensor& input) {
  return grad.is_complex() && !input.is_complex() ? at::real(grad) : grad;
}

// A rounded quotient is flat.
Derivatives DivDerivatives(bool rounds, at::ScalarType type) {
  return {.name = "CalipersDivBackward",
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                const Tensor& a = saved[0];
                const Tensor& b = saved[1];
                Tensors result(2);
                for (const int i : {0, 1}) {
                  if (!wanted[i]) continue;
                  result[i] = rounds   ? at::zeros_like(saved[i])
                              : i == 0 ? RealIfInputIs(grads[0] / b.conj(), a)
                                       : RealIfInputIs(-grads[0] * (a / b / b).conj(), b);
                }
                return result;
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                const Tensor& b = saved[1];
                const Tensor quotient = saved[0] / b;
                Tensor change = at::zeros_like(quotient, type);
                if (rounds) return Tensors{change};
                if (tangents[0].defined()) change = change + tangents[0];
                if (tangents[1].defined()) change = change - tangents[1] * quotient;
                return Tensors{(change / b).to(type)};
              },
          .options = {rounds ? 1.0 : 0.0}};
}

Tensor DivAutograd(const Tensor& a, const Tensor& b, int64_t rounding,
                   std::array<bool, 2> numbers) {
  Tensor out = BelowAutograd(Elementwise().div, a, b, rounding, numbers);
  if (!NeedsDerivatives(a, b)) return out;
  Record({a, b}, {out}, DivDerivatives(rounding != CALIPERS_ROUND_NONE, out.scalar_type()));
  return out;
}

Tensor CastAutograd(const Tensor& x, at::ScalarType dtype, bool saturate) {
  Tensor out = BelowAutograd(Elementwise().cast, x, dtype, saturate);
  if (!NeedsDerivatives(x) || c10::isIntegralType(dtype, true)) return out;
  const at::ScalarType source = x.scalar_type();
  Record({x}, {out},
         {.name = "CalipersCastBackward",
          .backward =
              [=](const Tensors& /*saved*/, const Tensors& grads, const Wanted& /*wanted*/) {
                return Tensors{Elementwise().cast.call(grads[0], source, false)};
              },
          .forward =
              [=](const Tensors& /*saved*/, const Tensors& tangents) {
                return Tensors{Elementwise().cast.call(tangents[0], dtype, false)};
              },
          .options = {static_cast<double>(source)},
          .saves_inputs = false});
  return out;
}

Tensor AcosAutograd(const Tensor& x) {
  Tensor out = BelowAutograd(Elementwise().acos, x);
  if (NeedsDerivatives(x)) RecordAcos(x, out);
  return out;
}

// `change` times the slope of acos. It may be of a kind that our operator does not take.
Tensor TimesSlope(const Tensor& change, const Tensor& x) {
  if (SuitsOurOperators(change) && change.scalar_type() == x.scalar_type()) {
    return Elementwise().acos_backward.call(change, x);
  }
  return change * -((1 - x) * (1 + x)).rsqrt();
}

// The derivative of acos_backward(grad, x) by x.
Tensor Curvature(const Tensor& grad, const Tensor& x) {
  return TimesSlope(grad, x) * x / ((1 - x) * (1 + x));
}

Tensor AcosBackwardAutograd(const Tensor& grad, const Tensor& x) {
  Tensor out = BelowAutograd(Elementwise().acos_backward, grad, x);
  if (!NeedsDerivatives(grad, x)) return out;
  Record({grad, x}, {out},
         {.name = "CalipersAcosBackwardBackward",
          .backward =
              [](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                return Tensors{wanted[0] ? TimesSlope(grads[0], saved[1]) : Tensor(),
                               wanted[1] ? grads[0] * Curvature(saved[0], saved[1]) : Tensor()};
              },
          .forward =
              [](const Tensors& saved, const Tensors& tangents) {
                const Tensor& point = saved[1];
                return Tensors{SumOfDefined(
                    tangents[0].defined() ? TimesSlope(tangents[0], point) : Tensor(),
                    tangents[1].defined() ? tangents[1] * Curvature(saved[0], point) : Tensor())};
              }});
  return out;
}

}  // namespace

void RecordAcos(const Tensor& x, const Tensor& out) {
  static const Derivatives derivatives = {
      .name = "CalipersAcosBackward",
      .backward = [](const Tensors& saved, const Tensors& grads,
                     const Wanted& /*wanted*/) { return Tensors{TimesSlope(grads[0], saved[0])}; },
      .forward =
          [](const Tensors& saved, const Tensors& tangents) {
            return Tensors{TimesSlope(tangents[0], saved[0])};
          }};
  Record({x}, {out}, derivatives);
}

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  library.impl("div", DivAutograd);
  library.impl("cast", CastAutograd);
  library.impl("acos", AcosAutograd);
  library.impl("acos_backward", AcosBackwardAutograd);
}

}  // namespace calipers::adapter

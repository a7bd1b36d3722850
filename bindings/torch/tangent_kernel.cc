#include "tangent_kernel.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/aminmax.h>
#include <ATen/ops/stack.h>

#include "autograd.h"
#include "distance.h"

namespace calipers::adapter {
namespace {

Counter tangent_calls("cdist_tangent");

bool SuitsTangentKernel(const MeasuredPairs& pairs, const Tensor& grad, const Tensor& dx,
                        const Tensor& dy) {
  for (const Tensor* tensor : {&grad, &pairs.x, &pairs.y, &pairs.dist, &dx, &dy}) {
    if (tensor->defined() && (at::isTensorSubclassLike(*tensor) || tensor->_is_zerotensor()))
      return false;
  }
  const calipers_metric_kind kind = pairs.metric.kind;
  // With one column a norm has no curvature, and the kernel would give rounding errors for that.
  return (kind == CALIPERS_MINKOWSKI || kind == CALIPERS_SQEUCLIDEAN) &&
         !NeedsDerivatives(grad, pairs.x, pairs.y, dx, dy) && grad.numel() > 0 &&
         pairs.x.size(-1) > 1 && pairs.x.numel() > 0 && (!pairs.y.defined() || pairs.y.numel() > 0);
}

// The kernel gives no wrong number where its inputs are not all tiny, but may give NaN or infinity.
bool AreModerate(at::TensorList inputs, at::TensorList results) {
  Tensors extremes;
  for (const Tensor& input : inputs) {
    const auto [least, most] = at::aminmax(input);
    extremes.insert(extremes.end(), {least, most});
  }
  for (const Tensor& result : results) {
    if (result.defined()) extremes.push_back(result.sum());
  }
  const Tensor found = at::stack(extremes).to(at::kCPU, at::kDouble);
  const std::span values(found.const_data_ptr<double>(), extremes.size());
  const double least_size = inputs[0].scalar_type() == at::kDouble ? 0x1p-300 : 0x1p-40;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double size = std::max(-values[2 * i], values[2 * i + 1]);
    if (size > 0 && size < least_size) return false;
  }
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

}  // namespace

std::optional<SecondDerivatives> TryTangentKernel(const MeasuredPairs& pairs, const Tensor& grad,
                                                  const Tensor& dx, const Tensor& dy,
                                                  bool wants_rates) {
  if (!SuitsTangentKernel(pairs, grad, dx, dy)) return std::nullopt;
  const at::ScalarType dtype = pairs.x.scalar_type();
  const auto widened = [&](const Tensor& tensor) {
    return tensor.to(c10::promoteTypes(dtype, at::kFloat)).resolve_neg();
  };
  const bool self = !pairs.y.defined();
  const Tensor own_dx = widened(OrZeros(dx, pairs.x)),
               own_dy = self ? own_dx : widened(OrZeros(dy, pairs.y));
  const auto pairing = PairingOf(pairs);
  const Tensor x = pairing->SpreadX(widened(pairs.x)),
               y = pairing->SpreadY(widened(self ? pairs.x : pairs.y));
  const bool keeps_saved = pairs.dist.defined() && pairs.dist.scalar_type() == x.scalar_type();
  const Tensor dist =
      keeps_saved ? pairs.dist : Distances().cdist.call(x, y, pairs.metric.kind, pairs.metric.p);
  const Tensor weights = wants_rates ? pairing->ToMatrices(widened(grad)) : Tensor();
  const auto rates_of = [&](const Tensor& points) {
    std::vector<int64_t> shape = dist.sizes().vec();
    std::ranges::copy(points.sizes().slice(points.dim() - 2), shape.end() - 2);
    return wants_rates ? Empty(shape, points) : Tensor();
  };
  const Tensor tangent = Empty(dist.sizes(), dist), of_x = rates_of(x), of_y = rates_of(y);
  RunWith(DistanceBackwardThreads(x), x.device(), calipers_plan_cdist_tangent, Input(weights).get(),
          Input(x).get(), Input(y).get(), pairs.metric, Input(dist).get(),
          Input(pairing->SpreadX(own_dx)).get(), Input(pairing->SpreadY(own_dy)).get(),
          Output(tangent).get(), Output(of_x).get(), Output(of_y).get());

  SecondDerivatives found = {pairing->FromMatrices(tangent), {}, {}};
  if (!AreModerate({own_dx, own_dy, wants_rates ? weights : own_dx}, {found.tangent, of_x, of_y}))
    return std::nullopt;
  tangent_calls.Served();
  found.tangent = found.tangent.to(dtype);
  if (!wants_rates) return found;
  const Tensor x_part = pairing->CollectX(of_x.sum_to_size(x.sizes())),
               y_part = pairing->CollectY(of_y.sum_to_size(y.sizes()));
  found.of_x = (self ? x_part + y_part : x_part).to(dtype);
  if (!self) found.of_y = y_part.to(dtype);
  return found;
}

}  // namespace calipers::adapter

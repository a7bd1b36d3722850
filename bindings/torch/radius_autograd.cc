// The derivatives of the radius search, for which the choice of neighbours is a constant.

#include "distance_calculus.h"
#include "radius.h"

namespace calipers::adapter {
namespace {

const auto& RadiusBackwardOperator() {
  static const auto op = FindOperator<RadiusBackwardSignature>("calipers::radius_backward");
  return op;
}

// For inputs (x, y), and outputs (distances, indices, offsets).
Derivatives RadiusDerivatives(int64_t metric, double p) {
  return {
      .name = "CalipersRadiusBackward",
      .backward =
          [=](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
            if (!grads[0].defined()) return Tensors(2);
            const auto [grad_x, grad_y] =
                RadiusBackwardOperator().call(grads[0], saved[0], saved[1], metric, p, saved[4],
                                              saved[3], {wanted[0], wanted[1]});
            return Tensors{grad_x, grad_y};
          },
      .forward =
          [=](const Tensors& saved, const Tensors& tangents) {
            const MeasuredPairs pairs = {
                PairingKind::kListed, MetricOf(metric, p), saved[0], saved[1], saved[3], saved[4]};
            return Tensors{DistanceTangent(pairs, tangents[0], tangents[1]), {}, {}};
          },
      .options = {static_cast<double>(metric), p},
      .saves_outputs = true};
}

template <class... MaybeIndex>
struct RadiusAutograd {
  static TensorLists Call(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                          const OptionalTensor& y_lengths, int64_t metric, double p, double r,
                          OptionalSize max_neighbours, bool exclude_self, OptionalSize self_offset,
                          const OptionalTensor& mask, const MaybeIndex&... index) {
    static const auto op = FindSearch<RadiusSignature<MaybeIndex...>, MaybeIndex...>("radius");
    TensorLists found =
        BelowAutograd(op, x, y, x_lengths, y_lengths, metric, p, r, std::move(max_neighbours),
                      exclude_self, std::move(self_offset), mask, index...);
    if (NeedsDerivatives(x, y)) {
      const auto& [distances, indices, offsets] = found;
      Record({x, y}, {distances, indices, offsets}, RadiusDerivatives(metric, p));
    }
    return found;
  }
};

TensorPair RadiusBackwardAutograd(const Tensor& grad, const Tensor& x, const Tensor& y,
                                  int64_t metric, double p, const Tensor& offsets,
                                  const Tensor& indices, std::array<bool, 2> wanted) {
  const auto& op = RadiusBackwardOperator();
  TensorPair gradients = BelowAutograd(op, grad, x, y, metric, p, offsets, indices, wanted);
  if (!NeedsDerivatives(grad, x, y)) return gradients;
  RecordGradients(grad, {PairingKind::kListed, MetricOf(metric, p), x, y, indices, offsets},
                  gradients, [&](const Tensor& change, const Tensor& first, const Tensor& second) {
                    return op.call(change, first, second, metric, p, offsets, indices, wanted);
                  });
  return gradients;
}

}  // namespace

TORCH_LIBRARY_IMPL(calipers, Autograd, library) {
  ImplementSearch<RadiusAutograd>(library, "radius");
  library.impl("radius_backward", RadiusBackwardAutograd);
  for (const char* name : {"radius_offsets", "_indexed_radius_offsets"}) {
    library.impl(name, torch::CppFunction::makeFallthrough());
  }
}

}  // namespace calipers::adapter

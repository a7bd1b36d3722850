// Sends unchanged torch.cdist and torch.pdist calls to our operators.
//
// Both are composite: stock picks a formula above autograd and vmap, so that is where we step in.
// The raw operators beneath them are replaced too, for graphs that were traced down to them.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_cdist_backward_cpu_dispatch.h>
#include <ATen/ops/_cdist_backward_ops.h>
#include <ATen/ops/_cdist_forward_cpu_dispatch.h>
#include <ATen/ops/_cdist_forward_ops.h>
#include <ATen/ops/_euclidean_dist_compositeexplicitautograd_dispatch.h>
#include <ATen/ops/_euclidean_dist_ops.h>
#include <ATen/ops/_pdist_backward_cpu_dispatch.h>
#include <ATen/ops/_pdist_backward_ops.h>
#include <ATen/ops/_pdist_forward_cpu_dispatch.h>
#include <ATen/ops/_pdist_forward_ops.h>
#include <ATen/ops/cdist_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/pdist_compositeimplicitautograd_dispatch.h>

#include "distance.h"

namespace calipers::adapter {
namespace {

using c10::DispatchKey;

template <DispatchKey kDevice>
void InstallCdist(torch::Library& aten);
template <DispatchKey kDevice>
void InstallPdist(torch::Library& aten);

Reroutable cdist_feature("cdist", InstallCdist<DispatchKey::CPU>, InstallCdist<DispatchKey::CUDA>);
Reroutable pdist_feature("pdist", InstallPdist<DispatchKey::CPU>, InstallPdist<DispatchKey::CUDA>);

constexpr const char* kNotPoints =
    "the points are not plain float tensors of up to 16 dimensions on a device with a back end";

bool ArePoints(const Tensor& points) {
  const at::ScalarType type = points.scalar_type();
  return IsReroutable(points) &&
         (type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16);
}

bool ServesCdist(const Tensor& x, const Tensor& y, Counter& counter) {
  return cdist_feature.enabled(x.is_cuda()) &&
         counter.Admit(ArePoints(x) && ArePoints(y), kNotPoints, x, y) &&
         counter.Admit(x.device() == y.device(), "the points are on different devices", x, y) &&
         counter.Admit(
             x.scalar_type() == y.scalar_type() || (x.sym_numel() != 0 && y.sym_numel() != 0),
             "only stock lets dtypes differ if there is nothing to compute", x, y);
}

bool ServesPdist(const Tensor& x, Counter& counter) {
  if (!pdist_feature.enabled(x.is_cuda()) || !counter.Admit(ArePoints(x), kNotPoints, x))
    return false;
  TORCH_CHECK(x.dim() == 2, "pdist only supports 2D tensors, got: ", x.dim(), "D");
  return true;
}

// Every compute_mode is equally exact.
Tensor ExactCdist(const Tensor& x, const Tensor& y, double p, std::optional<int64_t> mode = {}) {
  TORCH_CHECK(!mode || (*mode >= 0 && *mode <= 2), "cdist: compute_mode is ", *mode,
              ", but must be 0, 1 or 2");
  return Distances().cdist.call(x, x.is_same(y) ? OptionalTensor() : y, CALIPERS_MINKOWSKI, p);
}

// These are like a DeviceKernel, for the operators above autograd.
struct CompositeCdist {
  static constexpr auto Stock = at::compositeimplicitautograd::cdist;
};
struct CompositePdist {
  static constexpr auto Stock = at::compositeimplicitautograd::pdist;
};

template <class Kernel>
Tensor CdistOverride(const Tensor& x, const Tensor& y, double p, std::optional<int64_t> mode) {
  return ServesCdist(x, y, cdist_calls) ? ExactCdist(x, y, p, mode) : Kernel::Stock(x, y, p, mode);
}

Tensor EuclideanOverride(const Tensor& x, const Tensor& y) {
  if (ServesCdist(x, y, cdist_calls)) return ExactCdist(x, y, 2);
  return at::compositeexplicitautograd::_euclidean_dist(x, y);
}

// Stock's gradient here is a matrix product, which cancels.
template <DispatchKey kAutograd>
Tensor EuclideanAutogradOverride(c10::DispatchKeySet keys, const Tensor& x, const Tensor& y) {
  if (cdist_feature.enabled(x.is_cuda()) && ArePoints(x) && ArePoints(y))
    return ExactCdist(x, y, 2);
  return StockKernelOf<at::_ops::_euclidean_dist, kAutograd>()(keys, x, y);
}

// Stock leaves the sum over broadcast batches to autograd.
template <class Kernel>
Tensor CdistBackwardOverride(const Tensor& grad, const Tensor& x, const Tensor& y, double p,
                             const Tensor& dist) {
  if (!ServesCdist(x, y, cdist_backward_calls)) return Kernel::Stock(grad, x, y, p, dist);
  calipers_tensor result;
  Check(calipers_infer_cdist(Input(x).get(), Input(y).get(), &result));
  result.shape[result.rank - 1] = x.size(-1);
  return std::get<0>(Distances().cdist_backward.call(grad, x.expand(ShapeOf(result)), y,
                                                     CALIPERS_MINKOWSKI, p, dist, {true, false}));
}

template <class Kernel>
Tensor PdistOverride(const Tensor& x, double p) {
  return ServesPdist(x, pdist_calls) ? Distances().pdist.call(x, CALIPERS_MINKOWSKI, p)
                                     : Kernel::Stock(x, p);
}

template <class Kernel>
Tensor PdistBackwardOverride(const Tensor& grad, const Tensor& x, double p, const Tensor& dist) {
  if (!ServesPdist(x, pdist_backward_calls)) return Kernel::Stock(grad, x, p, dist);
  return Distances().pdist_backward.call(grad, x, CALIPERS_MINKOWSKI, p, dist);
}

template <class Function>
void ReplaceComposite(torch::Library& aten, const char* name, Function function) {
  aten.impl(name, DispatchKey::CompositeImplicitAutograd, function);
  aten.impl(name, DispatchKey::FuncTorchBatchedDecomposition, function);
}

template <DispatchKey kDevice>
void InstallCdist(torch::Library& aten) {
  using Forward = DeviceKernel<kDevice, at::_ops::_cdist_forward, at::cpu::_cdist_forward>;
  using Backward = DeviceKernel<kDevice, at::_ops::_cdist_backward, at::cpu::_cdist_backward>;
  constexpr DispatchKey kAutograd = AutogradKeyOf(kDevice);
  StockKernelOf<at::_ops::_euclidean_dist, kAutograd>();
  ReplaceComposite(aten, "cdist", TORCH_FN(CdistOverride<CompositeCdist>));
  Forward::Replace(aten, TORCH_FN(CdistOverride<Forward>));
  Backward::Replace(aten, TORCH_FN(CdistBackwardOverride<Backward>));
  aten.impl("_euclidean_dist", kDevice, TORCH_FN(EuclideanOverride));
  aten.impl("_euclidean_dist", kAutograd, TORCH_FN(EuclideanAutogradOverride<kAutograd>));
}

template <DispatchKey kDevice>
void InstallPdist(torch::Library& aten) {
  using Forward = DeviceKernel<kDevice, at::_ops::_pdist_forward, at::cpu::_pdist_forward>;
  using Backward = DeviceKernel<kDevice, at::_ops::_pdist_backward, at::cpu::_pdist_backward>;
  ReplaceComposite(aten, "pdist", TORCH_FN(PdistOverride<CompositePdist>));
  Forward::Replace(aten, TORCH_FN(PdistOverride<Forward>));
  Backward::Replace(aten, TORCH_FN(PdistBackwardOverride<Backward>));
}

}  // namespace
}  // namespace calipers::adapter

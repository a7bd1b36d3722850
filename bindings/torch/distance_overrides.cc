// Sends unchanged torch.cdist and torch.pdist calls to our operators.
//
// Both are composite: stock picks a formula above autograd and vmap, so that is where we step in.
// The raw operators beneath them are replaced too, for graphs that were traced down to them.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_cdist_backward_cpu_dispatch.h>
#include <ATen/ops/_cdist_forward_cpu_dispatch.h>
#include <ATen/ops/_euclidean_dist_compositeexplicitautograd_dispatch.h>
#include <ATen/ops/_pdist_backward_cpu_dispatch.h>
#include <ATen/ops/_pdist_forward_cpu_dispatch.h>
#include <ATen/ops/cdist_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/pdist_compositeimplicitautograd_dispatch.h>

#include "distance.h"

namespace calipers::adapter {
namespace {

using c10::DispatchKey;

void InstallCdist(torch::Library& aten);
void InstallPdist(torch::Library& aten);

Feature cdist_feature("cdist", InstallCdist);
Feature pdist_feature("pdist", InstallPdist);

constexpr const char* kNotPoints =
    "the points are not plain float tensors of up to 16 dimensions on a device with a back end";

bool ArePoints(const Tensor& points) {
  const at::ScalarType type = points.scalar_type();
  return IsReroutable(points) &&
         (type == at::kFloat || type == at::kDouble || type == at::kHalf || type == at::kBFloat16);
}

bool ServesCdist(const Tensor& x, const Tensor& y, Counter& counter) {
  return cdist_feature.enabled() && counter.Admit(ArePoints(x) && ArePoints(y), kNotPoints, x, y) &&
         counter.Admit(
             x.scalar_type() == y.scalar_type() || (x.sym_numel() != 0 && y.sym_numel() != 0),
             "only stock lets dtypes differ if there is nothing to compute", x, y);
}

bool ServesPdist(const Tensor& x, Counter& counter) {
  if (!pdist_feature.enabled() || !counter.Admit(ArePoints(x), kNotPoints, x)) return false;
  TORCH_CHECK(x.dim() == 2, "pdist only supports 2D tensors, got: ", x.dim(), "D");
  return true;
}

// Every compute_mode is equally exact.
Tensor ExactCdist(const Tensor& x, const Tensor& y, double p, std::optional<int64_t> mode = {}) {
  TORCH_CHECK(!mode || (*mode >= 0 && *mode <= 2), "cdist: compute_mode is ", *mode,
              ", but must be 0, 1 or 2");
  return Distances().cdist.call(x, x.is_same(y) ? OptionalTensor() : y, CALIPERS_MINKOWSKI, p);
}

template <auto kStock>
Tensor CdistOverride(const Tensor& x, const Tensor& y, double p, std::optional<int64_t> mode) {
  return ServesCdist(x, y, cdist_calls) ? ExactCdist(x, y, p, mode) : kStock(x, y, p, mode);
}

Tensor EuclideanOverride(const Tensor& x, const Tensor& y) {
  if (ServesCdist(x, y, cdist_calls)) return ExactCdist(x, y, 2);
  return at::compositeexplicitautograd::_euclidean_dist(x, y);
}

const StockKernel& StockEuclideanAutograd() {
  static const StockKernel kernel("aten::_euclidean_dist", "", DispatchKey::AutogradCPU);
  return kernel;
}

// Stock's gradient here is a matrix product, which cancels.
Tensor EuclideanAutogradOverride(c10::DispatchKeySet keys, const Tensor& x, const Tensor& y) {
  if (cdist_feature.enabled() && ArePoints(x) && ArePoints(y)) return ExactCdist(x, y, 2);
  return StockEuclideanAutograd()(keys, x, y);
}

// Stock leaves the sum over broadcast batches to autograd.
Tensor CdistBackwardOverride(const Tensor& grad, const Tensor& x, const Tensor& y, double p,
                             const Tensor& dist) {
  if (!ServesCdist(x, y, cdist_backward_calls))
    return at::cpu::_cdist_backward(grad, x, y, p, dist);
  calipers_tensor result;
  Check(calipers_infer_cdist(Input(x).get(), Input(y).get(), &result));
  result.shape[result.rank - 1] = x.size(-1);
  return std::get<0>(Distances().cdist_backward.call(grad, x.expand(ShapeOf(result)), y,
                                                     CALIPERS_MINKOWSKI, p, dist, {true, false}));
}

template <auto kStock>
Tensor PdistOverride(const Tensor& x, double p) {
  return ServesPdist(x, pdist_calls) ? Distances().pdist.call(x, CALIPERS_MINKOWSKI, p)
                                     : kStock(x, p);
}

Tensor PdistBackwardOverride(const Tensor& grad, const Tensor& x, double p, const Tensor& dist) {
  if (!ServesPdist(x, pdist_backward_calls)) return at::cpu::_pdist_backward(grad, x, p, dist);
  return Distances().pdist_backward.call(grad, x, CALIPERS_MINKOWSKI, p, dist);
}

template <class Function>
void ReplaceComposite(torch::Library& aten, const char* name, Function function) {
  aten.impl(name, DispatchKey::CompositeImplicitAutograd, function);
  aten.impl(name, DispatchKey::FuncTorchBatchedDecomposition, function);
}

void InstallCdist(torch::Library& aten) {
  StockEuclideanAutograd();
  ReplaceComposite(aten, "cdist", TORCH_FN(CdistOverride<at::compositeimplicitautograd::cdist>));
  aten.impl("_cdist_forward", DispatchKey::CPU, TORCH_FN(CdistOverride<at::cpu::_cdist_forward>));
  aten.impl("_cdist_backward", DispatchKey::CPU, TORCH_FN(CdistBackwardOverride));
  aten.impl("_euclidean_dist", DispatchKey::CPU, TORCH_FN(EuclideanOverride));
  aten.impl("_euclidean_dist", DispatchKey::AutogradCPU, TORCH_FN(EuclideanAutogradOverride));
}

void InstallPdist(torch::Library& aten) {
  ReplaceComposite(aten, "pdist", TORCH_FN(PdistOverride<at::compositeimplicitautograd::pdist>));
  aten.impl("_pdist_forward", DispatchKey::CPU, TORCH_FN(PdistOverride<at::cpu::_pdist_forward>));
  aten.impl("_pdist_backward", DispatchKey::CPU, TORCH_FN(PdistBackwardOverride));
}

}  // namespace
}  // namespace calipers::adapter

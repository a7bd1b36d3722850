// L_0 is L, and L_(k+1)(Z, W) = W . gradient(L_k)(Z). One operator gives the gradient of any L_k,
// and the first half of the next one is its own derivative in both modes. Its kernel takes a few
// rows of x at a time, so neither autograd nor a tracer ever holds a matrix of pairs.

#include "reduction_calculus.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>
#include <c10/core/AutogradState.h>
#include <c10/core/StreamGuard.h>
#include <torch/csrc/autograd/autograd.h>

#include <future>
#include <numbers>

#include "autograd.h"
#include "moving_sets.h"

namespace calipers::adapter {
namespace {

// Z as three matrices: what each row of x has, what each row of y has, and one row of scales. Each
// further order doubles their columns.
using Stacked = std::array<Tensor, 3>;
using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

// Autograd keeps some dozens of tensors of this size.
constexpr int64_t kReducedSlabElements = int64_t{1} << 16;
constexpr int64_t kReducedSlabElementsOnGpu = int64_t{1} << 21;

// L_0 for the rows of x from `first_row` on, in float64.
class SlabLoss {
 public:
  SlabLoss(const ReductionOptions& options, int64_t depth, int64_t first_row)
      : options_(options), depth_(depth), first_row_(first_row) {}

  Tensor operator()(const Stacked& z) const {
    const bool in_logs = options_.kind == CALIPERS_LOGSUMEXP;
    const Tensor x = z[0].slice(-1, 0, depth_), grad = z[0].slice(-1, depth_);
    const Tensor y = z[1].slice(-1, 0, depth_), values = z[1].slice(-1, depth_);
    // Rows that are left out are replaced, as masking their results would leave 0 x NaN.
    const Tensor ignored = (grad == 0).all(-1, true) & x.isfinite().all(-1, true).logical_not();
    const Tensor no_x = ignored | Padding(x, options_.x_lengths, first_row_);
    Tensor no_y = Padding(y, options_.y_lengths, 0);
    if (in_logs) no_y = no_y | values.isneginf();
    const Tensor own = x.masked_fill(no_x, 1), others = y.masked_fill(no_y, 1);
    const Tensor kept = values.masked_fill(no_y, 0);
    const Tensor out =
        in_logs ? LogSumExp(own, others, kept, z[2], no_y) : Kernel(own, others, z[2]).matmul(kept);
    return (out.masked_fill(no_x, 0) * grad.masked_fill(no_x, 0)).sum();
  }

 private:
  // Marks rows as (..., rows, 1).
  static Tensor Padding(const Tensor& points, const OptionalTensor& lengths, int64_t first) {
    const int64_t end = first + points.size(-2);
    const Tensor rows = at::arange(first, end, points.options().dtype(at::kLong)).unsqueeze(-1);
    return lengths ? rows >= lengths->unsqueeze(-1).unsqueeze(-1) : rows >= end;
  }

  Tensor Kernel(const Tensor& x, const Tensor& y, const Tensor& lengthscale) const {
    // Columns come first, so that the innermost loops run along the rows of y.
    const Tensor gaps = x.mT().unsqueeze(-1) - y.mT().contiguous().unsqueeze(-2);
    const Tensor scaled = gaps * lengthscale.mT().unsqueeze(-1).reciprocal();
    const Tensor square = (scaled * scaled).sum(-3);
    if (options_.kind == CALIPERS_GAUSSIAN) return (square * -0.5).exp();
    // The root has no derivative at 0. A kink counts as flat there, and a Matern kernel is curved.
    const Tensor coincident = square == 0;
    const Tensor r = square.masked_fill(coincident, 1).sqrt();
    if (options_.kind == CALIPERS_ENERGY) return (-r).masked_fill(coincident, 0);
    if (options_.kind == CALIPERS_LAPLACE) return (-r).exp().masked_fill(coincident, 1);
    const bool smoother = options_.kind == CALIPERS_MATERN52;
    const Tensor t = r * std::sqrt(smoother ? 5.0 : 3.0);
    const Tensor polynomial = smoother ? 1 + t + square * (5.0 / 3) : 1 + t;
    return at::where(coincident, 1 - square * (smoother ? 5.0 / 6 : 1.5), polynomial * (-t).exp());
  }

  Tensor LogSumExp(const Tensor& x, const Tensor& y, const Tensor& bias, const Tensor& scale,
                   const Tensor& no_y) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const Tensor distances = Distances().cdist.call(x, y, options_.metric.kind, options_.metric.p);
    const Tensor exponents = (bias.mT() - scale * distances).masked_fill(no_y.mT(), -kInfinity);
    const Tensor peak = exponents.detach().amax(-1, true);
    const Tensor empty = peak.isneginf();
    return (exponents - peak.masked_fill(empty, 0)).exp().sum(-1, true).masked_fill(empty, 1).log();
  }

  const ReductionOptions& options_;
  int64_t depth_, first_row_;
};

Tensor Half(const Tensor& matrix, int64_t which) {
  const c10::SymInt columns = matrix.sym_size(-1) / 2;
  return matrix.slice_symint(-1, columns * which, columns * (which + 1));
}

Stacked GradientOfLoss(const SlabLoss& first_loss, const Stacked& z, int64_t order, bool recorded) {
  Tensor loss;
  if (order == 0) {
    loss = first_loss(z);
  } else {
    const Stacked point = {Half(z[0], 0), Half(z[1], 0), Half(z[2], 0)};
    const Stacked gradient = GradientOfLoss(first_loss, point, order - 1, true);
    for (size_t i = 0; i < z.size(); ++i)
      loss = SumOfDefined(loss, (gradient[i] * Half(z[i], 1)).sum());
  }
  const Tensors found = torch::autograd::grad({loss}, {z.begin(), z.end()}, {}, recorded, recorded,
                                              /*allow_unused=*/true);
  return {OrZeros(found[0], z[0]), OrZeros(found[1], z[1]), OrZeros(found[2], z[2])};
}

Stacked GradientBySlabs(const Stacked& z, const ReductionOptions& options, int64_t depth,
                        int64_t order) {
  const auto leaf = [](const Tensor& part) {
    return part.to(at::kDouble, false, true).requires_grad_();
  };
  Stacked total;
  for (size_t i = 0; i < z.size(); ++i)
    total[i] = at::zeros(z[i].sizes(), z[i].options().dtype(at::kDouble));
  const int64_t m = z[0].size(-2),
                pairs_per_row = z[1].numel() / std::max<int64_t>(z[1].size(-1), 1);
  if (pairs_per_row == 0) return total;
  const int64_t per_pair = options.kind == CALIPERS_LOGSUMEXP ? 1 : std::max<int64_t>(depth, 1);
  const int64_t step = std::max((z[0].is_cpu() ? kReducedSlabElements : kReducedSlabElementsOnGpu) /
                                    (pairs_per_row * per_pair),
                                int64_t{4});
  const Tensor others = leaf(z[1]), scales = leaf(z[2]);
  for (int64_t row = 0; row < m; row += step) {
    const Stacked slab = {leaf(z[0].slice(-2, row, row + step)), others, scales};
    const Stacked found = GradientOfLoss(SlabLoss(options, depth, row), slab, order, false);
    total[0].slice(-2, row, row + step).copy_(found[0]);
    total[1] += found[1];
    total[2] += found[2];
  }
  return total;
}

TensorTriple LossGradientKernel(const Tensor& of_x, const Tensor& of_y, const Tensor& scales,
                                const OptionalTensor& x_lengths, const OptionalTensor& y_lengths,
                                int64_t kind, int64_t metric, double p, c10::SymInt depth,
                                int64_t order) {
  const Stacked z = {of_x.detach(), of_y.detach(), scales.detach()};
  const ReductionOptions options = {x_lengths, y_lengths, kind, MetricOf(metric, p)};
  // A new thread has autograd on, and none of the caller's modes or hooks for saved tensors.
  // It keeps the caller's stream, and runs backward itself, as the GPU's own thread may be the
  // caller.
  const c10::Stream stream =
      c10::impl::VirtualGuardImpl(of_x.device().type()).getStream(of_x.device());
  const Stacked found = std::async(std::launch::async, [&] {
                          const c10::StreamGuard on_stream(stream);
                          c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
                          return GradientBySlabs(z, options, depth.expect_int(), order);
                        }).get();
  return {found[0].to(of_x.scalar_type()), found[1].to(of_y.scalar_type()),
          found[2].to(scales.scalar_type())};
}

const auto& LossGradient() {
  static const auto op =
      FindOperator<decltype(LossGradientKernel)>("calipers::_reduce_loss_gradient");
  return op;
}

// The Hessian of L_order at `z`, times `direction`.
Tensors StackedHessianProduct(const Tensors& z, const Tensors& direction,
                              const ReductionOptions& options, const c10::SymInt& depth,
                              int64_t order) {
  const auto joined = [&](int i) {
    return at::cat({z[i], OrZeros(direction[i], z[i]).to(z[i].scalar_type())}, -1);
  };
  const auto [of_x, of_y, of_scales] =
      LossGradient().call(joined(0), joined(1), joined(2), options.x_lengths, options.y_lengths,
                          options.kind, options.metric.kind, options.metric.p, depth, order + 1);
  return {Half(of_x, 0), Half(of_y, 0), Half(of_scales, 0)};
}

TensorTriple LossGradientAutograd(const Tensor& of_x, const Tensor& of_y, const Tensor& scales,
                                  const OptionalTensor& x_lengths, const OptionalTensor& y_lengths,
                                  int64_t kind, int64_t metric, double p, c10::SymInt depth,
                                  int64_t order) {
  const auto [x_part, y_part, scale_part] = BelowAutograd(
      LossGradient(), of_x, of_y, scales, x_lengths, y_lengths, kind, metric, p, depth, order);
  if (!NeedsDerivatives(of_x, of_y, scales)) return {x_part, y_part, scale_part};
  const auto rule = [=](const Tensors& saved, const Tensors& direction) {
    return StackedHessianProduct(
        saved, direction, {IfDefined(saved[3]), IfDefined(saved[4]), kind, MetricOf(metric, p)},
        depth, order);
  };
  const int64_t columns = depth.guard_int(__FILE__, __LINE__);
  Record({of_x, of_y, scales, x_lengths.value_or(Tensor()), y_lengths.value_or(Tensor())},
         {x_part, y_part, scale_part},
         {.name = "CalipersReduceLossGradientBackward",
          .backward =
              [=](const Tensors& saved, const Tensors& grads, const Wanted& /*wanted*/) {
                Tensors result = rule(saved, grads);
                result.resize(saved.size());
                return result;
              },
          .forward =
              [&](const Tensors& saved, const Tensors& tangents) {
                Tensors result = rule(saved, tangents);
                for (Tensor& part : result) part = part.clone();
                return result;
              },
          .options = {static_cast<double>(metric), p, static_cast<double>(kind),
                      static_cast<double>(columns), static_cast<double>(order)}});
  return {x_part, y_part, scale_part};
}

}  // namespace

ReductionPoint HessianProductAt(const ReductionPoint& point, const ReductionPoint& direction,
                                const ReductionOptions& options) {
  const c10::SymIntArrayRef batch = point.grad.sym_sizes().slice(0, point.grad.dim() - 2);
  const auto spread = [&](const Tensor& matrix) {
    std::vector<c10::SymInt> shape = batch.vec();
    shape.insert(shape.end(), {matrix.sym_size(-2), matrix.sym_size(-1)});
    return matrix.expand_symint(shape);
  };
  const auto stacked = [&](const ReductionPoint& parts) {
    const auto part = [&](Tensor ReductionPoint::* name) {
      return OrZeros(parts.*name, point.*name).to((point.*name).scalar_type());
    };
    const auto beside = [&](Tensor ReductionPoint::* left, Tensor ReductionPoint::* right) {
      return at::cat({spread(part(left)), spread(part(right))}, -1);
    };
    const Tensor scale = part(&ReductionPoint::scale);
    return Tensors{beside(&ReductionPoint::x, &ReductionPoint::grad),
                   beside(&ReductionPoint::y, &ReductionPoint::values),
                   spread((scale.dim() == 0 ? scale.unsqueeze(0) : scale).unsqueeze(-2))};
  };
  const c10::SymInt depth = point.x.sym_size(-1);
  const Tensors found =
      StackedHessianProduct(stacked(point), stacked(direction), options, depth, 0);
  const auto points_of = [&](const Tensor& both) { return both.slice_symint(-1, 0, depth); };
  const auto rest_of = [&](const Tensor& both) { return both.slice_symint(-1, depth); };
  return {points_of(found[0]), rest_of(found[0]), points_of(found[1]), rest_of(found[1]),
          found[2].squeeze(-2)};
}

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def(
      "_reduce_loss_gradient(Tensor of_x, Tensor of_y, Tensor scales, Tensor? x_lengths, "
      "Tensor? y_lengths, int kind, int metric, float p, SymInt depth, int order) "
      "-> (Tensor, Tensor, Tensor)",
      {at::Tag::pt2_compliant_tag});
  library.impl("_reduce_loss_gradient", c10::DispatchKey::CPU, LossGradientKernel);
  library.impl("_reduce_loss_gradient", c10::DispatchKey::CUDA, LossGradientKernel);
  library.impl("_reduce_loss_gradient", c10::DispatchKey::Autograd, LossGradientAutograd);
}

}  // namespace calipers::adapter

#include "pairing.h"

#include <ATen/ops/triu_indices.h>
#include <ATen/ops/zeros.h>

#include "moving_sets.h"

namespace calipers::adapter {
namespace {

using SymShape = std::vector<c10::SymInt>;

// The shape of `tensor`, with `tail` in place of its last `dropped` sizes.
SymShape WithTail(const Tensor& tensor, int64_t dropped, c10::SymIntArrayRef tail) {
  SymShape shape = tensor.sym_sizes().slice(0, tensor.dim() - dropped).vec();
  shape.insert(shape.end(), tail.begin(), tail.end());
  return shape;
}

class CondensedPairing final : public Pairing {
 public:
  explicit CondensedPairing(const Tensor& points) : n_(SizeAt(points, -2)) {
    const Tensor upper = at::triu_indices(n_, n_, 1, points.options().dtype(at::kLong));
    positions_ = upper[0] * n_ + upper[1];
  }

  Tensor ToMatrices(const Tensor& values) const override {
    return at::zeros_symint(WithTail(values, 1, {n_ * n_}), values.options())
        .scatter(-1, positions_.expand_symint(values.sym_sizes()), values)
        .reshape_symint(WithTail(values, 1, {n_, n_}));
  }

  Tensor FromMatrices(const Tensor& matrices) const override {
    return matrices.reshape_symint(WithTail(matrices, 2, {n_ * n_})).index_select(-1, positions_);
  }

 private:
  int64_t n_;
  Tensor positions_;  // Of the pairs in a flattened matrix.
};

// Each row of x makes a matrix of 1 x k with a copy of its neighbours. Row 0 of y stands in for a
// missing one.
class ChosenPairing final : public Pairing {
 public:
  ChosenPairing(const Tensor& y, const Tensor& indices)
      : y_(y),
        indices_(indices),
        missing_(indices < 0),
        pairs_(indices.sym_size(-2) * indices.sym_size(-1)) {}

  Tensor SpreadX(const Tensor& rows) const override { return rows.unsqueeze(-2); }
  Tensor CollectX(const Tensor& rows) const override { return rows.squeeze(-2); }

  Tensor SpreadY(const Tensor& rows) const override {
    const c10::SymInt d = rows.sym_size(-1);
    return rows.expand_symint(BatchesOf(y_.sym_size(-2), d))
        .gather(-2, Positions(d))
        .reshape_symint(WithTail(indices_, 0, {d}));
  }

  Tensor CollectY(const Tensor& rows) const override {
    const c10::SymInt d = rows.sym_size(-1);
    return at::zeros_symint(BatchesOf(y_.sym_size(-2), d), rows.options())
        .scatter_add(-2, Positions(d), rows.reshape_symint(BatchesOf(pairs_, d)))
        .sum_to_size_symint(y_.sym_sizes());
  }

  Tensor ToMatrices(const Tensor& values) const override {
    return values.masked_fill(missing_, 0).unsqueeze(-2);
  }

  Tensor FromMatrices(const Tensor& matrices) const override {
    return matrices.squeeze(-2).masked_fill(missing_, 0);
  }

 private:
  SymShape BatchesOf(const c10::SymInt& rows, const c10::SymInt& columns) const {
    return WithTail(indices_, 2, {rows, columns});
  }

  Tensor Positions(const c10::SymInt& columns) const {
    return indices_.clamp_min(0)
        .reshape_symint(BatchesOf(pairs_, 1))
        .expand_symint(BatchesOf(pairs_, columns));
  }

  Tensor y_, indices_, missing_;
  c10::SymInt pairs_;  // In each batch.
};

}  // namespace

std::unique_ptr<const Pairing> PairingOf(PairingKind kind, const Tensor& y, const Tensor& indices) {
  if (kind == PairingKind::kCondensed) return std::make_unique<CondensedPairing>(y);
  if (kind == PairingKind::kChosen) return std::make_unique<ChosenPairing>(y, indices);
  return std::make_unique<Pairing>();
}

}  // namespace calipers::adapter

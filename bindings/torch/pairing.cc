#include "pairing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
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

// One row of a set for each listed pair, as (pairs, 1, columns).
class ListedRows {
 public:
  // `positions` counts rows through the set, once it is broadcast to `batch`.
  ListedRows(const Tensor& points, SymShape batch, Tensor positions)
      : points_(points), batch_(std::move(batch)), positions_(std::move(positions)) {}

  Tensor Spread(const Tensor& rows) const {
    const c10::SymInt d = rows.sym_size(-1);
    return rows.expand_symint(Broadcast(d))
        .reshape_symint({RowCount(), d})
        .gather(0, Positions(d))
        .unsqueeze(1);
  }

  Tensor Collect(const Tensor& rows) const {
    const c10::SymInt d = rows.sym_size(-1);
    return at::zeros_symint({RowCount(), d}, rows.options())
        .scatter_add(0, Positions(d), rows.squeeze(1))
        .reshape_symint(Broadcast(d))
        .sum_to_size_symint(points_.sym_sizes());
  }

 private:
  SymShape Broadcast(const c10::SymInt& columns) const {
    SymShape shape = batch_;
    shape.insert(shape.end(), {points_.sym_size(-2), columns});
    return shape;
  }

  c10::SymInt RowCount() const {
    c10::SymInt count = points_.sym_size(-2);
    for (const c10::SymInt& size : batch_) count *= size;
    return count;
  }

  Tensor Positions(const c10::SymInt& columns) const {
    return positions_.unsqueeze(1).expand_symint({positions_.sym_size(0), columns});
  }

  Tensor points_;
  SymShape batch_;
  Tensor positions_;
};

// Each pair makes a matrix of 1 x 1. Row 0 stands in for an entry of -1 or past the last list.
class ListedPairing final : public Pairing {
 public:
  explicit ListedPairing(const MeasuredPairs& pairs)
      : ListedPairing(pairs, at::arange(pairs.indices.sym_size(0), pairs.indices.options()),
                      at::infer_size_symint(WithTail(pairs.x, 2, {}), WithTail(pairs.y, 2, {}))) {}

  Tensor SpreadX(const Tensor& rows) const override { return x_.Spread(rows); }
  Tensor SpreadY(const Tensor& rows) const override { return y_.Spread(rows); }
  Tensor CollectX(const Tensor& rows) const override { return x_.Collect(rows); }
  Tensor CollectY(const Tensor& rows) const override { return y_.Collect(rows); }

  Tensor ToMatrices(const Tensor& values) const override {
    return values.masked_fill(missing_, 0).unsqueeze(-1).unsqueeze(-1);
  }

  Tensor FromMatrices(const Tensor& matrices) const override {
    return matrices.squeeze(-1).squeeze(-1).masked_fill(missing_, 0);
  }

 private:
  ListedPairing(const MeasuredPairs& pairs, const Tensor& entries, const SymShape& batch)
      : missing_((pairs.indices < 0).logical_or(entries >= pairs.offsets.select(0, -1))),
        queries_((at::searchsorted(pairs.offsets.contiguous(), entries, false, /*right=*/true) - 1)
                     .masked_fill(missing_, 0)),
        x_(pairs.x, batch, queries_),
        y_(pairs.y, batch,
           queries_.div(pairs.x.sym_size(-2), "floor") * pairs.y.sym_size(-2) +
               pairs.indices.masked_fill(missing_, 0)) {}

  Tensor missing_, queries_;
  ListedRows x_, y_;
};

}  // namespace

std::unique_ptr<const Pairing> PairingOf(const MeasuredPairs& pairs) {
  switch (pairs.pairing) {
    case PairingKind::kCondensed:
      return std::make_unique<CondensedPairing>(pairs.x);
    case PairingKind::kChosen:
      return std::make_unique<ChosenPairing>(pairs.y, pairs.indices);
    case PairingKind::kListed:
      return std::make_unique<ListedPairing>(pairs);
    case PairingKind::kMatrix:
      break;
  }
  return std::make_unique<Pairing>();
}

}  // namespace calipers::adapter

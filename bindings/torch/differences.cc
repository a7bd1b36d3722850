// DifferenceProducts is an operator, so that its kernel may look at the data, and so that neither
// autograd nor vmap nor a tracer sees its slabs.

#include "differences.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include "autograd.h"

namespace calipers::adapter {
namespace {

// With fewer rows on a side, a matrix product reuses too little to pay for its safeguards.
constexpr int64_t kLeastRowsForProducts = 8;

Tensor DirectDifferenceProducts(const MovingSets& sets) {
  return MatrixBySlabs(sets,
                       [](const Slab& slab) { return RowDot(slab.x - slab.y, slab.dx - slab.dy); });
}

// `positions` has a row (batch indices..., i, j) for each entry of `products` to compute again.
void RepairProducts(const MovingSets& sets, const Tensor& positions, Tensor& products) {
  using Index = c10::List<OptionalTensor>;
  const int64_t batch_rank = products.dim() - 2;
  const auto rows_at = [&](const Tensor& set, Index index, const Tensor& rows) {
    std::vector<int64_t> shape = products.sizes().slice(0, batch_rank).vec();
    shape.insert(shape.end(), {set.size(-2), set.size(-1)});
    index.push_back(rows);
    return set.expand(shape).index(index);
  };
  const int64_t step = kSlabElements / (sets.x.size(-1) + 1) + 1;
  for (const Tensor& some : positions.split(step)) {
    Index index;
    for (int64_t dim = 0; dim < batch_rank; ++dim) index.push_back(some.select(1, dim));
    const Tensor i = some.select(1, -2);
    const Tensor j = some.select(1, -1);
    const auto difference = [&](const Tensor& a, const Tensor& b) {
      return rows_at(a, index.copy(), i) - rows_at(b, index.copy(), j);
    };
    const Tensor direct = RowDot(difference(sets.x, sets.y), difference(sets.dx, sets.dy));
    index.append(Index({i, j}));
    products.index_put_(index, direct.squeeze(-1));
  }
}

Tensor DifferenceProductsKernel(const Tensor& x, const Tensor& y, const Tensor& dx,
                                const Tensor& dy, double tolerance) {
  const MovingSets sets = {x, y, dx, dy};
  if (tolerance == 0 || std::min(x.size(-2), y.size(-2)) < kLeastRowsForProducts) {
    return DirectDifferenceProducts(sets).contiguous();
  }
  Tensor products = x.matmul(dy.mT()).add_(dx.matmul(y.mT())).neg_();
  products.add_(RowDot(x, dx)).add_(RowDot(y, dy).mT());
  // The expanded form errs by at most (d + 3) u (|x| + |y|) (|dx| + |dy|), in any order of sums.
  const auto lengths = [](const Tensor& a, const Tensor& b) {
    return at::linalg_vector_norm(a, 2, -1, true) + at::linalg_vector_norm(b, 2, -1, true).mT();
  };
  const double roundings = static_cast<double>(x.size(-1) + 3) * 0x1p-53;
  const Tensor least_trusted = lengths(x, y).mul_(lengths(dx, dy)).mul_(roundings / tolerance);
  const Tensor doubted = products.abs().ge(least_trusted).logical_not_();
  // Gathering the rows of a pair costs a few times what its place in a slab does.
  if (doubted.count_nonzero().item<int64_t>() > doubted.numel() / 4) {
    return DirectDifferenceProducts(sets).contiguous();
  }
  RepairProducts(sets, doubted.nonzero(), products);
  return products.contiguous();
}

const auto& DifferenceProductsOperator() {
  static const auto op =
      FindOperator<decltype(DifferenceProductsKernel)>("calipers::_difference_products");
  return op;
}

// For inputs (x, y, dx, dy), in which (x, y) and (dx, dy) may change places.
Derivatives DifferenceProductsDerivatives(double tolerance) {
  return {.name = "CalipersDifferenceProductsBackward",
          .backward =
              [](const Tensors& saved, const Tensors& grads, const Wanted& wanted) {
                Tensors result(4);
                for (const int own : {0, 2}) {
                  if (!wanted[own] && !wanted[own + 1]) continue;
                  std::tie(result[own], result[own + 1]) =
                      WeightedDifferences(grads[0], saved[2 - own], saved[3 - own]);
                }
                return result;
              },
          .forward =
              [=](const Tensors& saved, const Tensors& tangents) {
                Tensor result;
                for (const int own : {0, 2}) {
                  if (!tangents[own].defined() && !tangents[own + 1].defined()) continue;
                  const MovingSets sets = {saved[2 - own], saved[3 - own],
                                           OrZeros(tangents[own], saved[own]),
                                           OrZeros(tangents[own + 1], saved[own + 1])};
                  result = SumOfDefined(result, DifferenceProducts(sets, tolerance));
                }
                return Tensors{result};
              }};
}

Tensor DifferenceProductsAutograd(const Tensor& x, const Tensor& y, const Tensor& dx,
                                  const Tensor& dy, double tolerance) {
  Tensor products = BelowAutograd(DifferenceProductsOperator(), x, y, dx, dy, tolerance);
  if (NeedsDerivatives(x, y, dx, dy)) {
    Record({x, y, dx, dy}, {products}, DifferenceProductsDerivatives(tolerance));
  }
  return products;
}

}  // namespace

Tensor DifferenceProducts(const MovingSets& sets, double tolerance) {
  return DifferenceProductsOperator().call(sets.x, sets.y, sets.dx, sets.dy, tolerance);
}

// This is the gradient of half the squared distances, which does not depend on their values.
TensorPair WeightedDifferences(const Tensor& weights, const Tensor& x, const Tensor& y) {
  const Tensor unread = at::zeros({}, x.options()).expand_symint(weights.sym_sizes());
  return Distances().cdist_backward.call(weights * 0.5, x, y, CALIPERS_SQEUCLIDEAN, 2, unread,
                                         {true, true});
}

TORCH_LIBRARY_FRAGMENT(calipers, library) {
  library.def(
      "_difference_products(Tensor x, Tensor y, Tensor dx, Tensor dy, float tolerance) -> Tensor",
      {at::Tag::pt2_compliant_tag});
  library.impl("_difference_products", c10::DispatchKey::CPU, DifferenceProductsKernel);
  library.impl("_difference_products", c10::DispatchKey::CUDA, DifferenceProductsKernel);
  library.impl("_difference_products", c10::DispatchKey::Autograd, DifferenceProductsAutograd);
}

}  // namespace calipers::adapter

// Presents the pairs that an operator measures as batches of matrices, which is the form that the
// metrics' calculus takes.
//
// Tangents and gradients may be batched by torch.autograd.functional's vmap, which knows only the
// basic views. So here and in the calculus, reshape and transpose stand for flatten and mT.
#pragma once

#include <memory>

#include "call.h"

namespace calipers::adapter {

enum class PairingKind : uint8_t {
  kMatrix,     // cdist: every row of x with every row of y.
  kCondensed,  // pdist: the upper triangle of x against itself.
  kChosen,     // knn: each row of x with the rows of y that its indices name, or none for -1.
  kListed,     // radius: the same in flat lists, which offsets divide among the rows of x.
};

struct MeasuredPairs {
  PairingKind pairing;
  calipers_metric metric;
  Tensor x;
  Tensor y;        // Undefined for x against itself.
  Tensor indices;  // Only kChosen and kListed have these.
  Tensor offsets;  // Only kListed has these.
  Tensor dist;     // kMatrix may have its distances, as constants.
};

// The base class is the pairing of cdist, which needs no rearranging.
class Pairing {
 public:
  virtual ~Pairing() = default;

  // From rows of a set to the rows that meet in the matrices, and back by summing.
  virtual Tensor SpreadX(const Tensor& rows) const { return rows; }
  virtual Tensor SpreadY(const Tensor& rows) const { return rows; }
  virtual Tensor CollectX(const Tensor& rows) const { return rows; }
  virtual Tensor CollectY(const Tensor& rows) const { return rows; }

  // Between the operator's own layout of its pairs and the matrices. A pair that is absent is 0.
  virtual Tensor ToMatrices(const Tensor& values) const { return values; }
  virtual Tensor FromMatrices(const Tensor& matrices) const { return matrices; }
};

std::unique_ptr<const Pairing> PairingOf(const MeasuredPairs& pairs);

}  // namespace calipers::adapter

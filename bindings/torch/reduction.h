// The calipers:: reduction operators, called through the dispatcher.
#pragma once

#include "neighbours.h"

namespace calipers::adapter {

// The tensors are those of a calipers_reduction.
using ReduceSignature = Tensor(const Tensor& x, const Tensor& y, const Tensor& values,
                               const Tensor& scale, const OptionalTensor& x_lengths,
                               const OptionalTensor& y_lengths, int64_t kind, int64_t metric,
                               double p);
// Each gradient has all batches. One that is not `wanted` comes back undefined.
using ReduceBackwardSignature = TensorQuad(const Tensor& grad, const Tensor& out, const Tensor& x,
                                           const Tensor& y, const Tensor& values,
                                           const Tensor& scale, const OptionalTensor& x_lengths,
                                           const OptionalTensor& y_lengths, int64_t kind,
                                           int64_t metric, double p, std::array<bool, 4> wanted);

struct ReductionOperators {
  c10::TypedOperatorHandle<ReduceSignature> reduce;
  c10::TypedOperatorHandle<ReduceBackwardSignature> reduce_backward;
};

const ReductionOperators& Reductions();

}  // namespace calipers::adapter

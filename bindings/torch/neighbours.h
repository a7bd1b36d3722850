// The calipers:: search operators, called through the dispatcher.
#pragma once

#include "search.h"

namespace calipers::adapter {

using TensorQuad = std::tuple<Tensor, Tensor, Tensor, Tensor>;

// Gives distances and indices.
template <class... MaybeIndex>
using KnnSignature = TensorPair(const Tensor& x, const Tensor& y, const OptionalTensor& x_lengths,
                                const OptionalTensor& y_lengths, int64_t metric, double p,
                                c10::SymInt k, bool exclude_self, OptionalSize self_offset,
                                const OptionalTensor& mask, const MaybeIndex&... index);
// Gives the distances and indices of x, and then those of y.
using ChamferSignature = TensorQuad(const Tensor& x, const Tensor& y,
                                    const OptionalTensor& x_lengths,
                                    const OptionalTensor& y_lengths, int64_t metric, double p);
// A gradient that is not `wanted` comes back undefined.
using KnnBackwardSignature = TensorPair(const Tensor& grad, const Tensor& x, const Tensor& y,
                                        int64_t metric, double p, const Tensor& indices,
                                        std::array<bool, 2> wanted);

struct NeighbourOperators {
  c10::TypedOperatorHandle<ChamferSignature> chamfer;
  c10::TypedOperatorHandle<KnnBackwardSignature> knn_backward;
};

const NeighbourOperators& Neighbours();

}  // namespace calipers::adapter

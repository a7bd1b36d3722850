// The calipers:: radius operators, called through the dispatcher.
#pragma once

#include "search.h"

namespace calipers::adapter {

// These are the distances and the indices, as from knn, and then the offsets.
using TensorLists = std::tuple<Tensor, Tensor, Tensor>;

template <class... MaybeIndex>
using RadiusSignature = TensorLists(const Tensor& x, const Tensor& y,
                                    const OptionalTensor& x_lengths,
                                    const OptionalTensor& y_lengths, int64_t metric, double p,
                                    double r, OptionalSize max_neighbours, bool exclude_self,
                                    OptionalSize self_offset, const OptionalTensor& mask,
                                    const MaybeIndex&... index);
// A gradient that is not `wanted` comes back undefined.
using RadiusBackwardSignature = TensorPair(const Tensor& grad, const Tensor& x, const Tensor& y,
                                           int64_t metric, double p, const Tensor& offsets,
                                           const Tensor& indices, std::array<bool, 2> wanted);

}  // namespace calipers::adapter

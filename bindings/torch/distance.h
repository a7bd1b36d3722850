// The calipers:: distance operators, called through the dispatcher. An absent y means x itself.
#pragma once

#include <array>
#include <tuple>

#include "call.h"
#include "plugin.h"

namespace calipers::adapter {

using TensorPair = std::tuple<Tensor, Tensor>;

using CdistSignature = Tensor(const Tensor& x, const OptionalTensor& y, int64_t metric, double p);
using PdistSignature = Tensor(const Tensor& x, int64_t metric, double p);
// A gradient that is not `wanted` comes back undefined.
using CdistBackwardSignature = TensorPair(const Tensor& grad, const Tensor& x,
                                          const OptionalTensor& y, int64_t metric, double p,
                                          const Tensor& dist, std::array<bool, 2> wanted);
using PdistBackwardSignature = Tensor(const Tensor& grad, const Tensor& x, int64_t metric, double p,
                                      const Tensor& dist);

struct DistanceOperators {
  c10::TypedOperatorHandle<CdistSignature> cdist;
  c10::TypedOperatorHandle<PdistSignature> pdist;
  c10::TypedOperatorHandle<CdistBackwardSignature> cdist_backward;
  c10::TypedOperatorHandle<PdistBackwardSignature> pdist_backward;
};

const DistanceOperators& Distances();

extern Counter cdist_calls, pdist_calls, cdist_backward_calls, pdist_backward_calls;

inline calipers_metric MetricOf(int64_t kind, double p) {
  return {static_cast<calipers_metric_kind>(kind), p};
}

inline OptionalTensor IfDefined(const Tensor& tensor) {
  return tensor.defined() ? OptionalTensor(tensor) : std::nullopt;
}

}  // namespace calipers::adapter

// Screens the sums of a tile. Each query has a cutoff, and a pair beyond it cannot enter its list.
#pragma once

#include "cuda/pairs/packed_set.cuh"
#include "math/order.h"

namespace calipers::cuda {

// If this holds, a cutoff is a sum, and the screen is one comparison. Otherwise it is a remoteness,
// and the screen finishes each sum, which is right for any metric.
constexpr bool ScreensSums(Traits traits) { return traits.positive_terms && !traits.largest_first; }

// Gives a cutoff that keeps every pair that measures as near as `distance`.
template <class T>
__device__ T CutoffAround(const JobMetric<T>& job_metric, T distance) {
  return job_metric.Visit([&]<class Metric>(const Metric& metric) -> T {
    if constexpr (ScreensSums(Metric::kTraits)) {
      if (!(distance >= 0) || math::IsInf(distance)) return std::numeric_limits<T>::infinity();
      return math::SumBeyond(metric, distance, job_metric.margins());
    } else {
      constexpr bool kLargestFirst = Metric::kTraits.largest_first;
      return math::Remoteness(distance, kLargestFirst);
    }
  });
}

// Gives the cutoff of a list that ends at `distance`, which is NaN while the list is not full.
// Later candidates lose their ties, so a sum that is its own distance needs no margin.
template <class T>
__device__ T CutoffOf(const JobMetric<T>& job_metric, T distance) {
  const bool is_own_sum = job_metric.Visit([&]<class Metric>(const Metric& metric) {
    return ScreensSums(Metric::kTraits) && Metric::kTraits.repair == Repair::kNever &&
           metric.Finish(distance) == distance;
  });
  if (distance == 0 && ScreensSums(job_metric.traits())) return -1;
  return is_own_sum ? distance : CutoffAround(job_metric, distance);
}

// Calls visit with a function is_beyond(sum, cutoff). Nothing is beyond a cutoff of infinity.
template <class T, class Visitor>
__device__ __forceinline__ void VisitScreen(const PackedPairs<T>& sets, const Visitor& visit) {
  if (ScreensSums(sets.pairs.traits)) return visit([](T sum, T cutoff) { return sum > cutoff; });
  sets.metric.Visit([&]<class Metric>(const Metric& metric) {
    if constexpr (!ScreensSums(Metric::kTraits)) {
      visit([&](T sum, T cutoff) {
        constexpr bool kLargestFirst = Metric::kTraits.largest_first;
        return math::Remoteness(metric.Finish(sum), kLargestFirst) > cutoff &&
               sets.metric.Trusts(metric, sum);
      });
    }
  });
}

}  // namespace calipers::cuda

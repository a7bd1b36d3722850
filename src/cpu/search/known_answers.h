// Some queries are equally far from every finite point: those with a NaN or an infinity, and for
// some metrics those of zeros. Their neighbours are simply the first rows, so they need no search.
#pragma once

#include <optional>

#include "cpu/pairs/metric_kernels.h"
#include "cpu/pairs/row_kind.h"
#include "cpu/search/candidates.h"

namespace calipers::cpu::CALIPERS_ISA {

// The distance from such a query to every finite point. Its distance to any other point is that or
// NaN.
template <class T>
std::optional<T> KnownDistance(const Traits& traits, RowKind query) {
  using Limits = std::numeric_limits<T>;
  if (query.has_nan || (query.has_infinity && traits.nan_at_infinity)) return Limits::quiet_NaN();
  if (query.has_infinity && traits.norm_degree > 0) return Limits::infinity();
  if (query.is_zero && traits.normalises) return Limits::quiet_NaN();
  if (query.is_zero && traits.sums_products) return T{0};
  return std::nullopt;
}

// Calls take(distance, j) with the neighbours of query i in order, while that returns true.
// `origin` is the pair of the first rows of both sides.
template <class T, class Take>
void ForEachKnownNeighbour(const MetricKernels<T>& kernels, const RowPair<T>& origin,
                           const Candidates& candidates, int64_t i, T known, const Take& take) {
  const auto gives_nan = [&](int64_t j) {
    const RowKind kind = KindOfRow(origin.y.From(j), origin.depth, origin.scratch);
    if (kind.has_nan || !kind.has_infinity) return kind.has_nan;
    T distance;
    kernels.Measure(origin.From(i, j), FirstRows(1), &distance);
    return std::isnan(distance);
  };
  for (const T distance : {known, std::numeric_limits<T>::quiet_NaN()}) {
    for (int64_t j = 0; j < candidates.y_length; ++j) {
      if (j % kMostBundle == kMostBundle - 1) Worked(kMostBundle * (origin.depth + kPairWork));
      if (!candidates.Admit(i, j)) continue;
      if (!std::isnan(known) && gives_nan(j) != std::isnan(distance)) continue;
      if (!take(distance, j)) return;
    }
    if (std::isnan(known)) return;
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Some queries are equally far from every finite point: those with a NaN or an infinity, and for
// some metrics those of zeros. Their neighbours are simply the first rows, so they need no search.
//
// An inner product with an infinity is infinite or NaN, and the first rows of each kind come first.
#pragma once

#include <optional>

#include "cpu/pairs/metric_kernels.h"
#include "cpu/pairs/row_kind.h"
#include "cpu/search/candidates.h"

namespace calipers::cpu::CALIPERS_ISA {

// The distance from such a query to every finite point. Its distance to any other point is that or
// NaN. For an inner product this is only the best that can occur.
template <class T>
std::optional<T> KnownDistance(const Traits& traits, RowKind query) {
  using Limits = std::numeric_limits<T>;
  if (query.has_nan || (query.has_infinity && traits.nan_at_infinity)) return Limits::quiet_NaN();
  if (query.has_infinity && (traits.norm_degree > 0 || traits.sums_products))
    return Limits::infinity();
  if (query.is_zero && traits.normalises) return Limits::quiet_NaN();
  if (query.is_zero && traits.sums_products) return T{0};
  return std::nullopt;
}

// Up to a vector of a query's columns, from its first infinite one on. Where the query has several
// infinities, their products with nearly any point have both signs, and so add up to NaN.
template <class T>
class InfiniteColumns {
 public:
  InfiniteColumns(const Matrix& query, int64_t depth) {
    while (!std::isinf(query.At<T>(0, first_))) {
      if (++first_ % kPairsPerReport == 0) Worked(kPairsPerReport * kPairWork);
    }
    count_ = std::min<int64_t>(depth - first_, kLanes<T>);
    values_ = Load(query);
  }

  // The inner product with the point is this, or else NaN.
  HWY_INLINE T SumWith(const Matrix& point) const {
    using Limits = std::numeric_limits<T>;
    const Tag<T> d;
    const Vec<T> products = hn::IfThenElseZero(hn::IsInf(values_), values_ * Load(point));
    static constexpr T kSums[] = {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()};
    return kSums[hn::AllTrue(d, products >= hn::Zero(d))
                     ? 1
                     : 2 * hn::AllTrue(d, products <= hn::Zero(d))];
  }

 private:
  HWY_INLINE Vec<T> Load(const Matrix& row) const {
    T scratch[kLanes<T>];
    return hn::LoadN(Tag<T>(), FetchRow(row.From(0, first_), count_, scratch), count_);
  }

  Vec<T> values_;
  int64_t first_ = 0, count_;
};

// Calls take(distance, j) with the neighbours of query i in order, while that returns true.
// `origin` is the pair of the first rows of both sides.
template <class T, class Take>
void ForEachKnownNeighbour(const MetricKernels<T>& kernels, const Traits& traits,
                           const RowPair<T>& origin, const Candidates& candidates, int64_t i,
                           T known, const Take& take) {
  constexpr T kNan = std::numeric_limits<T>::quiet_NaN();
  std::optional<InfiniteColumns<T>> infinite;
  if (traits.sums_products && std::isinf(known)) infinite.emplace(origin.x.From(i), origin.depth);
  const auto measures_nan = [&](int64_t j) {
    if (!infinite) {
      const RowKind kind = KindOfRow(origin.y.From(j), origin.depth, origin.scratch);
      if (kind.has_nan || !kind.has_infinity) return kind.has_nan;
    }
    T distance;
    kernels.Measure(origin.From(i, j), FirstRows(1), &distance);
    return std::isnan(distance);
  };
  bool met_opposite = false;
  // Returns whether more are wanted.
  const auto take_all = [&](T wanted) {
    for (int64_t j = 0; j < candidates.y_length; ++j) {
      if (j % kMostBundle == kMostBundle - 1) Worked(kMostBundle * (origin.depth + kPairWork));
      if (!candidates.Admit(i, j)) continue;
      const T unless_nan = infinite ? infinite->SumWith(origin.y.From(j)) : known;
      met_opposite |= infinite && unless_nan == -known;
      const bool found = std::isnan(wanted) ? std::isnan(unless_nan) || measures_nan(j)
                                            : unless_nan == wanted && !measures_nan(j);
      if (found && !take(wanted, j)) return false;
    }
    return true;
  };
  if (take_all(known) && !std::isnan(known) && (!met_opposite || take_all(-known))) take_all(kNan);
}

}  // namespace calipers::cpu::CALIPERS_ISA

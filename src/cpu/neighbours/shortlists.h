// For each point of a block, the candidates that may still be among its k nearest.
//
// A candidate carries the tile loop's sum as its key. Keys are only estimates, so they rule a
// candidate out only when k others are nearer by more than any rounding could explain. Those left
// are ranked by MetricKernels::Measure. The result is thus the k smallest of (that distance,
// index), whatever the route, the blocks or the threads.
#pragma once

#include <cmath>

#include "core/workspace.h"
#include "cpu/distance/metric_kernels.h"
#include "cpu/neighbours/keys.h"

namespace calipers::cpu::CALIPERS_ISA {

// How far apart two keys must be for their order to be sure.
template <class T>
struct KeyMargin {
  static constexpr double kRoundoff = std::numeric_limits<T>::epsilon() / 2;
  // The product form is off by less than this share of |x|^2 + |y|^2.
  static constexpr T kProductError = (sizeof(T) == 4 ? 128 : 512) * kRoundoff;

  KeyMargin(const Pairs& pairs, const MetricTraits& traits) {
    using Limits = std::numeric_limits<T>;
    const double p = traits.additive ? pairs.p : 0;
    // Of a key or a measured distance^p: the additions, then the power and the root.
    const double error = (200 + 20 * (1 + p)) * kRoundoff;
    growth =
        error < 0.01 ? static_cast<T>(std::exp(4 * error + 5 * kProductError)) : Limits::infinity();
    slack = static_cast<T>(traits.normalises ? 32 * kRoundoff : traits.least_sum);
    ceiling = Limits::max();
    if (p > 0 && p < 1) {
      // The root leaves the range before the sum does, and distances then tie.
      slack = std::max(slack, static_cast<T>(std::pow(Limits::min(), p)));
      ceiling = static_cast<T>(std::pow(Limits::max(), p) / 2);
    }
  }

  T growth;
  T slack;
  T ceiling;  // Above it nothing is sure.
};

// The results of a block of points, k for each. A missing one has the index -1.
template <class T>
struct Nearest {
  T* distances;
  int64_t* indices;
};

template <class T>
class Shortlists {
 public:
  Shortlists(const MetricKernels<T>& kernels, const Pairs& pairs, int lists, int64_t k,
             Arena& arena)
      : kernels_(kernels),
        margin_(pairs, kernels.traits()),
        k_(k),
        capacity_(RoundUp(2 * k + kSpareCandidates, kLanes<T>)),
        limits_(arena.Take<Key<T>>(lists + kLanes<T>)),
        slacks_(arena.Take<T>(lists)),
        counts_(arena.Take<int64_t>(lists)),
        settled_(arena.Take<bool>(lists)),
        keys_(arena.Take<Key<T>>(lists * capacity_)),
        indices_(arena.Take<int64_t>(lists * capacity_)),
        measured_(arena.Take<T>(capacity_)),
        order_(arena.Take<Key<T>>(capacity_)),
        ranks_(arena.Take<int64_t>(capacity_)),
        scratch_(arena.Take<int64_t>(capacity_)),
        nearest_{arena.Take<T>(lists * k), arena.Take<int64_t>(lists * k)} {}

  // The lists belong to the rows of first.x, and their candidates are rows of first.y.
  void Reset(const RowPair<T>& first, int lists) {
    first_ = first;
    std::fill_n(limits_, lists + kLanes<T>, kLastKey<T>);
    std::fill_n(slacks_, lists, margin_.slack);
    std::fill_n(counts_, lists, 0);
    std::fill_n(settled_, lists, false);
  }

  int64_t k() const { return k_; }

  // Only a key up to its list's limit need be offered.
  const Key<T>* limits() const { return limits_; }

  // Keys from the product form are lower bounds, and fall short by up to 2 kProductError (|x|^2 +
  // |y|^2), where |y|^2 <= 2 |x|^2 + 2 D^2.
  void AllowForProducts(int list, T norm) {
    slacks_[list] = margin_.slack + 7 * KeyMargin<T>::kProductError * norm;
  }

  // For a key that k candidates do not exceed. It may lie past infinity, among the padding.
  HWY_INLINE void Tighten(int list, Key<T> key) {
    key = std::min(key, KeyOf(std::numeric_limits<T>::infinity()));
    const T limit = hwy::BitCastScalar<T>(key) * margin_.growth + slacks_[list];
    limits_[list] = std::min(limits_[list], limit <= margin_.ceiling ? KeyOf(limit) : kLastKey<T>);
  }

  // A list's candidates must come in the order of their indices.
  HWY_INLINE void Offer(int list, Key<T> key, int64_t index) {
    if (settled_[list]) return;
    const int64_t at = list * capacity_ + counts_[list];
    keys_[at] = key;
    indices_[at] = index;
    if (++counts_[list] == capacity_) MakeRoom(list);
  }

  // For k = 1 and any key, with no branch on whether it is within the limit. It also drops a lone
  // candidate that no longer is.
  HWY_INLINE void OfferNearest(int list, Key<T> key, int64_t index) {
    if (settled_[list]) return;
    const Key<T> limit = limits_[list];
    Key<T>* const keys = keys_ + list * capacity_;
    int64_t count = counts_[list];
    count -= (count == 1) & (keys[0] > limit);
    keys[count] = key;
    indices_[list * capacity_ + count] = index;
    counts_[list] = count + (key <= limit);
    if (counts_[list] == capacity_) MakeRoom(list);
  }

  Nearest<T> Conclude(int lists) {
    for (int list = 0; list < lists; ++list) {
      if (counts_[list] > k_) Prune(list);
      const int64_t count = counts_[list];
      const int64_t* const indices = indices_ + list * capacity_;
      if (k_ == 1 && count <= 1) {
        nearest_.indices[list] = count == 1 ? indices[0] : 0;
        continue;
      }
      Rank(list);
      for (int64_t i = 0; i < count; ++i) {
        if (ranks_[i] >= k_) continue;
        nearest_.distances[list * k_ + ranks_[i]] = measured_[i];
        nearest_.indices[list * k_ + ranks_[i]] = indices[i];
      }
    }
    // Lone candidates needed no ranking, and are measured together.
    if (k_ == 1) kernels_.Measure(first_, 1, nearest_.indices, lists, nearest_.distances);
    for (int list = 0; list < lists; ++list) {
      for (int64_t i = counts_[list]; i < k_; ++i) {
        nearest_.distances[list * k_ + i] = std::numeric_limits<T>::infinity();
        nearest_.indices[list * k_ + i] = -1;
      }
    }
    return nearest_;
  }

 private:
  static constexpr int kSpareCandidates = 8;

  HWY_NOINLINE void MakeRoom(int list) {
    Prune(list);
    if (counts_[list] <= (k_ + capacity_) / 2) return;
    // Too many keys are close: only the distances can tell them apart.
    Rank(list);
    for (int64_t i = 0; i < counts_[list]; ++i) {
      // No later index can beat k distances of 0.
      if (ranks_[i] == k_ - 1 && measured_[i] == 0) settled_[list] = true;
    }
    KeepIf(list, [&](int64_t i) { return ranks_[i] < k_; });
  }

  void Prune(int list) {
    Key<T>* const keys = keys_ + list * capacity_;
    const int64_t count = counts_[list];
    std::fill(keys + count, keys + RoundUp(count, kLanes<T>), kLastKey<T>);
    Tighten(list, BoundOfSmallest(keys, count, k_));
    KeepIf(list, [&, limit = limits_[list]](int64_t i) { return keys[i] <= limit; });
  }

  template <class Predicate>
  HWY_INLINE void KeepIf(int list, const Predicate& keep) {
    Key<T>* const keys = keys_ + list * capacity_;
    int64_t* const indices = indices_ + list * capacity_;
    int64_t kept = 0;
    for (int64_t i = 0, count = counts_[list]; i < count; ++i) {
      const bool keeps = keep(i);
      keys[kept] = keys[i];
      indices[kept] = indices[i];
      kept += keeps;
    }
    counts_[list] = kept;
  }

  void Rank(int list) {
    const int64_t count = counts_[list];
    kernels_.Measure(first_.From(list, 0), 0, indices_ + list * capacity_, count, measured_);
    std::transform(measured_, measured_ + count, order_, OrderOf<T>);
    std::fill(order_ + count, order_ + RoundUp(count, kLanes<T>), kLastKey<T>);
    RankKeys(order_, count, ranks_, scratch_);
  }

  const MetricKernels<T>& kernels_;
  KeyMargin<T> margin_;
  int64_t k_;
  int64_t capacity_;
  RowPair<T> first_{};

  // For each list.
  Key<T>* limits_;
  T* slacks_;
  int64_t* counts_;
  bool* settled_;
  Key<T>* keys_;
  int64_t* indices_;

  // For the list being ranked.
  T* measured_;
  Key<T>* order_;
  int64_t* ranks_;
  int64_t* scratch_;

  Nearest<T> nearest_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

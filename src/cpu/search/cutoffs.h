// For each point of a block, the least key that rules a candidate out.
//
// Keys err only on the near side, and cutoffs come only from measured distances. So no form needs
// to say how rough its keys are.
#pragma once

#include "cpu/search/select.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Cutoffs {
 public:
  using K = Key<T>;

  Cutoffs(const MetricKernels<T>& kernels, const Pairs& pairs, int points, Arena& arena)
      : kernels_(kernels),
        traits_(pairs.traits),
        widest_(WidestCutoff<T>(traits_)),
        cutoffs_(arena.Take<K>(points + kLanes<T>)) {}

  void Reset(int points) { std::fill_n(cutoffs_, points + kLanes<T>, widest_); }

  K operator[](int point) const { return cutoffs_[point]; }
  Vec<K> From(int first) const { return hn::LoadU(Tag<K>(), cutoffs_ + first); }
  bool IsWidest(int point) const { return cutoffs_[point] == widest_; }
  const K* data() const { return cutoffs_; }

  // Rules out what is farther than the distance of this order.
  HWY_INLINE void Tighten(int point, K order) {
    Lower(point, hn::GetLane(Beyond(hn::Set(Tag<K>(), order))));
  }

  // The same for a vector of points, of which those with the last key are left alone.
  HWY_INLINE void TightenEach(int first, Vec<K> orders) {
    hn::StoreU(hn::Min(From(first), Beyond(orders)), Tag<K>(), cutoffs_ + first);
  }

  // Also rules out what ties with that distance, where keys can tell. All sums are multiples of
  // `spacing`, unless that is 0.
  void ExcludeTies(int point, K order, T spacing) {
    const T distance = hn::GetLane(DistanceOf<T>(hn::Set(Tag<K>(), order), traits_.largest_first));
    if (!traits_.positive_terms) {
      if (spacing > 0) Lower(point, OrderOf(distance + spacing, traits_.largest_first) + 1);
      if (distance == kInfinity) Close(point);
    } else if (distance == 0) {
      Close(point);
    } else if (!traits_.additive) {
      Lower(point, KeyOf(distance));  // The largest difference is never rounded again.
    } else {
      // Up to here the margin of Beyond is less than a spacing, and far more than a rounding.
      constexpr T kMostSpacings = 0x1p13;
      const T sum = hwy::BitCastScalar<T>(hn::GetLane(Beyond(hn::Set(Tag<K>(), order))));
      if (sum < kMostSpacings * spacing) Lower(point, KeyOf(std::max(sum - spacing, T{0})) + 1);
    }
  }

  void Close(int point) { cutoffs_[point] = 0; }

 private:
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();

  void Lower(int point, K cutoff) { cutoffs_[point] = std::min(cutoffs_[point], cutoff); }

  HWY_INLINE Vec<K> Beyond(Vec<K> orders) const {
    const Tag<K> d;
    const auto finite = orders < hn::Set(d, OrderOf(kInfinity, false));
    if (traits_.positive_terms) {
      HWY_ALIGN T sums[kLanes<T>];
      // The others get a distance that is quick to work with.
      hn::Store(hn::IfThenElse(hn::RebindMask(Tag<T>(), finite), DistanceOf<T>(orders, false),
                               hn::Set(Tag<T>(), 1)),
                Tag<T>(), sums);
      kernels_.SumsBeyond(sums, sums);
      orders = LoadKeys(sums);
    }
    return hn::IfThenElse(finite, orders + hn::Set(d, 1), hn::Set(d, widest_));
  }

  const MetricKernels<T>& kernels_;
  const Traits& traits_;
  K widest_;
  K* cutoffs_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

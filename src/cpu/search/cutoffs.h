// For each point of a block, the largest key that one of its k nearest may still have.
//
// A key is only an estimate. So a candidate is ruled out only when k others are nearer by more than
// any rounding could explain.
#pragma once

#include "cpu/search/select.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Cutoffs {
 public:
  using K = Key<T>;

  Cutoffs(const Pairs& pairs, int points, Arena& arena)
      : cutoffs_(arena.Take<K>(points + kLanes<T>)),
        slacks_(arena.Take<T>(points + kLanes<T>)),
        reaches_(arena.Take<T>(points + kLanes<T>)),
        of_sums_(pairs.traits.positive_terms),
        least_slack_(ErrorOfSmallSums<T>(pairs)) {
    const double p = pairs.traits.additive ? pairs.p : 0;
    // This bounds the error of a key or a measured distance^p: its additions, power and root.
    const double error = (200 + 20 * (1 + p)) * Limits::epsilon() / 2;
    least_growth_ = error < 0.01 ? static_cast<T>(std::exp(4 * error)) : Limits::infinity();
    if (p > 0 && p < 1) {
      // The root leaves the range before the sum does, and distances then tie.
      least_slack_ = std::max(least_slack_, static_cast<T>(std::pow(Limits::min(), p)));
      ceiling_ = static_cast<T>(std::pow(Limits::max(), p) / 2);
    }
  }

  void Reset(int points) {
    growth_ = least_growth_;
    reaching_ = false;
    std::fill_n(cutoffs_, points + kLanes<T>, kLastKey<T>);
    std::fill_n(slacks_, points + kLanes<T>, of_sums_ ? least_slack_ : 0);
    std::fill_n(reaches_, points + kLanes<T>, T{0});
  }

  K operator[](int point) const { return cutoffs_[point]; }

  // Allows for keys that are blurred: both the k-th and its rival are.
  //
  // A squared distance is off by a share of |x|^2 + |y|^2, where |y|^2 <= 2 |x|^2 + 2 D^2. By the
  // triangle inequality D also moves by the displacements of x and y, where |y| <= |x| + D.
  // An inner product is off by a share of |x| |y|, for the longest y so far.
  void Allow(int first, int points, const T* norms, T most_other_norm, const Blur<T>& blur) {
    const Tag<T> d;
    growth_ =
        std::max(growth_, least_growth_ * (1 + T{4.2} * (blur.displacement + blur.arithmetic)));
    reaching_ |= of_sums_ && blur.displacement > 0;
    const Vec<T> other =
        hn::Set(d, T{2.1} * blur.ShareOfLengths()) * blur.LengthOf(hn::Set(d, most_other_norm));
    ForEachVector<T>(points, [&](int64_t i, auto count) {
      const Vec<T> norm = LoadUpTo(d, norms + i, count);
      Vec<T> slack =
          hn::MulAdd(norm, hn::Set(d, T{6.2} * blur.arithmetic), hn::Set(d, least_slack_));
      if (!of_sums_) {
        const Vec<T> before = hn::LoadU(d, slacks_ + first + i);
        slack = hn::MulAdd(blur.LengthOf(norm), other, hn::Set(d, 2 * least_slack_));
        slack = hn::IfThenElse(slack < before, before, slack);
      }
      StoreUpTo(slack, d, slacks_ + first + i, count);
      if (!reaching_) return;
      StoreUpTo(blur.LengthOf(norm) * hn::Set(d, T{4.2} * blur.displacement), d,
                reaches_ + first + i, count);
    });
  }

  // Takes a key that k candidates do not exceed. It may lie past infinity, among the padding.
  HWY_INLINE void Tighten(int point, K key) {
    TightenEach(point, hn::Set(hn::CappedTag<K, 1>(), key));
  }

  // The same for the points from `first` on. Returns their cutoffs.
  template <class Keys>
  HWY_INLINE Keys TightenEach(int first, Keys keys) {
    const hn::DFromV<Keys> bits;
    const hn::Rebind<T, decltype(bits)> d;
    const auto slack = hn::LoadU(d, slacks_ + first);
    Keys cutoff;
    if (HWY_LIKELY(of_sums_)) {
      // Subnormal numbers are slow.
      keys = hn::Clamp(keys, hn::Set(bits, KeyOf(Limits::min())), hn::BitCast(bits, hn::Inf(d)));
      auto sum = hn::MulAdd(hn::BitCast(d, keys), hn::Set(d, growth_), slack);
      if (reaching_) {
        const auto root = hn::Sqrt(sum) + hn::LoadU(d, reaches_ + first);
        sum = root * root;
      }
      const auto sure = hn::RebindMask(bits, sum <= hn::Set(d, ceiling_));
      cutoff = hn::IfThenElse(sure, hn::BitCast(bits, sum), hn::Set(bits, kLastKey<T>));
    } else {
      cutoff = math::OrderOf(math::FromOrderedBits<hn::Vec<decltype(d)>>(keys) + slack, false);
    }
    cutoff = hn::Min(cutoff, hn::LoadU(bits, cutoffs_ + first));
    hn::StoreU(cutoff, bits, cutoffs_ + first);
    return cutoff;
  }

  // Takes the order of a measured distance that k candidates do not exceed. Keys that are not sums
  // never lie beyond their distances, so this needs no slack, however long some row of y is.
  void TightenToMeasured(int point, K order) {
    if (!of_sums_) cutoffs_[point] = std::min(cutoffs_[point], order);
  }

 private:
  using Limits = std::numeric_limits<T>;

  // A sum allows (sqrt(sum growth + slack) + reach)^2, and any other key allows itself + slack.
  K* cutoffs_;
  T* slacks_;
  T* reaches_;
  T growth_ = 0;
  bool reaching_ = false;

  bool of_sums_;
  T least_slack_;
  T least_growth_;
  T ceiling_ = Limits::max();  // Above it nothing is sure.
};

}  // namespace calipers::cpu::CALIPERS_ISA

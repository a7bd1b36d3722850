// For each point of a block, the largest key that one of its k nearest may still have.
//
// A key is the tile loop's sum, and only an estimate. So a candidate is ruled out only when k
// others are nearer by more than any rounding could explain.
#pragma once

#include <cmath>

#include "core/workspace.h"
#include "cpu/distance/integer_form.h"
#include "cpu/distance/metric_kernels.h"
#include "cpu/neighbours/keys.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Limits {
 public:
  using K = Key<T>;

  Limits(const Pairs& pairs, const MetricTraits& traits, int points, Arena& arena)
      : limits_(arena.Take<K>(points + kLanes<T>)),
        slacks_(arena.Take<T>(points + kLanes<T>)),
        reaches_(arena.Take<T>(points + kLanes<T>)) {
    const double p = traits.additive ? pairs.p : 0;
    // Of a key or a measured distance^p: the additions, then the power and the root.
    const double error = (200 + 20 * (1 + p)) * kRoundoff;
    least_growth_ = error < 0.01 ? static_cast<T>(std::exp(4 * error)) : Range::infinity();
    least_slack_ = static_cast<T>(traits.normalises ? 32 * kRoundoff : traits.least_sum);
    if (p > 0 && p < 1) {
      // The root leaves the range before the sum does, and distances then tie.
      least_slack_ = std::max(least_slack_, static_cast<T>(std::pow(Range::min(), p)));
      ceiling_ = static_cast<T>(std::pow(Range::max(), p) / 2);
    }
  }

  void Reset(int points) {
    growth_ = least_growth_;
    reaching_ = false;
    std::fill_n(limits_, points + kLanes<T>, kLastKey<T>);
    std::fill_n(slacks_, points + kLanes<T>, least_slack_);
    std::fill_n(reaches_, points + kLanes<T>, T{0});
  }

  K operator[](int point) const { return limits_[point]; }
  Vec<K> Load(int first) const { return hn::LoadU(Tag<K>(), limits_ + first); }

  // Keys from products are lower bounds, and fall short by up to 2 error (|x|^2 + |y|^2), where
  // |y|^2 <= 2 |x|^2 + 2 D^2.
  void AllowForProducts(int point, T norm, T error) {
    slacks_[point] = least_slack_ + T{6.1} * error * norm;
    growth_ = least_growth_ * (1 + T{4.1} * error);
  }

  // By the triangle inequality rounding moves D by at most the displacement of x and that of y,
  // where |y| <= |x| + D. It does so for the k-th key and for its rival. As these keys may be too
  // large, this must come before any other key of the points.
  void AllowForIntegers(int first, int points, const T* norms, const IntegerForm& form) {
    const Tag<T> d;
    const T displacement = form.Displacement();
    constexpr T kError = IntegerForm::kArithmeticError;
    growth_ = least_growth_ * (1 + T{4.2} * (displacement + kError));
    reaching_ = true;
    ForEachVector<T>(points, [&](int64_t i, auto count) {
      const Vec<T> norm = hn::Load(d, norms + i);
      StoreUpTo(hn::MulAdd(norm, hn::Set(d, T{6.2} * kError), hn::Set(d, least_slack_)), d,
                slacks_ + first + i, count);
      StoreUpTo(hn::MulAdd(hn::Sqrt(norm), hn::Set(d, T{4.2} * displacement),
                           hn::Set(d, 5 * IntegerForm::kLeastLength)),
                d, reaches_ + first + i, count);
    });
  }

  // For a key that k candidates do not exceed. It may lie past infinity, among the padding.
  HWY_INLINE void Tighten(int point, K key) {
    TightenEach(point, hn::Set(hn::CappedTag<K, 1>(), key));
  }

  // The same for the points from `first` on. Returns their limits.
  template <class Keys>
  HWY_INLINE Keys TightenEach(int first, Keys keys) {
    const hn::DFromV<Keys> bits;
    const hn::Rebind<T, decltype(bits)> d;
    // Subnormal numbers are slow.
    keys = hn::Clamp(keys, hn::Set(bits, KeyOf(Range::min())), hn::BitCast(bits, hn::Inf(d)));
    auto limit =
        hn::MulAdd(hn::BitCast(d, keys), hn::Set(d, growth_), hn::LoadU(d, slacks_ + first));
    if (reaching_) {
      const auto root = hn::Sqrt(limit) + hn::LoadU(d, reaches_ + first);
      limit = root * root;
    }
    const auto sure = hn::RebindMask(bits, limit <= hn::Set(d, ceiling_));
    const Keys before = hn::LoadU(bits, limits_ + first);
    const Keys after = hn::IfThenElse(sure, hn::Min(before, hn::BitCast(bits, limit)), before);
    hn::StoreU(after, bits, limits_ + first);
    return after;
  }

 private:
  using Range = std::numeric_limits<T>;
  static constexpr double kRoundoff = Range::epsilon() / 2;

  // A key allows (sqrt(key growth + slack) + reach)^2.
  K* limits_;
  T* slacks_;
  T* reaches_;
  T growth_ = 0;
  bool reaching_ = false;

  T least_growth_;
  T least_slack_;
  T ceiling_ = Range::max();  // Above it nothing is sure.
};

}  // namespace calipers::cpu::CALIPERS_ISA

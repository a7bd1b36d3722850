// Finds whether points lie on a grid, as whole numbers and binary rows do. Their sums are then
// exact and evenly spaced, so that a search can rule out ties without measuring them.
#pragma once

#include <optional>

#include "cpu/search/candidates.h"
#include "cpu/search/select.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Grid {
 public:
  explicit Grid(const Pairs& pairs) : pairs_(pairs) {}

  // `scratch` is that of a RowPair.
  void SetPoints(const Candidates& candidates, T* scratch) {
    candidates_ = candidates;
    scratch_ = scratch;
    ties_ = 0;
    spacing_.reset();
  }

  // Takes a number of ties that were measured. Returns what all sums are multiples of, or 0 if
  // there is no such number or too few ties have been met to look for it.
  T SpacingAfter(int64_t ties) {
    if (!pairs_.traits.exact_on_grids) return 0;
    if (pairs_.p == 0) return 1;
    ties_ += ties;
    if (!spacing_ && ties_ * kRowsPerTieForGrid >= candidates_.x_length + candidates_.y_length)
      spacing_ = FindSpacing();
    return spacing_.value_or(0);
  }

 private:
  using Limits = std::numeric_limits<T>;

  T FindSpacing() const {
    const Tag<T> d;
    const Tag<Key<T>> bits;
    // Products must add up exactly however they cancel. Elsewhere this only ends the look early.
    const double most_steps =
        pairs_.traits.positive_terms
            ? 0x1p20
            : std::sqrt(0.5 / Limits::epsilon() / static_cast<double>(pairs_.depth));
    Vec<T> finest = hn::Inf(d), largest = hn::Zero(d);
    const auto look_at = [&](const Matrix& row) {
      for (int64_t k = 0; k < pairs_.depth; k += kSegmentDepth) {
        const int64_t count = std::min<int64_t>(pairs_.depth - k, kSegmentDepth);
        const T* const values = FetchRow(row.From(0, k), count, scratch_);
        ForEachVector<T>(count, [&](int64_t c, auto lanes) {
          const Vec<T> value = LoadUpTo(d, values + c, lanes);
          // The sums of values that are not finite are not finite either.
          const Vec<T> size = hn::IfThenElseZero(hn::IsFinite(value), hn::Abs(value));
          const auto all = hn::BitCast(bits, size);
          const auto fraction = hn::And(all, hn::Set(bits, hwy::MantissaMask<T>()));
          const Vec<T> rest = hn::BitCast(
              d,
              hn::IfThenZeroElse(fraction == hn::Zero(bits), hn::And(all, all - hn::Set(bits, 1))));
          finest = hn::Min(finest, hn::IfThenElse(size > hn::Zero(d), size - rest, hn::Inf(d)));
          largest = hn::Max(largest, size);
        });
        Worked(kWorkPerCopiedValue * count);
      }
    };
    const auto too_fine = [&] {
      return hn::ReduceMax(d, largest) > most_steps * hn::ReduceMin(d, finest);
    };
    for (const auto& [points, rows] : {std::pair(candidates_.x, candidates_.x_length),
                                       std::pair(candidates_.y, candidates_.y_length)}) {
      for (int64_t row = 0; row < rows; ++row) {
        look_at(points.From(row));
        if (row % kMostBundle == 0 && too_fine()) return 0;
      }
    }
    // A sum that is in doubt is measured in another way, which rounds.
    const double spacing = std::pow(double{hn::ReduceMin(d, finest)}, pairs_.p);
    const bool in_range = spacing >= std::max(math::LeastSum<T>(pairs_), Limits::min()) &&
                          spacing < Limits::max() * Limits::epsilon();
    return in_range && !too_fine() ? static_cast<T>(spacing) : 0;
  }

  const Pairs& pairs_;
  Candidates candidates_;
  T* scratch_ = nullptr;
  int64_t ties_ = 0;
  std::optional<T> spacing_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

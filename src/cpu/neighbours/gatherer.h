// Sums the gradients of a bundle of one set's points. Their pairs are taken as one list, as a
// branch on where each point's own list ends could not be predicted.
#pragma once

#include "cpu/neighbours/weigher.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class Gatherer {
 public:
  Gatherer(const NeighbourBackwardJob& job, const GradientKernels<T>& kernels, Arena& arena)
      : pairs_(job.pairs),
        kernels_(kernels),
        normalises_(kernels.usual->traits().normalises),
        width_(RoundUp(pairs_.d, kLanes<T>)),
        bundle_(RowsPerTask(pairs_)),
        sums_(arena.Take<T>(bundle_ * width_)),
        totals_(arena.Take<T>(bundle_ * width_)),
        errors_(arena.Take<T>(bundle_ * width_)),
        own_(arena.Take<T>(2 * bundle_ * width_)),
        others_(arena.Take<T>(2 * bundle_ * width_)),
        terms_(arena.Take<PairGradient<T>>(2 * bundle_)) {}

  static int64_t RowsPerTask(const Pairs& pairs) {
    constexpr int64_t kElements = 4096;
    return std::min<int64_t>(CeilDiv(kElements, pairs.d), kBundle);
  }

  static int64_t TasksOf(const Pairs& pairs, bool of_x) {
    const PointSet set(pairs, of_x);
    return set.points() / set.rows * CeilDiv(set.rows, RowsPerTask(pairs));
  }

  void Run(const Pointers& data, int64_t task, const ChosenPairs<T>& chosen, const PairLists& lists,
           const MatrixLayout& output) const {
    const PointSet& set = lists.set();
    const int64_t own_batch = task / CeilDiv(set.rows, bundle_);
    const int64_t row = task % CeilDiv(set.rows, bundle_) * bundle_;
    const int64_t rows = std::min(set.rows - row, bundle_);
    const int64_t batch = set.BatchOf(own_batch);
    const int64_t first = own_batch * set.rows + row;
    const Matrix points = Matrix::Of(data, pairs_, set.is_x ? pairs_.x : pairs_.y, batch).From(row);
    const Matrix partners = Matrix::Of(data, pairs_, set.is_x ? pairs_.y : pairs_.x, 0);

    std::fill_n(sums_, rows * width_, T{0});
    Gather(Load(points, rows, own_), partners, lists.Of(first, rows), first, chosen);
    for (int64_t i = 0; i < rows; ++i) {
      if (lists.Of(first + i).size() > kRunDepth) Fold(i, false, true);
      if (normalises_) ProjectGradient(points.From(i), pairs_.d, sums_ + i * width_);
    }
    CopyBlock(Matrix::Of(sums_, width_), Matrix::Of(data, pairs_, output, batch).From(row), rows,
              pairs_.d);
  }

 private:
  // For cosine, the unit rows, each with its remainder `width_` further on.
  HWY_INLINE Rows<T> Load(const Matrix& points, int64_t rows, T* scratch) const {
    const Rows<T> values = Fetch(points, rows, pairs_.d, scratch, 2 * width_);
    if (!normalises_) return values;
    for (int64_t i = 0; i < rows; ++i) {
      T* const unit = scratch + 2 * i * width_;
      const UnitScale<T> scale = UnitScaleOf<T>(points.From(i), pairs_.d);
      Normalise(values[i], pairs_.d, scale, unit + width_, UnitPart::kRemainder);
      Normalise(values[i], pairs_.d, scale, unit);
    }
    return {scratch, 2 * width_};
  }

  void Gather(Rows<T> own, const Matrix partners, std::span<const PairLists::Entry> entries,
              int64_t first, const ChosenPairs<T>& chosen) const {
    const bool in_place = partners.Holds<T>() && !normalises_;
    int64_t previous = -1;
    int64_t earlier = 0;  // Pairs of the same point.
    for (size_t next = 0; next < entries.size();) {
      // Terms are queued until they need other kernels, or a point's sums are due for a fold.
      const bool rescaled = chosen.rescaled[entries[next].pair];
      const size_t end = std::min<size_t>(entries.size(), next + bundle_);
      PairGradient<T>* term = terms_;
      for (T* scratch = others_; next < end; ++next, scratch += 2 * width_) {
        const PairLists::Entry entry = entries[next];
        const int64_t i = entry.point - first;
        earlier *= i == previous;
        previous = i;
        const bool due = (earlier % kRunDepth == 0) & (earlier > 0);
        if (chosen.rescaled[entry.pair] != rescaled || (due && term != terms_)) break;
        if (due) Fold(i, earlier == kRunDepth, false);
        ++earlier;
        const T* const other = in_place ? partners.As<T>() + entry.partner
                                        : Load(partners.Shifted(entry.partner), 1, scratch).data;
        const math::PairWeight<T> weight = {chosen.weights[entry.pair], chosen.scales[entry.pair]};
        T* const sums = sums_ + i * width_;
        *term++ = {own[i], other, sums, weight};
        if (normalises_) *term++ = {own[i] + width_, other + width_, sums, weight};
      }
      (rescaled ? kernels_.rescaled : kernels_.usual)->BackpropagatePairs({terms_, term}, pairs_.d);
    }
  }

  // Moves a point's run of sums into its compensated totals, whose value the `last` call leaves.
  void Fold(int64_t i, bool first, bool last) const {
    const Tag<T> d;
    for (int64_t at = i * width_; at < (i + 1) * width_; at += kLanes<T>) {
      const Vec<T> total = FoldInto(hn::Load(d, sums_ + at), first, totals_ + at, errors_ + at);
      hn::Store(last ? total : hn::Zero(d), d, sums_ + at);
    }
  }

  const Pairs& pairs_;
  const GradientKernels<T>& kernels_;
  bool normalises_;
  int64_t width_;
  int64_t bundle_;
  T* sums_;
  T* totals_;
  T* errors_;
  T* own_;
  T* others_;
  PairGradient<T>* terms_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

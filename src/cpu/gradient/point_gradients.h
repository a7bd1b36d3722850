// Sums the gradients of a bundle of one side's points, over pairs that are given one by one. Those
// are queued, and then measured, weighed and added together, so nothing is stored for each pair.
#pragma once

#include "cpu/gradient/weigher.h"
#include "cpu/pairs/blocks.h"
#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PointGradients {
 public:
  // This is a power of two, so that a row's place in its bundle follows from the row's low bits.
  static int BundleOf(const Pairs& pairs) {
    return std::bit_floor<uint64_t>(
        std::min<int64_t>(CeilDiv(kValuesPerBundle, pairs.depth), kMostBundle));
  }

  PointGradients(const Pairs& pairs, const Weigher<T>& weigher, Arena& arena)
      : pairs_(pairs),
        weigher_(weigher),
        width_(RoundUp(pairs.depth, kLanes<T>)),
        bundle_(BundleOf(pairs)),
        packer_(pairs, bundle_, arena),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(pairs.depth))),
        terms_(arena.Take<PairGradient<T>>(2 * bundle_)) {
    for (T** rows : {&sums_, &totals_, &errors_}) *rows = arena.Take<T>(bundle_ * width_);
    for (T** rows : {&packed_points_, &packed_partners_})
      *rows = arena.Take<T>(2 * bundle_ * width_);
  }

  // `partners` is the first row of the other side's first batch.
  void Start(const Matrix& points, int rows, const Matrix& partners) {
    rows_ = rows;
    // With a stride of 1, a partner's row is its offset in whichever batch.
    first_ = {points,
              {partners.data, partners.dtype, 1, partners.column_stride},
              pairs_.depth,
              nullptr,
              scratch_};
    own_ = Pack(points, rows, packed_points_);
    Fill(sums_, rows * width_, T{0});
    std::fill_n(added_, rows, 0);
  }

  HWY_INLINE void Add(int point, int64_t partner, T grad) {
    if (grad == 0) return;
    const int64_t earlier = added_[point]++;
    if (HWY_UNLIKELY((earlier % kRunDepth == 0) & (earlier > 0))) {
      Flush();
      Fold(point, earlier == kRunDepth, false);
    }
    queued_points_[queued_] = point;
    queued_partners_[queued_] = partner;
    queued_grads_[queued_] = grad;
    if (++queued_ == bundle_) Flush();
  }

  void Write(const Matrix& out) {
    Flush();
    for (int i = 0; i < rows_; ++i) {
      if (added_[i] > kRunDepth) Fold(i, false, true);
    }
    UnpackGradients(pairs_, first_.x, rows_, sums_, width_, out);
  }

 private:
  // If packing rounds, each row has its remainder `width_` further on.
  HWY_INLINE Rows<T> Pack(const Matrix& points, int rows, T* scratch) const {
    packer_.Prepare(points, rows);
    if (packer_.rounds()) {
      packer_.Copy(points, 0, rows, pairs_.depth, scratch + width_, 2 * width_,
                   UnitPart::kRemainder);
    }
    return packer_.Fetch(points, 0, rows, pairs_.depth, scratch, 2 * width_);
  }

  HWY_NOINLINE void Flush() {
    const int count = std::exchange(queued_, 0);
    T distances[kMostBundle], weights[kMostBundle], references[kMostBundle];
    if (pairs_.traits.needs_distance) {
      weigher_.usual().Measure(first_, {queued_points_, queued_partners_, count}, distances);
    } else {
      std::fill_n(distances, count, T{1});
    }
    const MetricKernels<T>& kernels =
        weigher_.Weigh({queued_grads_, distances, count, weights, references},
                       [&](int n) { return first_.From(queued_points_[n], queued_partners_[n]); });
    const bool in_place = packer_.ReadsInPlace(first_.y);
    const T* const partners = first_.y.template As<T>();
    PairGradient<T>* term = terms_;
    for (int n = 0; n < count; ++n) {
      const T* const own = own_[queued_points_[n]];
      const T* const other =
          in_place
              ? partners + queued_partners_[n]
              : Pack(first_.y.From(queued_partners_[n]), 1, packed_partners_ + 2 * n * width_).data;
      T* const sums = sums_ + queued_points_[n] * width_;
      *term++ = {own, other, sums, {weights[n], references[n]}};
      if (packer_.rounds())
        *term++ = {own + width_, other + width_, sums, {weights[n], references[n]}};
    }
    InParts(pairs_.depth, [&](int64_t begin, int64_t end) {
      kernels.BackpropagatePairs({terms_, term}, {begin, end});
    });
    Worked(count * (kWorkPerChosenPair + pairs_.depth * pairs_.traits.cost));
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
  const Weigher<T>& weigher_;
  int64_t width_;
  int bundle_;
  Packer<T> packer_;
  T* scratch_;
  PairGradient<T>* terms_;
  T *sums_, *totals_, *errors_, *packed_points_, *packed_partners_;

  RowPair<T> first_{};
  Rows<T> own_{};
  int rows_ = 0;
  int64_t added_[kMostBundle];  // This counts each point's pairs so far.
  int queued_ = 0;
  int64_t queued_points_[kMostBundle], queued_partners_[kMostBundle];
  T queued_grads_[kMostBundle];
};

}  // namespace calipers::cpu::CALIPERS_ISA

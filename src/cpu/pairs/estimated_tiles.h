// The engine for consumers that need only to tell near pairs from far ones, as a search does.
// They get a key for each pair.
#pragma once

#include "cpu/pairs/integer_form.h"
#include "cpu/pairs/repairer.h"
#include "cpu/pairs/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {

// A Consumer has Take(const EstimatedStrip<T>&), which gets each strip once.
template <class T, class Consumer>
class EstimatedTiles final : SumsTaker<T> {
 public:
  // The integer form gives way to `finer`.
  EstimatedTiles(Consumer& consumer, const MetricKernels<T>& kernels, const Tiling& tiling,
                 Form finer, bool reads_codes, const Pairs& pairs, Arena& arena)
      : consumer_(consumer),
        pairs_(pairs),
        traits_(pairs.traits),
        keeps_keys_(tiling.keeps_sums),
        least_sum_(math::LeastSum<T>(pairs)),
        loop_(kernels,
              tiling.form != Form::kInteger
                  ? tiling
                  : Tiling{finer, tiling.x_rows,
                           static_cast<int>(RoundUp(tiling.y_rows, kCodedPanelRows)),
                           tiling.keeps_sums},
              pairs, arena),
        repairer_(kernels, loop_, pairs, traits_.positive_terms ? 0 : tiling.y_rows, arena),
        y_lengths_(arena.Take<T>(traits_.sums_products ? tiling.y_rows : 0)) {
    if (tiling.form != Form::kInteger) return;
    integers_.emplace(pairs, tiling, reads_codes, arena);
    saved_per_pair_ = static_cast<double>(pairs.depth) *
                      (kCyclesSavedPerStep / kLanes<T> +
                       (reads_codes ? kCyclesSavedPerValue / tiling.x_rows : 0));
    lost_per_pair_ = 2 * CyclesOfSinglePair<T>(pairs);  // Its row of y is seldom at hand.
    first_savings_ = saved_per_pair_ * tiling.x_rows * tiling.y_rows;
  }

  // `coded_y` is as for IntegerForm.
  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n, std::byte* coded_y) {
    loop_.SetPoints(x, m, y, n);
    if (integers_) integers_->SetPoints(x, m, y, n, coded_y);
    savings_ = first_savings_;
  }
  RowPair<T> Pair(int64_t i, int64_t j) const { return loop_.Pair(i, j); }

  // `cutoffs` is null, or has one for each row of x, which the consumer may lower meanwhile.
  void Run(const Block& block, const Key<T>* cutoffs) {
    cutoffs_ = cutoffs;
    block_ = block;
    StripSet strips = StripSet().set();
    if (integers_) strips = EstimateByIntegers();
    if (strips.none()) return;
    repairer_.Start(block);
    y_norms_ = nullptr;
    loop_.Run(block, strips, *this);
  }

  // Says that so many pairs were measured which sharper keys would have ruled out.
  void MeasuredInVain(int64_t pairs) {
    if (in_integers_) savings_ -= lost_per_pair_ * static_cast<double>(pairs);
  }

  // The last block's keys, if the tiling keeps them.
  Matrix kept() const { return loop_.sums(); }

 private:
  // Beyond this a sum of norms might overflow.
  static constexpr T kLargestNorm = std::numeric_limits<T>::max() / 8;

  // A length that is no shorter than that of a row with this squared norm, even if it underflowed.
  static Vec<T> LengthOf(Vec<T> norm) {
    return hn::Sqrt(norm) + hn::Set(Tag<T>(), sizeof(T) == 4 ? 0x1p-63 : 0x1p-511);
  }

  // Codes are used while they have saved more time than they have lost. Returns the other strips.
  StripSet EstimateByIntegers() {
    StripSet refused;
    int64_t taken = 0;
    // A block that starts in floats stays there, as both forms have to pack its rows.
    in_integers_ = savings_ >= 0;
    if (in_integers_) integers_->StartBlock(block_);
    loop_.ForEachStrip(block_, StripSet().set(), [&](Strip<T> strip) {
      const int pairs = strip.rows * block_.y.rows;
      in_integers_ = in_integers_ && savings_ >= 0;
      savings_ += saved_per_pair_ * pairs * (in_integers_ ? 1 : 1 / kPatienceWithFloats);
      if (!in_integers_) {
        refused.set(strip.row / kStripRows);
        return;
      }
      if (!keeps_keys_) strip.values = kept().template As<T>();  // One place stays in L1.
      consumer_.Take(integers_->Estimate(strip, cutoffs_));
      taken += pairs;
    });
    if (cutoffs_ && taken > 0) integers_->AimAt(cutoffs_);
    Count(Way::kInteger, taken);
    Count(Way::kRefused, block_.x.rows * block_.y.rows - taken);
    Worked(taken * (pairs_.depth / 4 + kPairWork));
    return refused;
  }

  void TakeSums(const Strip<T>& strip) override {
    if (traits_.additive && pairs_.p > kMostScreenedP) {
      for (int i = 0; i < strip.rows; ++i) std::fill_n(strip[i], block_.y.rows, T{0});
    }
    if (!traits_.positive_terms) {
      for (int i = 0; i < strip.rows; ++i) {
        repairer_.Finish(strip.row + i, 0, strip[i], strip[i]);
        Transform(strip[i], [&](Vec<T> distance, int /*j*/) {
          return math::OrderOf(distance, traits_.largest_first);
        });
      }
    }
    Deliver(strip);
  }

  bool TakeProducts(const Strip<T>& strip, const ProductForm<T>& form) override {
    if (y_norms_ == nullptr) StartNorms(form.y_norms());
    if (!y_norms_bound_) return false;
    for (int i = 0; i < strip.rows; ++i) {
      if (!(form.x_norm(strip.row + i) < kLargestNorm)) return false;
    }
    for (int i = 0; i < strip.rows; ++i) {
      const Vec<T> x_norm = hn::Set(Tag<T>(), form.x_norm(strip.row + i));
      traits_.sums_products ? BoundInnerProducts(strip[i], x_norm) : BoundSquares(strip[i], x_norm);
    }
    Deliver(strip);
    return true;
  }

  // Finds the near stretches at one instruction a vector. The last one, if it is short, is always
  // near.
  void Deliver(const Strip<T>& strip) {
    const Tag<Key<T>> d;
    const int whole = block_.y.rows / kStretchRows;
    EstimatedStrip<T> estimated = {strip};
    for (int i = 0; cutoffs_ && i < strip.rows; ++i) {
      const Key<T> cutoff = cutoffs_[strip.row + i];
      Stretches far = 0;
      for (int stretch = 0; stretch < whole && cutoff != WidestCutoff<T>(traits_); ++stretch) {
        const T* const keys = strip[i] + stretch * kStretchRows;
        Vec<Key<T>> least = LoadKeys(keys);
#pragma GCC unroll 8
        for (int j = kLanes<T>; j < kStretchRows; j += kLanes<T>)
          least = hn::Min(least, LoadKeys(keys + j));
        far |= Stretches{hn::AllFalse(d, least < hn::Set(d, cutoff))} << stretch;
      }
      estimated.near[i] = AllStretches(block_.y.rows) & ~far;
    }
    consumer_.Take(estimated);
  }

  void StartNorms(const T* y_norms) {
    const Tag<T> d;
    y_norms_ = y_norms;
    y_norms_bound_ = true;
    ForEachVector<T>(block_.y.rows, [&](int64_t j, auto count) {
      const Vec<T> norm = LoadUpTo(d, y_norms + j, count);
      y_norms_bound_ &= hn::AllTrue(d, norm < hn::Set(d, kLargestNorm));
      if (traits_.sums_products) hn::Store(LengthOf(norm), d, y_lengths_ + j);
    });
  }

  // These two turn a row's dot products into keys.
  void BoundSquares(T* dots, Vec<T> x_norm) const {
    const Tag<T> d;
    const Vec<T> shrink = hn::Set(d, 1 - ProductForm<T>::kError);
    Transform(dots, [&, x = shrink * x_norm, y = y_norms_](Vec<T> dot, int j) {
      const Vec<T> norms = hn::MulAdd(shrink, hn::Load(d, y + j), x);
      return hn::ZeroIfNegative(hn::NegMulAdd(hn::Set(d, 2), dot, norms));
    });
  }

  void BoundInnerProducts(T* dots, Vec<T> x_norm) const {
    // An estimate of x . y and its measured value differ by under this share of |x| |y|.
    constexpr T kShare = 2 * ProductForm<T>::kError + 64 * std::numeric_limits<T>::epsilon();
    const Tag<T> d;
    const Vec<T> underflow = hn::Set(d, -least_sum_);
    Transform(dots,
              [&, x = hn::Set(d, kShare) * LengthOf(x_norm), y = y_lengths_](Vec<T> dot, int j) {
                return math::OrderedBits(hn::NegMulAdd(x, hn::Load(d, y + j), underflow - dot));
              });
  }

  template <class Body>
  HWY_INLINE void Transform(T* row, const Body& body) const {
    const Tag<T> d;
    for (int j = 0, end = block_.y.rows; j < end; j += kLanes<T>) {
      hn::Store(hn::BitCast(d, body(hn::Load(d, row + j), j)), d, row + j);
    }
  }

  Consumer& consumer_;
  const Pairs& pairs_;
  const Traits& traits_;
  bool keeps_keys_;
  T least_sum_;
  TileLoop<T> loop_;
  Repairer<T> repairer_;
  T* y_lengths_;
  std::optional<IntegerForm<T>> integers_;

  // These are in cycles.
  double saved_per_pair_ = 0, lost_per_pair_ = 0, first_savings_ = 0, savings_ = 0;
  bool in_integers_ = false;

  Block block_{};
  const Key<T>* cutoffs_ = nullptr;
  const T* y_norms_ = nullptr;
  bool y_norms_bound_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

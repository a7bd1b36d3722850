// The engine for consumers that need only to tell near pairs from far ones, as a search does.
//
// They get a key for each pair: an unsigned integer that is smaller for a nearer pair. If the terms
// are positive, it holds the bits of an estimate of the sum. If not, it is the math::OrderOf a
// distance that is no farther than the measured one.
#pragma once

#include "cpu/pairs/integer_form.h"
#include "cpu/pairs/repairer.h"
#include "math/order.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
using Key = hwy::MakeUnsigned<T>;

// The keys lie in the bits of the strip's values.
template <class T>
struct EstimatedStrip : Strip<T> {};

// A Consumer has
//
//   Take(const EstimatedStrip<T>&)                        gets each strip once
//   AllowForX(row, rows, norms, most_y_norm, blur)        comes before those rows' strips
//   AllowForY(norms, most_x_norm, blur)                   comes after the block's strips
//
// The last two say that keys may be blurred beyond the roundings of the direct form.
template <class T, class Consumer>
class EstimatedTiles final : SumsTaker<T> {
 public:
  EstimatedTiles(Consumer& consumer, const MetricKernels<T>& kernels, const Tiling& tiling,
                 const Pairs& pairs, Arena& arena)
      : consumer_(consumer),
        traits_(pairs.traits),
        keeps_keys_(tiling.keeps_sums),
        least_sum_(math::LeastSum<T>(pairs)),
        loop_(kernels, tiling, pairs, arena),
        repairer_(kernels, loop_, pairs, traits_.positive_terms ? 0 : tiling.y_rows, arena),
        y_lengths_(arena.Take<T>(traits_.sums_products ? tiling.y_rows : 0)) {
    if constexpr (std::is_same_v<T, float>) {
      if (tiling.form != Form::kInteger) return;
      integers_.emplace(pairs, loop_.centre(), tiling.x_rows, tiling.y_rows, arena);
    }
  }

  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n) {
    loop_.SetPoints(x, m, y, n);
    codes_ = integers_ && integers_->Restart();
  }
  RowPair<T> Pair(int64_t i, int64_t j) const { return loop_.Pair(i, j); }

  void Run(const Block& block) {
    block_ = block;
    repairer_.Start(block);
    StripSet strips = StripSet().set();
    if constexpr (std::is_same_v<T, float>) {
      if (integers_) strips = EstimateByIntegers();
    }
    y_norms_ = nullptr;
    if (strips.any()) loop_.Run(block, strips, *this);
    if (y_norms_) consumer_.AllowForY(y_norms_, most_x_norm_, ProductForm<T>::kBlur);
  }

  // The last block's keys, if the tiling keeps them.
  Matrix kept() const { return loop_.sums(); }

 private:
  // Beyond this a sum of norms might overflow.
  static constexpr T kLargestNorm = std::numeric_limits<T>::max() / 8;

  // Infinite if a norm is NaN or too large.
  static T MostOf(const T* norms, int count) {
    const Tag<T> d;
    Vec<T> most = hn::Zero(d);
    ForEachVector<T>(count, [&](int64_t i, auto lanes) {
      const Vec<T> norm = LoadUpTo(d, norms + i, lanes);
      most = hn::Max(most, hn::IfThenElse(norm < hn::Set(d, kLargestNorm), norm, hn::Inf(d)));
    });
    return hn::ReduceMax(d, most);
  }

  void StartNorms(const T* y_norms, const Blur<T>& blur) {
    y_norms_ = y_norms;
    most_x_norm_ = 0;
    most_y_norm_ = MostOf(y_norms, block_.y.rows);
    if (!traits_.sums_products) return;
    ForEachVector<T>(block_.y.rows, [&](int64_t j, auto /*count*/) {
      hn::Store(blur.LengthOf(hn::Load(Tag<T>(), y_norms + j)), Tag<T>(), y_lengths_ + j);
    });
  }

  // Whether a strip's norms and those of y can bound its estimates.
  bool AdmitNorms(const T* x_norms, int rows) {
    const T most = MostOf(x_norms, rows);
    if (!(most + most_y_norm_ < 2 * kLargestNorm)) return false;
    most_x_norm_ = std::max(most_x_norm_, most);
    return true;
  }

  // Returns the strips that it refuses. Its estimates may be too large, so all rows are allowed for
  // at once: no key of a refused strip may count for more than a later estimate can match.
  StripSet EstimateByIntegers() {
    const Blur<T> blur = integers_->blur();
    if (codes_) {
      const RowPair<T> first = Pair(block_.x.row, block_.y.row);
      integers_->Encode(first.x, block_.x.rows, first.y, block_.y.rows);
      StartNorms(integers_->y_norms(), blur);
      const T most_y_norm = most_y_norm_ < kLargestNorm ? most_y_norm_ : 0;
      consumer_.AllowForX(0, block_.x.rows, integers_->x_norms(), most_y_norm, blur);
    }
    StripSet refused;
    int64_t taken = 0;
    loop_.ForEachStrip(block_, StripSet().set(), [&](Strip<T> strip) {
      const T* const x_norms = integers_->x_norms() + strip.row;
      if (!codes_ || !AdmitNorms(x_norms, strip.rows)) {
        refused.set(strip.row / kStripRows);
        return;
      }
      if (!keeps_keys_) strip.values = kept().template As<T>();  // One place stays in L1.
      integers_->EstimateStrip(strip.row, strip.rows, strip.values, strip.stride);
      if (traits_.sums_products) BoundInnerProducts(strip, x_norms, blur);
      consumer_.Take({strip});
      taken += strip.rows * block_.y.rows;
    });
    Count(Way::kInteger, taken);
    Count(Way::kRefused, block_.x.rows * block_.y.rows - taken);
    Worked(taken * (integers_->depth() + kPairWork));
    if (codes_) consumer_.AllowForY(y_norms_, most_x_norm_, blur);
    return refused;
  }

  void TakeSums(const Strip<T>& strip) override {
    if (!traits_.positive_terms) {
      for (int i = 0; i < strip.rows; ++i) {
        repairer_.Finish(strip.row + i, 0, strip[i], strip[i]);
        Transform(strip[i], [&](Vec<T> distance, int /*j*/) {
          return math::OrderOf(distance, traits_.largest_first);
        });
      }
    }
    consumer_.Take({strip});
  }

  bool TakeProducts(const Strip<T>& strip, const ProductForm<T>& form) override {
    constexpr Blur<T> kBlur = ProductForm<T>::kBlur;
    if (y_norms_ == nullptr) StartNorms(form.y_norms(), kBlur);
    T x_norms[kStripRows + kLanes<T>];
    for (int i = 0; i < strip.rows; ++i) x_norms[i] = form.x_norm(strip.row + i);
    if (!AdmitNorms(x_norms, strip.rows)) return false;
    consumer_.AllowForX(strip.row, strip.rows, x_norms, most_y_norm_, kBlur);
    if (traits_.sums_products) {
      BoundInnerProducts(strip, x_norms, kBlur);
    } else {
      BoundSquares(strip, x_norms, kBlur);
    }
    consumer_.Take({strip});
    return true;
  }

  // These two turn dot products into keys that err on the near side.
  void BoundSquares(const Strip<T>& strip, const T* x_norms, const Blur<T>& blur) const {
    const Tag<T> d;
    const Vec<T> shrink = hn::Set(d, 1 - blur.arithmetic);
    for (int i = 0; i < strip.rows; ++i) {
      const Vec<T> x = shrink * hn::Set(d, x_norms[i]);
      Transform(strip[i], [&, y = y_norms_](Vec<T> dot, int j) {
        const Vec<T> norms = hn::MulAdd(shrink, hn::Load(d, y + j), x);
        return hn::ZeroIfNegative(hn::NegMulAdd(hn::Set(d, 2), dot, norms));
      });
    }
  }

  void BoundInnerProducts(const Strip<T>& strip, const T* x_norms, const Blur<T>& blur) const {
    const Tag<T> d;
    const Vec<T> underflow = hn::Set(d, -least_sum_);
    for (int i = 0; i < strip.rows; ++i) {
      const Vec<T> x = hn::Set(d, blur.ShareOfLengths()) * blur.LengthOf(hn::Set(d, x_norms[i]));
      Transform(strip[i], [&, y = y_lengths_](Vec<T> dot, int j) {
        return math::OrderedBits(hn::NegMulAdd(x, hn::Load(d, y + j), underflow - dot));
      });
    }
  }

  template <class Body>
  HWY_INLINE void Transform(T* row, const Body& body) const {
    const Tag<T> d;
    for (int j = 0, end = block_.y.rows; j < end; j += kLanes<T>) {
      hn::Store(hn::BitCast(d, body(hn::Load(d, row + j), j)), d, row + j);
    }
  }

  Consumer& consumer_;
  const Traits& traits_;
  bool keeps_keys_;
  T least_sum_;
  TileLoop<T> loop_;
  Repairer<T> repairer_;
  T* y_lengths_;
  std::optional<IntegerForm> integers_;

  bool codes_ = false;  // Whether the points allow the integer form.
  Block block_{};
  const T* y_norms_ = nullptr;
  T most_x_norm_ = 0, most_y_norm_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

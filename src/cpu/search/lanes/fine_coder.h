// Rounds short rows to 16 bits a column, all with one step. The squared distance of two coded rows
// is then a whole number, and comes from their dot product with no further arithmetic.
//
// The codes cover a box around the points. A query that lies far outside is moved toward the box,
// which brings it no farther from any point. So codes never overstate a distance by more than their
// rounding.
#pragma once

#include "cpu/pairs/packer.h"
#include "cpu/search/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// A word is two codes of one row. A group is a vector's worth of rows: the first word of each, then
// the second and so on, and then half of each row's squared length, rounded down.
struct FineGroups {
  static constexpr int kRows = kLanes<int32_t>;
  // A row without codes has words of 0, and this for its half square.
  static constexpr int32_t kHidden = std::numeric_limits<int32_t>::max();

  FineGroups(int64_t rows, int64_t depth, Arena& arena)
      : words(static_cast<int>(CeilDiv(depth, 2))),
        values(arena.Take<int32_t>(RoundUp(rows, kPanelWidth<float>) * (words + 1))) {}

  // The other words of a row follow at steps of kRows.
  int32_t* At(int64_t row) const {
    return values + (row & -kRows) * (words + 1) + (row & (kRows - 1));
  }
  int32_t* HalfSquareAt(int64_t row) const { return At(row) + words * kRows; }

  void Hide(int64_t row) const {
    for (int word = 0; word < words; ++word) At(row)[word * kRows] = 0;
    *HalfSquareAt(row) = kHidden;
  }

  int words;  // A row has so many.
  int32_t* values;
};

template <class T>
class FineCoder {
 public:
  static constexpr int kMostRows = kPanelWidth<float>;
  // Half the squared distance of any two coded rows is below this.
  static constexpr int32_t kFarthest = 1 << 30;

  FineCoder(const Pairs& pairs, Arena& arena)
      : depth_(static_cast<int>(pairs.depth)),
        root_of_depth_(std::sqrt(static_cast<T>(depth_))),
        // A query's codes reach twice as far, so a pair differs by at most three times this.
        largest_code_(std::floor(15000 / root_of_depth_)),
        packer_(pairs, kMostRows, arena),
        panels_(arena.Take<T>(kMostRows * depth_)) {}

  // Fits the box to the finite rows of y, and to the first of x. Returns whether it has a size that
  // keeps all later arithmetic in range.
  bool Fit(const Matrix& x, int64_t m, const Matrix& y, int64_t n) {
    const Tag<T> d;
    Vec<T> lows[kMostLaneDepth], highs[kMostLaneDepth];
    std::fill_n(lows, depth_, hn::Inf(d));
    std::fill_n(highs, depth_, hn::Neg(hn::Inf(d)));
    const auto include = [&](const Matrix& points, int64_t count) {
      const int rows = Pack(points, count);
      for (int row = 0; row < rows; row += kLanes<T>) {
        const auto coded = HasCodes(row, rows);
        for (int k = 0; k < depth_; ++k) {
          lows[k] = hn::MaskedMinOr(lows[k], coded, lows[k], Column(row, k));
          highs[k] = hn::MaskedMaxOr(highs[k], coded, highs[k], Column(row, k));
        }
      }
    };
    include(x, m);
    for (int64_t row = 0; row < n; row += kMostRows) include(y.From(row), n - row);
    T reach = 0;
    for (int k = 0; k < depth_; ++k) {
      const T low = hn::ReduceMin(d, lows[k]), high = hn::ReduceMax(d, highs[k]);
      centre_[k] = low / 2 + high / 2;
      reach = std::max({reach, high - centre_[k], centre_[k] - low});
    }
    stretch_ = largest_code_ / reach;
    return reach >= T{0x1p-40} && reach <= T{0x1p50};
  }

  // Codes the first kMostRows of some rows, and hides those that are missing or not finite. A
  // query's codes are negated, so that its products with a point's add to the point's half square.
  void Code(const Matrix& points, int64_t count, bool as_queries, const FineGroups& groups,
            int64_t first) {
    const Tag<T> d;
    const hn::Rebind<int32_t, Tag<T>> integers;
    const hn::Rebind<uint32_t, Tag<T>> bits;
    const auto rounded = [](Vec<T> v) { return hn::NearestInt(math::As<float>(v)); };
    const Vec<T> stretch = hn::Set(d, as_queries ? -stretch_ : stretch_);
    const Vec<T> limit = hn::Set(d, 2 * largest_code_);
    const int rows = Pack(points, count);
    for (int row = 0; row < kMostRows; row += kLanes<T>) {
      const auto coded = HasCodes(row, rows);
      const auto code = [&](int k) {
        const Vec<T> steps = (Column(row, k) - hn::Set(d, centre_[k])) * stretch;
        return rounded(hn::IfThenElseZero(coded, hn::Clamp(steps, hn::Neg(limit), limit)));
      };
      int32_t* out = groups.At(first + row);
      auto square = hn::Zero(integers);
      for (int k = 0; k < depth_; k += 2, out += FineGroups::kRows) {
        const auto low = code(k), high = k + 1 < depth_ ? code(k + 1) : hn::Zero(integers);
        square += low * low + high * high;
        hn::StoreU(hn::OrAnd(hn::ShiftLeft<16>(high), low, hn::Set(integers, 0xffff)), integers,
                   out);
      }
      const auto hidden = rounded(hn::IfThenElseZero(coded, hn::Set(d, 1))) == hn::Zero(integers);
      hn::StoreU(
          hn::IfThenElse(hidden, hn::Set(integers, FineGroups::kHidden),
                         hn::BitCast(integers, hn::ShiftRight<1>(hn::BitCast(bits, square)))),
          integers, out);
    }
  }

  // Bounds half the squared distance of the codes of any pair whose sum of squares is at most this.
  auto HalfSquareWithin(Vec<T> sum) const {
    const Tag<T> d;
    // Each of two codes is off by half a step, and by under 0.01 more from computing it.
    const Vec<T> steps =
        hn::MulAdd(hn::Sqrt(sum), hn::Set(d, stretch_), hn::Set(d, T{1.02} * root_of_depth_));
    const Vec<T> half = hn::MulAdd(steps, steps * hn::Set(d, T{0.50001}), hn::Set(d, 1));
    return hn::NearestInt(math::As<float>(hn::Min(half, hn::Set(d, kFarthest))));
  }

 private:
  int Pack(const Matrix& points, int64_t count) const {
    const auto rows = static_cast<int>(std::clamp<int64_t>(count, 0, kMostRows));
    packer_.Prepare(points, rows);
    packer_.CopyToPanels(points, rows, depth_, panels_);
    // Stale values could be subnormal, which is slow.
    std::fill(panels_ + RoundUp(rows, kPanelWidth<T>) * depth_, panels_ + kMostRows * depth_, T{0});
    return rows;
  }

  // One column of the vector of packed rows from `row` on.
  HWY_INLINE Vec<T> Column(int row, int k) const {
    constexpr int kWidth = kPanelWidth<T>;
    return hn::Load(Tag<T>(), panels_ + (row & -kWidth) * depth_ + k * kWidth + row % kWidth);
  }

  HWY_INLINE hn::Mask<Tag<T>> HasCodes(int row, int rows) const {
    const Tag<T> d;
    Vec<T> largest = hn::Zero(d);
    for (int k = 0; k < depth_; ++k)
      largest = math::Lanes<Vec<T>>::Larger(largest, hn::Abs(Column(row, k)));
    return hn::And(hn::IsFinite(largest), hn::FirstN(d, std::max(rows - row, 0)));
  }

  int depth_;
  T root_of_depth_;
  T largest_code_;  // This is for a point in the box.
  Packer<T> packer_;
  T* panels_;
  std::array<T, kMostLaneDepth> centre_{};
  T stretch_ = 0;  // It turns a length into steps.
};

}  // namespace calipers::cpu::CALIPERS_ISA

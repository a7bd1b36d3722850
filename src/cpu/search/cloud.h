// A set of points with very few coordinates, held so that those in a box are quickly found, and so
// that it can be cut into groups that lie close together.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "core/monitor.h"
#include "core/workspace.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// A point is padded with zeros, so that work on its coordinates takes no loop.
template <class T>
using Point = std::array<T, kShallowDepth>;

// A box is closed, and empty at first.
template <class T>
struct Box {
  Box() {
    low.fill(std::numeric_limits<T>::infinity());
    high.fill(-std::numeric_limits<T>::infinity());
  }

  // These two take the cube within `reach` of a point. With a NaN in it, it adds nothing to a box,
  // and lies in none.
  void Include(const Point<T>& point, T reach = 0) {
    for (int k = 0; k < kShallowDepth; ++k) {
      low[k] = std::min(low[k], point[k] - reach);
      high[k] = std::max(high[k], point[k] + reach);
    }
  }
  HWY_INLINE bool Holds(const Point<T>& point, T reach) const {
    const hn::CappedTag<T, kShallowDepth> d;
    bool holds = true;
    for (size_t k = 0; k < kShallowDepth; k += hn::Lanes(d)) {
      const auto centre = hn::LoadU(d, &point[k]);
      holds &= hn::AllTrue(d, hn::And(hn::LoadU(d, &low[k]) <= centre - hn::Set(d, reach),
                                      centre + hn::Set(d, reach) <= hn::LoadU(d, &high[k])));
    }
    return holds;
  }

  // The padding loses its bounds.
  void Widen(T margin, int depth) {
    for (int k = 0; k < kShallowDepth; ++k) {
      low[k] = k < depth ? low[k] - margin : -std::numeric_limits<T>::infinity();
      high[k] = k < depth ? high[k] + margin : std::numeric_limits<T>::infinity();
    }
  }

  T Side(int k) const { return high[k] - low[k]; }

  Point<T> low, high;
};

template <class T>
class Cloud {
 public:
  // Rows are numbered in lanes as wide as those of coordinates.
  using Row = hwy::MakeUnsigned<T>;

  static constexpr int kScanned = 4 * kLanes<T>;
  static constexpr int kIntegersPerMember = 3;

  // `members` is needed only for grouping.
  Cloud(T* columns, int32_t* members, int64_t capacity, int64_t count, int depth)
      : columns_(columns),
        members_(members),
        stride_(StrideOf(capacity)),
        count_(count),
        depth_(depth) {}

  static int64_t StrideOf(int64_t capacity) { return RoundUp(capacity, kScanned); }

  Matrix points() const { return Matrix::Of(columns_, stride_).Transposed(); }
  int64_t count() const { return count_; }

  void Load(const Matrix& from) const {
    CopyBlock(from, points(), count_, depth_);
    for (T* column = columns_; column < columns_ + depth_ * stride_; column += stride_) {
      std::fill(column + count_, column + stride_, std::numeric_limits<T>::quiet_NaN());
    }
  }

  // Orders the members, so that each run of `size` of them lies close together.
  void Group(int64_t size) const {
    std::iota(members_, members_ + count_, 0);
    Split(members_, count_, size);
  }
  Row RowOfMember(int64_t member) const { return members_[member]; }

  // Lists the rows in the box, in order, and counts them. It gives up on finding over `most`, and
  // `rows` has room for kScanned more.
  HWY_NOINLINE int64_t Select(const Box<T>& box, int64_t most, Row* rows) const {
    const Tag<T> d;
    const Tag<Row> integers;
    const Cloud cloud = *this;
    int64_t found = 0;
    for (int64_t first = 0; first < cloud.count_ && found <= most; first += kScanned) {
      std::array<hn::Mask<Tag<T>>, kScanned / kLanes<T>> inside;
      inside.fill(hn::Not(hn::MaskFalse(d)));
      for (int k = 0; k < cloud.depth_; ++k) {
#pragma GCC unroll 4
        for (size_t v = 0; v < inside.size(); ++v) {
          const Vec<T> values =
              hn::Load(d, cloud.columns_ + k * cloud.stride_ + first + v * kLanes<T>);
          inside[v] = hn::And(inside[v], hn::And(hn::Set(d, box.low[k]) <= values,
                                                 values <= hn::Set(d, box.high[k])));
        }
      }
#pragma GCC unroll 4
      for (size_t v = 0; v < inside.size(); ++v) {
        const auto chosen = hn::RebindMask(integers, inside[v]);
        hn::StoreU(hn::Compress(hn::Iota(integers, first + v * kLanes<T>), chosen), integers,
                   rows + found);
        found += hn::CountTrue(integers, chosen);
      }
    }
    return found;
  }

  // Copies the listed rows to consecutive ones.
  HWY_NOINLINE void Gather(const Row* rows, int64_t count, Point<T>* to) const {
    std::fill_n(to, count, Point<T>{});
    for (int k = 0; k < depth_; ++k) {
      const T* const column = columns_ + k * stride_;
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) to[i][k] = column[rows[i]];
    }
  }

 private:
  // Sorts coarsely along the axis that a sample spreads most along, and cuts that order in parts.
  // A poor order costs only time.
  void Split(int32_t* members, int64_t count, int64_t size) const {
    if (count <= size) return;
    constexpr int kSamples = 16;
    constexpr int kBuckets = 64;
    constexpr int kParts = 4;
    std::array<Row, kSamples> sampled;
    for (int s = 0; s < kSamples; ++s) sampled[s] = members[s * count / kSamples];
    std::array<Point<T>, kSamples> samples;
    Gather(sampled.data(), kSamples, samples.data());
    Box<T> box;
    for (const Point<T>& sample : samples) box.Include(sample);
    int axis = 0;
    for (int k = 1; k < depth_; ++k) axis = box.Side(k) > box.Side(axis) ? k : axis;

    const T* const column = columns_ + axis * stride_;
    const T low = box.low[axis];
    const T buckets_per_unit = kBuckets / box.Side(axis);
    int32_t* const rows = members_ + count_;
    int32_t* const buckets = rows + count_;
    std::copy_n(members, count, rows);
    std::array<int32_t, kBuckets + 2> starts{};
    for (int64_t i = 0; i < count; ++i) {
      const hn::CappedTag<T, 1> one;
      const auto place = hn::Set(one, (column[rows[i]] - low) * buckets_per_unit);
      // NaN goes first.
      const auto kept =
          hn::Min(hn::IfThenElseZero(place > hn::Zero(one), place), hn::Set(one, kBuckets));
      buckets[i] = static_cast<int32_t>(hn::GetLane(kept));
      ++starts[buckets[i] + 1];
      if (i % kPairsPerReport == 0) Worked(kPairsPerReport * kPairWork);
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t i = 0; i < count; ++i) members[starts[buckets[i]]++] = rows[i];

    const int64_t part = CeilDiv(CeilDiv(count, size), kParts) * size;
    for (int64_t first = 0; first < count; first += part) {
      Split(members + first, std::min(count - first, part), size);
    }
  }

  T* columns_;
  int32_t* members_;  // It has scratch for two more of each.
  int64_t stride_;
  int64_t count_;
  int depth_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

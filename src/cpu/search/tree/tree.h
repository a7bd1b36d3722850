// A k-d tree over points of few columns, in memory that holds no pointers.
//
// The points lie column by column in the tree's order, so every subtree is a range of positions,
// and every leaf a small panel. Points that are not finite follow the tree: first those with an
// infinity, and then those with a NaN. Within those two runs, and within a leaf, the caller's order
// is kept.
#pragma once

#include "core/arithmetic.h"
#include "cpu/pairs/micro/packets.h"
#include "cpu/search/tree/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// A subtree's link is the position where its two children meet, or one of these.
inline constexpr uint32_t kLeafLink = 0;
inline constexpr uint32_t kCoincidentLink = 1;  // This leaf has any number of equal points.

struct Subtree {
  bool is_leaf() const { return link <= kCoincidentLink; }
  int64_t count() const { return end - begin; }

  uint32_t begin, end, link;
};

// One point of a tree, as it is offered to some lanes of a packet of queries.
template <class T>
struct PacketHit {
  Vec<T> distances;
  hwy::MakeSigned<T> row;
  hn::Mask<Tag<T>> lanes;
};

template <class T>
class Tree {
 public:
  // Rows are numbered in lanes as wide as those of coordinates, and move with them as one more
  // column.
  using Row = hwy::MakeSigned<T>;

  struct Root {
    Subtree finite;
    uint32_t first_nan, count;
    T smallest;  // No coordinate other than 0 is smaller in size.
    T box[2 * kMostTreeDepth];
  };

  Tree() = default;
  Tree(std::byte* memory, int64_t rows, int64_t depth)
      : memory_(memory), stride_(StrideFor(rows)), depth_(static_cast<int>(depth)) {}

  static int64_t BytesOfColumns(int64_t rows, int64_t depth) {
    return (depth + 1) * StrideFor(rows) * sizeof(T);
  }
  static int64_t BytesFor(int64_t rows, int64_t depth) {
    return kRootBytes + BytesOfColumns(rows, depth) +
           RoundUp((rows / kLeastLeaf + 1) * BytesOfNode(depth), kCacheLine);
  }

  int depth() const { return depth_; }
  int64_t stride() const { return stride_; }
  Root& root() const { return *reinterpret_cast<Root*>(memory_); }

  T* values() const { return reinterpret_cast<T*>(memory_ + kRootBytes); }
  Columns<T> columns() const { return {values(), stride_, depth_}; }
  Row RowAt(int64_t position) const {
    return hwy::BitCastScalar<Row>(values()[depth_ * stride_ + position]);
  }
  Vec<Row> RowsFrom(int64_t position) const {
    return hn::BitCast(Tag<Row>(), hn::LoadU(Tag<T>(), values() + depth_ * stride_ + position));
  }

  // No leaf is smaller than kLeastLeaf, so a link alone gives its node a place, whichever thread
  // builds it. A node has the links of its two children, the column that parts them, and their
  // boxes.
  static int64_t NodeOf(uint32_t link) { return link / kLeastLeaf; }
  uint32_t* LinksAt(uint32_t link) const {
    return reinterpret_cast<uint32_t*>(
        reinterpret_cast<std::byte*>(values() + (depth_ + 1) * stride_) +
        NodeOf(link) * BytesOfNode(depth_));
  }
  T* BoxesAt(uint32_t link) const { return reinterpret_cast<T*>(LinksAt(link) + 4); }
  uint32_t& AxisAt(uint32_t link) const { return LinksAt(link)[2]; }

  Subtree ChildOf(const Subtree& parent, int side) const {
    // A branch on the side would be mispredicted half of the time.
    const uint32_t right = -static_cast<uint32_t>(side);
    return {parent.begin + ((parent.link - parent.begin) & right),
            parent.link + ((parent.end - parent.link) & right), LinksAt(parent.link)[side]};
  }

  HWY_INLINE void Prefetch(const Subtree& leaf) const {
    for (int k = 0; k <= depth_; ++k) {
      const T* const column = values() + k * stride_ + leaf.begin;
      for (size_t at = 0; at < kMostLeaf; at += kCacheLine / sizeof(T))
        __builtin_prefetch(column + at);
    }
  }

 private:
  static constexpr int64_t kRootBytes = RoundUp(sizeof(Root), kCacheLine);

  // The padding lets whole vectors be read past the last point, and keeps columns out of one cache
  // set.
  static int64_t StrideFor(int64_t rows) { return RoundUp(rows, 16) + 48; }
  static int64_t BytesOfNode(int64_t depth) { return 4 * sizeof(uint32_t) + 4 * depth * sizeof(T); }

  std::byte* memory_ = nullptr;
  int64_t stride_ = 0;
  int depth_ = 0;
};

// Whether the metric and the shape allow a tree. Below p = 0.5 the tolerance is too wide to prune
// by.
inline bool AllowsTree(const Pairs& pairs) {
  return pairs.traits.norm_degree > 0 && pairs.p >= 0.5 &&
         (!pairs.traits.additive || pairs.p <= kMostScreenedP) && pairs.depth > 0 &&
         pairs.depth <= kMostTreeDepth && std::max(pairs.x.rows, pairs.y.rows) <= kMostTreePoints;
}

}  // namespace calipers::cpu::CALIPERS_ISA

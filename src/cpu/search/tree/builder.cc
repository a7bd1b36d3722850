#include "cpu/search/tree/builder.h"

#include "cpu/pairs/repairer.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// So many points are taken through all of their columns at a time, while they are in L1.
constexpr int kChunk = 1024;

template <class T>
T* SourceOf(const TreePart<T>& part) {
  return (part.in_spare ? part.spare : part.tree.values()) + part.begin;
}

template <class T>
T* TargetOf(const TreePart<T>& part) {
  return (part.in_spare ? part.tree.values() : part.spare) + part.begin;
}

// Stores the chosen lanes one after another. What lies from `end` on may be another thread's.
template <class T>
HWY_INLINE void Append(Vec<T> values, hn::Mask<Tag<T>> chosen, size_t count, T*& to, const T* end) {
  constexpr bool kMasksAreFree = HWY_TARGET <= HWY_AVX3;
  if (kMasksAreFree || to + kLanes<T> > end) {
    hn::StoreN(hn::Compress(values, chosen), Tag<T>(), to, count);
  } else {
    hn::StoreU(hn::Compress(values, chosen), Tag<T>(), to);
  }
  to += count;
}

// Moves the points to their other columns, with the `lefts` that goes_left(position, real) picks
// first. Each side keeps its order, and gets its box in `boxes`.
template <class T, class GoesLeft>
HWY_INLINE void Partition(const TreePart<T>& part, int64_t lefts, T* boxes,
                          const GoesLeft& goes_left) {
  const Tag<T> d;
  const int depth = part.tree.depth();
  const int64_t count = part.end - part.begin, stride = part.tree.stride();
  hn::Mask<Tag<T>> masks[kChunk / kLanes<T>];
  for (int64_t first = 0, left_count = 0; first < count; first += kChunk) {
    const int64_t size = std::min<int64_t>(count - first, kChunk);
    for (int64_t i = 0; i < size; i += kLanes<T>)
      masks[i / kLanes<T>] = goes_left(first + i, hn::FirstN(d, size - i));
    const int64_t earlier = left_count;
    for (int k = 0; k <= depth; ++k) {
      const T* const from = SourceOf(part) + k * stride + first;
      T* const column = TargetOf(part) + k * stride;
      T* left = column + earlier;
      T* right = column + lefts + first - earlier;
      const Vec<T> infinity = hn::Inf(d);
      Vec<T> box[4] = {infinity, hn::Neg(infinity), infinity, hn::Neg(infinity)};
      for (int64_t i = 0; i < size; i += kLanes<T>) {
        const auto to_left = masks[i / kLanes<T>],
                   to_right = hn::AndNot(to_left, hn::FirstN(d, size - i));
        const size_t left_lanes = hn::CountTrue(d, to_left),
                     lanes = std::min<int64_t>(size - i, kLanes<T>);
        const Vec<T> values = hn::LoadN(d, from + i, lanes);
        Append(values, to_left, left_lanes, left, column + lefts);
        Append(values, to_right, lanes - left_lanes, right, column + count);
        if (k == depth) continue;
        box[0] = hn::MaskedMinOr(box[0], to_left, box[0], values);
        box[1] = hn::MaskedMaxOr(box[1], to_left, box[1], values);
        box[2] = hn::MaskedMinOr(box[2], to_right, box[2], values);
        box[3] = hn::MaskedMaxOr(box[3], to_right, box[3], values);
      }
      left_count = left - column;
      if (k == depth) break;
      for (int side = 0; side < 2; ++side) {
        T* const low = boxes + 2 * side * depth + k;
        const T least = hn::ReduceMin(d, box[2 * side]), most = hn::ReduceMax(d, box[2 * side + 1]);
        *low = first == 0 ? least : std::min(*low, least);
        low[depth] = first == 0 ? most : std::max(low[depth], most);
      }
    }
    if (first > 0) Worked(kWorkPerCopiedValue * kChunk);
  }
}

// Counts the lanes that holds(position) sets.
template <class T, class Holds>
HWY_INLINE int64_t CountWhere(int64_t count, const Holds& holds) {
  int64_t found = 0;
  ForEachVector<T>(count, [&](int64_t i, auto lanes) {
    found += hn::CountTrue(Tag<T>(), hn::And(holds(i, lanes), hn::FirstN(Tag<T>(), lanes)));
  });
  return found;
}

// Brings a range back to the tree's own columns.
template <class T>
void Settle(const TreePart<T>& part) {
  if (!part.in_spare) return;
  const Tag<T> d;
  for (int k = 0; k <= part.tree.depth(); ++k) {
    const T* const from = SourceOf(part) + k * part.tree.stride();
    T* const to = TargetOf(part) + k * part.tree.stride();
    for (int64_t i = 0, count = part.end - part.begin; i < count; i += kLanes<T>) {
      hn::StoreN(hn::LoadN(d, from + i, count - i), d, to + i, count - i);
    }
  }
}

// The left side gets the values below the pivot, and the first `ties` that equal it.
template <class T>
struct Cut {
  T pivot;
  int64_t lefts, ties;
};

// This is for a middle that would leave one side too small, and for a tree that has grown too deep.
template <class T>
HWY_NOINLINE Cut<T> CutAtRank(const T* values, int64_t count, int64_t rank, bool exactly,
                              T* scratch) {
  const Tag<T> d;
  T pivot;
  if (exactly) {
    std::copy_n(values, count, scratch);
    int64_t comparisons = 0;
    std::nth_element(scratch, scratch + rank, scratch + count, [&](T a, T b) {
      if (++comparisons % kPairsPerReport == 0) Worked(kPairsPerReport * kWorkPerChosenPair);
      return a < b;
    });
    pivot = scratch[rank];
  } else {
    T* const end = scratch + kLeastLeaf;
    pivot = rank == kLeastLeaf
                ? std::partial_sort_copy(values, values + count, scratch, end)[-1]
                : std::partial_sort_copy(values, values + count, scratch, end, std::greater())[-1];
  }
  const int64_t below = CountWhere<T>(
      count, [&](int64_t i, auto n) { return LoadUpTo(d, values + i, n) < hn::Set(d, pivot); });
  const int64_t up_to = CountWhere<T>(
      count, [&](int64_t i, auto n) { return LoadUpTo(d, values + i, n) <= hn::Set(d, pivot); });
  // Equal points are best kept together, to end in one leaf.
  const int64_t lefts = exactly                       ? rank
                        : up_to <= count - kLeastLeaf ? up_to
                        : below >= kLeastLeaf         ? below
                                                      : rank;
  return {pivot, lefts, lefts - below};
}

// Moves the points that are regular in some sense to the front of a part, and counts them.
template <class T, class IsRegular>
uint32_t SeparateRegular(TreePart<T> part, const IsRegular& is_regular) {
  const Tag<T> d;
  const int64_t count = part.end - part.begin;
  const auto regular = [&](int64_t i, auto lanes) {
    auto all = hn::FirstN(d, lanes);
    for (int k = 0; k < part.tree.depth(); ++k) {
      all =
          hn::And(all, is_regular(LoadUpTo(d, SourceOf(part) + k * part.tree.stride() + i, lanes)));
    }
    return all;
  };
  const int64_t lefts = CountWhere<T>(count, regular);
  T boxes[4 * kMostTreeDepth];
  Partition(part, lefts, boxes, [&](int64_t i, auto /*real*/) {
    return regular(i, std::min<int64_t>(count - i, kLanes<T>));
  });
  part.in_spare = true;
  Settle(part);
  return static_cast<uint32_t>(lefts);
}

// Widens the root's box for some points, and returns whether they are all finite.
template <class T>
bool Survey(const Tree<T>& tree, int64_t first, int64_t count) {
  const Tag<T> d;
  auto& root = tree.root();
  bool finite = true;
  for (int k = 0; k < tree.depth(); ++k) {
    const T* const column = tree.columns()[k] + first;
    Vec<T> low = hn::Set(d, root.box[k]), high = hn::Set(d, root.box[tree.depth() + k]);
    ForEachVector<T>(count, [&](int64_t i, auto lanes) {
      const Vec<T> values = LoadUpTo(d, column + i, lanes);
      const auto real = hn::And(hn::FirstN(d, lanes), hn::IsFinite(values));
      finite &= hn::AllTrue(d, hn::IsFinite(values));
      low = hn::MaskedMinOr(low, real, low, values);
      high = hn::MaskedMaxOr(high, real, high, values);
    });
    root.box[k] = hn::ReduceMin(d, low);
    root.box[tree.depth() + k] = hn::ReduceMax(d, high);
    root.smallest = std::min(root.smallest, SmallestNonZero(column, count));
  }
  return finite;
}

}  // namespace

template <class T>
TreePart<T> LoadTree(const Tree<T>& tree, T* spare, const Matrix& points, int64_t rows,
                     int most_leaf) {
  const Tag<T> d;
  const int depth = tree.depth();
  auto& root = tree.root();
  const auto clear_box = [&] {
    std::fill_n(root.box, depth, root.smallest = std::numeric_limits<T>::infinity());
    std::fill_n(root.box + depth, depth, -root.smallest);
  };
  clear_box();
  const Matrix columns = Matrix::Of(tree.values(), tree.stride()).Transposed();
  bool finite = true;
  for (int64_t first = 0; first < rows; first += kChunk) {
    const int64_t count = std::min<int64_t>(rows - first, kChunk);
    CopyBlock(points.From(first), columns.From(first), count, depth);
    for (int64_t i = first; i < first + count; i += kLanes<T>) {
      hn::StoreU(hn::BitCast(d, hn::Iota(Tag<typename Tree<T>::Row>(), i)), d,
                 tree.values() + depth * tree.stride() + i);
    }
    finite &= Survey(tree, first, count);
    Worked(kWorkPerCopiedValue * count * depth);
  }
  // Stale padding could hold subnormals, which are slow.
  for (int k = 0; k <= depth; ++k) std::fill_n(tree.values() + k * tree.stride() + rows, 16, T{0});

  root.first_nan = root.count = static_cast<uint32_t>(rows);
  TreePart<T> part = {tree, spare, false, 0, root.count, 0, most_leaf, root.box, &root.finite.link};
  if (!finite) {
    part.end = root.first_nan =
        SeparateRegular(part, [](Vec<T> v) { return hn::Not(hn::IsNaN(v)); });
    part.end = SeparateRegular(part, [](Vec<T> v) { return hn::IsFinite(v); });
    clear_box();
    Survey(tree, 0, part.end);
  }
  root.finite = {0, part.end, kLeafLink};
  return part;
}

template <class T>
bool SplitPart(const TreePart<T>& part, TreePart<T> (&children)[2]) {
  const Tag<T> d;
  const int depth = part.tree.depth();
  const int64_t count = part.end - part.begin;
  int axis = 0;
  T widest = 0;
  if (count > part.most_leaf) {
    for (int k = 0; k < depth; ++k) {
      const T width = part.box[depth + k] - part.box[k];
      axis = width > widest ? k : axis;
      widest = std::max(width, widest);
    }
  }
  if (widest == 0) {
    *part.link = count > part.most_leaf ? kCoincidentLink : kLeafLink;
    Settle(part);
    return false;
  }

  const T* const values = SourceOf(part) + axis * part.tree.stride();
  Cut<T> cut = {part.box[axis] / 2 + part.box[depth + axis] / 2, 0, 0};
  cut.lefts = CountWhere<T>(count, [&](int64_t i, auto lanes) {
    return LoadUpTo(d, values + i, lanes) < hn::Set(d, cut.pivot);
  });
  const bool too_deep = part.level >= kFreeLevels;
  const int64_t rank =
      too_deep ? count / 2 : std::clamp<int64_t>(cut.lefts, kLeastLeaf, count - kLeastLeaf);
  if (HWY_UNLIKELY(rank != cut.lefts))
    cut = CutAtRank(values, count, rank, too_deep, TargetOf(part));

  const uint32_t link = *part.link = part.begin + static_cast<uint32_t>(cut.lefts);
  part.tree.AxisAt(link) = axis;
  T* const boxes = part.tree.BoxesAt(link);
  const Vec<T> pivot = hn::Set(d, cut.pivot);
  Partition(part, cut.lefts, boxes, [&](int64_t i, auto real) {
    const Vec<T> value = hn::LoadN(d, values + i, count - i);
    const auto below = hn::And(real, value < pivot);
    if (HWY_LIKELY(cut.ties == 0)) return below;
    auto tied = hn::And(real, value == pivot);
    while (static_cast<int64_t>(hn::CountTrue(d, tied)) > cut.ties)
      tied = hn::And(tied, hn::FirstN(d, hn::FindKnownLastTrue(d, tied)));
    cut.ties -= hn::CountTrue(d, tied);
    return hn::Or(below, tied);
  });
  for (int side = 0; side < 2; ++side) {
    children[side] = {part.tree,
                      part.spare,
                      !part.in_spare,
                      side == 0 ? part.begin : link,
                      side == 0 ? link : part.end,
                      part.level + 1,
                      part.most_leaf,
                      boxes + 2 * side * depth,
                      part.tree.LinksAt(link) + side};
  }
  return true;
}

template <class T>
void BuildPart(const TreePart<T>& part) {
  TreePart<T> children[2];
  if (!SplitPart(part, children)) return;
  for (const TreePart<T>& child : children) BuildPart(child);
}

template TreePart<float> LoadTree(const Tree<float>&, float*, const Matrix&, int64_t, int);
template TreePart<double> LoadTree(const Tree<double>&, double*, const Matrix&, int64_t, int);
template bool SplitPart(const TreePart<float>&, TreePart<float> (&)[2]);
template bool SplitPart(const TreePart<double>&, TreePart<double> (&)[2]);
template void BuildPart(const TreePart<float>&);
template void BuildPart(const TreePart<double>&);

}  // namespace calipers::cpu::CALIPERS_ISA

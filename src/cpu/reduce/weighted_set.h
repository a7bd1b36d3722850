// One side of a reduction: its points, perhaps in the order of a tree, and a table of what each
// brings to its pairs. The table lies column by column, in the same order:
//
//   values    v for y and the incoming gradient for x. Under logsumexp those of y are 1.
//   share     the least part that the point has in the total size of any column of values
//   offset    the bias for y, and minus the result for x
#pragma once

#include "cpu/reduce/tuning.h"
#include "cpu/reduce/units.h"
#include "cpu/search/tree/forest.h"

namespace calipers::cpu::CALIPERS_ISA {

// A matrix for each batch: the caller's, or else a single column in the workspace.
template <class T>
struct BatchedMatrix {
  Matrix Of(const Pointers& data, const Pairs& pairs, int64_t batch) const {
    if (layout) return Matrix::Of(data, pairs, *layout, batch);
    return Matrix::Of(plain + batch * rows, 1);
  }

  std::optional<MatrixLayout> layout;
  T* plain = nullptr;
  int64_t rows = 0;
};

template <class T>
struct WeightedBatch {
  // The caller's row at a position. Padding keeps its place.
  int64_t RowAt(int64_t position) const {
    return tree && position < length ? tree->RowAt(position) : position;
  }

  T* Column(int64_t column) const { return table + column * stride; }
  T* shares() const { return Column(width); }
  T* offsets() const { return Column(width + 1); }

  // The largest offset under a child of a node. It is NaN if nothing there may be skipped.
  T& PeakUnder(uint32_t link, int side) const { return peaks[2 * Tree<T>::NodeOf(link) + side]; }

  std::optional<Tree<T>> tree;
  Matrix points;
  int64_t length;
  T* table;
  int64_t stride, width;
  T* peaks;
};

template <class T>
class WeightedSet {
 public:
  WeightedSet(const ReductionJob& job, const Side& side, bool in_tree, bool has_table,
              Driver& driver)
      : job_(job),
        side_(side),
        lengths_(side.is_x ? job.x_lengths : job.y_lengths),
        data_(driver.data()),
        // The padding lets a whole block be read from any row.
        stride_(has_table ? RoundUp(side.rows, kLanes<T>) + kGradientBlock + kLanes<T> : 0),
        table_size_(CheckedProduct(stride_, job.width + 2)),
        peak_count_(has_table && in_tree ? 2 * (side.rows / kLeastLeaf + 1) : 0),
        tables_(driver.arena().Take<T>(CheckedProduct(job.pairs.batches(), table_size_))),
        peaks_(driver.arena().Take<T>(CheckedProduct(job.pairs.batches(), peak_count_))) {
    if (in_tree) forest_.emplace(job.pairs, side, lengths_, driver).most_leaf = kSmallPieceRows;
  }
  WeightedSet(const WeightedSet&) = delete;

  Forest<T>& forest() { return *forest_; }  // NOLINT(bugprone-unchecked-optional-access)

  WeightedBatch<T> OfBatch(int64_t batch) const {
    const auto tree = forest_ ? std::optional(forest_->OfBatch(batch)) : std::nullopt;
    return {tree,
            tree ? tree->columns().AsRows() : Matrix::Of(data_, job_.pairs, side_.points, batch),
            LengthOf(data_, job_.pairs, lengths_, batch, side_),
            tables_ + batch * table_size_,
            stride_,
            job_.width,
            peaks_ + batch * peak_count_};
  }

  // The trees must be built. What is absent counts as values of 1, or as offsets of 0.
  void Fill(Driver& driver, const std::optional<MatrixLayout>& values,
            const std::optional<BatchedMatrix<T>>& offsets) const {
    const Pairs& pairs = job_.pairs;
    const Pieces pieces = {std::max<int64_t>(side_.rows, 1), kCopiedValueRows};
    const double work = kWorkPerCopiedValue * static_cast<double>(pairs.batches() * table_size_);
    driver.Run({work, pairs.batches() * pieces.per_batch()}, [&](int64_t task) {
      const Piece piece = pieces[task];
      const WeightedBatch<T> set = OfBatch(piece.batch);
      const int64_t end = std::clamp(set.length, piece.row, piece.row + piece.rows);
      const Range rows = {piece.row, end};
      if (values) Copy(Matrix::Of(data_, pairs, *values, piece.batch), set, rows, 0, set.width);
      if (offsets) Copy(offsets->Of(data_, pairs, piece.batch), set, rows, set.width + 1, 1);
      if (!values) std::fill(set.Column(0) + rows.begin, set.Column(0) + end, T{1});
      if (!offsets) std::fill(set.offsets() + rows.begin, set.offsets() + end, T{0});
      if (side_.is_x) LeaveOutIgnored(set, rows);
      // Stale padding could hold subnormals, which are slow.
      for (int64_t c = 0; piece.row == 0 && c < set.width; ++c)
        std::fill_n(set.Column(c) + set.length, kGradientBlock, T{0});
    });
    if (!forest_) return;
    driver.Run({work, pairs.batches()}, [&](int64_t batch) {
      const WeightedBatch<T> set = OfBatch(batch);
      FindPeak(set, set.tree->root().finite, FindShares(set));
    });
  }

 private:
  static void Copy(const Matrix& from, const WeightedBatch<T>& set, Range rows, int64_t column,
                   int64_t columns) {
    const Matrix to = Matrix::Of(set.Column(column), set.stride).Transposed();
    if (!set.tree)
      CopyBlock(from.From(rows.begin), to.From(rows.begin), rows.end - rows.begin, columns);
    for (int64_t at = rows.begin; set.tree && at < rows.end; ++at) {
      const Matrix row = from.From(set.RowAt(at));
      for (int64_t c = 0; c < columns; ++c) set.Column(column + c)[at] = row.At<T>(0, c);
    }
    Worked(kWorkPerCopiedValue * (rows.end - rows.begin) * columns);
  }

  // A row whose incoming gradients are all 0 adds nothing, even if it is NaN. Nor does an empty
  // sum.
  static void LeaveOutIgnored(const WeightedBatch<T>& set, Range rows) {
    constexpr T kLeftOut = -std::numeric_limits<T>::infinity();
    for (int64_t at = rows.begin; at < rows.end; ++at) {
      int64_t c = 0;
      while (c < set.width && set.Column(c)[at] == 0) ++c;
      T& offset = set.offsets()[at];
      offset = c == set.width || offset == kLeftOut ? kLeftOut : -offset;
    }
  }

  // Returns whether all values are finite.
  static bool FindShares(const WeightedBatch<T>& set) {
    calipers::Fill(set.shares(), set.length, T{1});
    for (int64_t c = 0; c < set.width; ++c) {
      const T* const values = set.Column(c);
      double total = 0;
      for (int64_t at = 0; at < set.length; ++at) total += std::abs(values[at]);
      if (!std::isfinite(total)) return false;
      for (int64_t at = 0; total > 0 && at < set.length; ++at)
        set.shares()[at] = std::min(set.shares()[at], static_cast<T>(std::abs(values[at]) / total));
      Worked(kWorkPerCopiedValue * set.length);
    }
    return true;
  }

  static T FindPeak(const WeightedBatch<T>& set, const Subtree& subtree, bool may_skip) {
    using Limits = std::numeric_limits<T>;
    T peak = may_skip ? -Limits::infinity() : Limits::quiet_NaN();
    const auto include = [&](T offset) {
      peak = offset > peak || std::isnan(offset) ? offset : peak;
    };
    if (subtree.is_leaf()) {
      std::for_each(set.offsets() + subtree.begin, set.offsets() + subtree.end, include);
      Worked(kWorkPerCopiedValue * subtree.count());
      return peak;
    }
    for (int side = 0; side < 2; ++side) {
      set.PeakUnder(subtree.link, side) = FindPeak(set, set.tree->ChildOf(subtree, side), may_skip);
      include(set.PeakUnder(subtree.link, side));
    }
    return peak;
  }

  const ReductionJob& job_;
  const Side& side_;
  const std::optional<MatrixLayout>& lengths_;
  const Pointers& data_;
  int64_t stride_, table_size_, peak_count_;
  T* tables_;
  T* peaks_;
  std::optional<Forest<T>> forest_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

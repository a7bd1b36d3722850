// The running sums of one side's gradient. They lie in the output itself where that keeps the error
// bound, and else in the workspace.
#pragma once

#include "cpu/gradient/block_slopes.h"
#include "cpu/gradient/schedule.h"
#include "cpu/pairs/driver.h"
#include "cpu/pairs/packer.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class GradientTotals {
 public:
  GradientTotals(const Pairs& pairs, int side, const MatrixLayout& output,
                 const GradientSchedule& schedule, Driver& driver)
      : pairs_(pairs),
        side_(side == kX ? pairs.x : pairs.y),
        output_(output),
        data_(driver.data()),
        replicas_(schedule.Replicas(side)),
        replica_size_(side_.point_count() * pairs.depth),
        compensated_(schedule.Contributions(side) > kPlainGradientSums),
        in_output_(replicas_ == 1 && !compensated_ && pairs.dtype == kDTypeOf<T> &&
                   output.column_stride == 1 && PacksAsGiven(pairs)) {
    if (!in_output_) sums_ = driver.arena().Take<T>(CheckedProduct(replica_size_, replicas_));
    if (compensated_) errors_ = driver.arena().Take<T>(CheckedProduct(replica_size_, replicas_));
  }

  void Clear(const Share& share, Range columns) const {
    const int64_t width = columns.end - columns.begin;
    for (int64_t number = share.pieces.begin; number < share.pieces.end; ++number) {
      const Piece piece = GradientPiecesOf(side_)[number];
      T zero = 0;
      const auto clear = [&](Matrix values) {
        const bool dense = values.row_stride == width;
        CopyBlock(Matrix::Repeating(&zero), values, dense ? 1 : piece.rows,
                  dense ? piece.rows * width : width);
      };
      clear(Sums(piece, share.replica, columns.begin));
      if (compensated_)
        clear(Matrix::Of(errors_ + Offset(piece, share.replica, columns.begin), pairs_.depth));
      Worked(piece.rows * width);
    }
  }

  void Add(const Piece& piece, int replica, int64_t column, int width, Rows<T> terms) const {
    AddCompensatedRows(terms, piece.rows, width, Sums(piece, replica, column),
                       compensated_ ? errors_ + Offset(piece, replica, column) : nullptr);
    // The next columns can arrive while their terms are computed.
    PrefetchBlock(Sums(piece, replica, column + width), piece.rows,
                  std::min<int64_t>(pairs_.depth - column - width, width));
  }

  // Adds up the replicas, and writes the output.
  void Deliver(Driver& driver) const {
    if (in_output_) return;
    const Pieces pieces = GradientPiecesOf(side_);
    const double work = kWorkPerDeliveredValue * static_cast<double>(replica_size_);
    driver.Run({work, side_.own_batches() * pieces.per_batch()}, [&](int64_t task) {
      const Piece piece = pieces[task];
      if (replicas_ > 1 || compensated_)
        AddReplicas(Offset(piece, 0, 0), piece.rows * pairs_.depth);
      UnpackGradients(pairs_, RowsOf(side_.points, piece), piece.rows, sums_ + Offset(piece, 0, 0),
                      pairs_.depth, RowsOf(output_, piece));
    });
  }

 private:
  void AddReplicas(int64_t first, int64_t values) const {
    const Tag<T> d;
    ForEachVector<T>(values, [&](int64_t c, auto count) {
      Vec<T> sum = hn::Zero(d);
      Vec<T> error = hn::Zero(d);
      for (int replica = 0; replica < replicas_; ++replica) {
        const int64_t at = first + replica * replica_size_ + c;
        math::AddCompensated(LoadUpTo(d, sums_ + at, count), sum, error);
        if (compensated_) error += LoadUpTo(d, errors_ + at, count);
      }
      StoreUpTo(sum + error, d, sums_ + first + c, count);
      if (c > 0 && c % kCachedBytes == 0) Worked(kCachedBytes);
    });
  }

  int64_t Offset(const Piece& piece, int replica, int64_t column) const {
    return replica * replica_size_ + (piece.batch * side_.rows + piece.row) * pairs_.depth + column;
  }
  Matrix RowsOf(const MatrixLayout& layout, const Piece& piece) const {
    return Matrix::Of(data_, pairs_, layout, side_.BatchOf(piece.batch)).From(piece.row);
  }
  Matrix Sums(const Piece& piece, int replica, int64_t column) const {
    return in_output_ ? RowsOf(output_, piece).From(0, column)
                      : Matrix::Of(sums_ + Offset(piece, replica, column), pairs_.depth);
  }

  const Pairs& pairs_;
  const Side& side_;
  const MatrixLayout& output_;
  const Pointers& data_;
  int replicas_;
  int64_t replica_size_;
  bool compensated_;
  bool in_output_;
  T* sums_ = nullptr;
  T* errors_ = nullptr;
};

}  // namespace calipers::cpu::CALIPERS_ISA

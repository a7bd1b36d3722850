// The running sums of one set's gradient: in the output itself where that keeps the error bound,
// and else in the workspace.
#pragma once

#include "core/workspace.h"
#include "cpu/distance/directions.h"
#include "cpu/distance/gradient_tiles.h"

namespace calipers::cpu::CALIPERS_ISA {

// Some rows of one batch of a set.
struct RowTile {
  int64_t set;    // Numbers the set's own batches.
  int64_t batch;  // The first batch of the pairs that has them.
  int64_t row;
  int rows;
};

struct ColumnRange {
  int64_t begin, end;
};

template <class T>
class GradientTotals {
 public:
  GradientTotals(const Pairs& pairs, const MatrixLayout& points, const MatrixLayout& output,
                 int64_t sets, int64_t rows, int replicas, int64_t contributions, Arena& arena)
      : pairs_(pairs),
        points_(points),
        output_(output),
        rows_(rows),
        replicas_(replicas),
        replica_size_(sets * rows * pairs.d),
        compensated_(contributions > kPlainGradientSums),
        in_output_(replicas == 1 && !compensated_ && pairs.dtype == kDTypeOf<T> &&
                   output.column_stride == 1 && pairs.formula != Formula::kCosine) {
    if (!in_output_) sums_ = arena.Take<T>(CheckedProduct(replica_size_, replicas));
    if (compensated_) errors_ = arena.Take<T>(CheckedProduct(replica_size_, replicas));
  }

  bool in_output() const { return in_output_; }

  void Clear(const Pointers& data, const RowTile& tile, int replica, ColumnRange columns) const {
    const int64_t width = columns.end - columns.begin;
    const auto clear = [&](T* first, int64_t stride) {
      if (stride == width) return static_cast<void>(std::fill_n(first, tile.rows * width, T{0}));
      for (int i = 0; i < tile.rows; ++i) std::fill_n(first + i * stride, width, T{0});
    };
    const Matrix sums = Sums(data, tile, replica, columns.begin);
    clear(sums.As<T>(), sums.row_stride);
    if (compensated_) clear(errors_ + Offset(tile, replica, columns.begin), pairs_.d);
  }

  void Add(const Pointers& data, const RowTile& tile, int replica, int64_t column, int width,
           Rows<T> terms) const {
    const Tag<T> d;
    const Matrix sums = Sums(data, tile, replica, column);
    T* const errors = compensated_ ? errors_ + Offset(tile, replica, column) : nullptr;
    const bool dense = terms.stride == width && sums.row_stride == width;
    const int64_t rows = dense ? 1 : tile.rows;
    ForEachVector<T>(dense ? tile.rows * width : width, [&](int64_t c, auto count) {
      for (int64_t i = 0; i < rows; ++i) {
        const int64_t at = i * sums.row_stride + c;
        const Vec<T> term = LoadUpTo(d, terms[i] + c, count);
        Vec<T> sum = LoadUpTo(d, sums.As<T>() + at, count);
        if (errors == nullptr) {
          sum += term;
        } else {
          Vec<T> error = LoadUpTo(d, errors + at, count);
          math::AddCompensated(term, sum, error);
          StoreUpTo(error, d, errors + at, count);
        }
        StoreUpTo(sum, d, sums.As<T>() + at, count);
      }
    });
  }

  // Adds up the replicas, and writes the output.
  void Deliver(const Pointers& data, const RowTile& tile) const {
    const Tag<T> d;
    const int64_t first = Offset(tile, 0, 0);
    if (replicas_ > 1 || compensated_) {
      ForEachVector<T>(tile.rows * pairs_.d, [&](int64_t c, auto count) {
        Vec<T> sum = hn::Zero(d);
        Vec<T> error = hn::Zero(d);
        for (int replica = 0; replica < replicas_; ++replica) {
          const int64_t at = first + replica * replica_size_ + c;
          math::AddCompensated(LoadUpTo(d, sums_ + at, count), sum, error);
          if (compensated_) error += LoadUpTo(d, errors_ + at, count);
        }
        StoreUpTo(sum + error, d, sums_ + first + c, count);
      });
    }
    if (pairs_.formula == Formula::kCosine) {
      const Matrix points = Matrix::Of(data, pairs_, points_, tile.batch).From(tile.row);
      for (int i = 0; i < tile.rows; ++i)
        ProjectGradient(points.From(i), pairs_.d, sums_ + first + i * pairs_.d);
    }
    CopyBlock(Matrix::Of(sums_ + first, pairs_.d), Output(data, tile, 0), tile.rows, pairs_.d);
  }

 private:
  int64_t Offset(const RowTile& tile, int replica, int64_t column) const {
    return replica * replica_size_ + (tile.set * rows_ + tile.row) * pairs_.d + column;
  }
  Matrix Output(const Pointers& data, const RowTile& tile, int64_t column) const {
    return Matrix::Of(data, pairs_, output_, tile.batch).From(tile.row, column);
  }
  Matrix Sums(const Pointers& data, const RowTile& tile, int replica, int64_t column) const {
    return in_output_ ? Output(data, tile, column)
                      : Matrix::Of(sums_ + Offset(tile, replica, column), pairs_.d);
  }

  const Pairs& pairs_;
  const MatrixLayout& points_;
  const MatrixLayout& output_;
  int64_t rows_;
  int replicas_;
  int64_t replica_size_;
  bool compensated_;
  bool in_output_;
  T* sums_ = nullptr;
  T* errors_ = nullptr;
};

}  // namespace calipers::cpu::CALIPERS_ISA

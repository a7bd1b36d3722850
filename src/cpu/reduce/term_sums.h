// The running sums of terms times values, for each row of a piece.
#pragma once

#include "cpu/reduce/term_kernels.h"
#include "cpu/reduce/weighted_set.h"

namespace calipers::cpu::CALIPERS_ISA {

// They cover some columns of the other side's table.
template <class T>
class TermSums {
 public:
  TermSums(int most_rows, Range columns, Arena& arena)
      : first_(columns.begin),
        width_(columns.end - columns.begin),
        totals_(arena.Take<T>(CheckedProduct(RoundUp(most_rows, kStripRows), width_))),
        errors_(arena.Take<T>(RoundUp(most_rows, kStripRows) * width_)) {}

  bool empty() const { return width_ == 0; }

  void Clear(int rows) const {
    for (T* sums : {totals_, errors_}) Fill(sums, RoundUp(rows, kStripRows) * width_, T{0});
  }

  // Takes a strip from `row` on, against `count` points from a position on.
  void Add(int row, int rows, Rows<T> terms, const WeightedBatch<T>& other, int64_t position,
           int count) const {
    AddProducts(terms, rows, count, Rows<T>{other.Column(first_) + position, other.stride}, width_,
                totals_ + row * width_, errors_ + row * width_);
  }

  T At(int row, int64_t column) const {
    return totals_[PlaceOf(row, column)] + errors_[PlaceOf(row, column)];
  }

  // In double, so that many of these do not add up to a rounding that shows.
  void Multiply(int row, int64_t column, double factor) const {
    T& total = totals_[PlaceOf(row, column)];
    T& error = errors_[PlaceOf(row, column)];
    const double product = (double{total} + error) * factor;
    total = static_cast<T>(product);
    error = static_cast<T>(product - total);
  }

 private:
  int64_t PlaceOf(int row, int64_t column) const {
    return (row / kStripRows * width_ + column - first_) * kStripRows + row % kStripRows;
  }

  int64_t first_, width_;
  T* totals_;
  T* errors_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

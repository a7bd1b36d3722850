// Tiles pack their rows at any strides, but a single pair reads its two in place. An operator that
// may measure many pairs singly therefore makes a plain copy of a y whose columns are scattered.
#pragma once

#include "cpu/pairs/blocks.h"
#include "cpu/pairs/driver.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// A row that is only repeated would take far more memory as a copy than it does now.
inline bool HasScatteredY(const Pairs& pairs) {
  const MatrixLayout& y = pairs.y.points;
  return std::abs(y.column_stride) > 1 && y.row_stride != 0 && pairs.depth > kShallowDepth;
}

class PlainCopy {
 public:
  // Gives `pairs` the layout of the copy.
  explicit PlainCopy(Pairs& pairs) : given_(pairs), plain_(pairs.y.points) {
    plain_.row_stride = pairs.depth;
    plain_.column_stride = 1;
    for (int axis = pairs.batch_shape.rank() - 1; axis >= 0; --axis) {
      const bool broadcast = plain_.batch_strides[axis] == 0;
      plain_.batch_strides[axis] = broadcast ? 0 : batches_ * pairs.y.rows * pairs.depth;
      if (broadcast) given_.batch_shape[axis] = 1;
      batches_ *= given_.batch_shape[axis];
    }
    if (pairs.x.points.operand == plain_.operand) pairs.x.points = plain_;
    pairs.y.points = plain_;
  }

  // Makes the copy, and puts it in y's place among the driver's data.
  void Run(Driver& driver) const {
    const int64_t values = batches_ * given_.y.rows * given_.depth;
    const Pointers given = driver.data();
    driver.data()[plain_.operand] =
        driver.arena().Take<std::byte>(CheckedProduct(values, SizeOf(given_.dtype)));
    const Pieces pieces = {given_.y.rows, kRows};
    const double work = kWorkPerCopiedValue * static_cast<double>(values);
    driver.Run({work, batches_ * pieces.per_batch()}, [&](int64_t task) {
      const auto [batch, row, rows] = pieces[task];
      CopyBlock(Matrix::Of(given, given_, given_.y.points, batch).From(row),
                Matrix::Of(driver.data(), given_, plain_, batch).From(row), rows, given_.depth);
    });
    driver.Count(Way::kCopied, given_.count());
  }

 private:
  static constexpr int64_t kRows = 64;

  Pairs given_;  // Its batch shape keeps only the batches that y has.
  MatrixLayout plain_;
  int64_t batches_ = 1;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// What the distance operators share: checking point sets, and laying out their pairs.
#pragma once

#include <array>

#include "core/distance_job.h"
#include "core/metric.h"
#include "core/plan.h"

namespace calipers {

// Checks that x and y are sets of points that can be compared, and gives their batch shape.
Dims CheckPoints(const Tensor& x, const Tensor& y);

// Checks that a tensor of results or gradients has the dtype and shape of `expected`.
void CheckLike(const Tensor& tensor, const Tensor& x, const Tensor& expected);

// The pairs among the rows of one matrix, with no layouts.
Pairs PairsAmong(const Tensor& points, const Metric& metric);

class PairsBuilder {
 public:
  // x and y have passed CheckPoints. They, and all tensors to lay out, belong to `plan`.
  PairsBuilder(const Plan& plan, const Tensor& x, const Tensor& y, Pairing pairing,
               const Metric& metric);

  const Pairs& pairs() const { return pairs_; }

  // The layout of a tensor whose last `matrix_rank` dimensions follow the batch dimensions.
  MatrixLayout LayoutOf(const Tensor& tensor, int matrix_rank = 2) const;

  // For a gradient, which may be left out or empty.
  std::optional<MatrixLayout> LayoutIfWanted(const Tensor* tensor) const {
    return tensor && !tensor->empty() ? std::optional(LayoutOf(*tensor)) : std::nullopt;
  }

  // Checks the optional factors of the columns, and gives their operand.
  std::optional<int> ScalesOf(const Tensor* scales) const;

 private:
  const Plan& plan_;
  Pairs pairs_;
  std::array<int, kMaxRank> batch_axes_;  // For each of batch_shape, its place from the back.
};

}  // namespace calipers

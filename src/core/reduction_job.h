// Checked sums of a function of the distances, in the form that every back end takes.
#pragma once

#include <optional>

#include "core/distance_job.h"

namespace calipers {

// There is one for each struct in math/reductions.h, in the order of calipers_reduction_kind.
enum class Reduction : uint8_t { kGaussian, kLaplace, kMatern32, kMatern52, kEnergy, kLogSumExp };

inline constexpr int kReductionCount = static_cast<int>(Reduction::kLogSumExp) + 1;

// The gradients of a reduction, given that of its result. Each has all batches of the pairs.
struct ReductionGradients {
  MatrixLayout of_result;
  std::optional<MatrixLayout> of_x, of_y, of_values, of_scale;
};

// There is a batch, but either set may lack rows.
struct ReductionJob {
  bool in_logs() const { return reduction == Reduction::kLogSumExp; }

  Pairs pairs;
  Reduction reduction;
  int64_t width;        // The values and the result have so many columns.
  int64_t scale_count;  // A batch has one scale, or one for each column of the points.
  MatrixLayout scale;   // It is one row, in the dtype that distances are summed in.
  std::optional<MatrixLayout> values, x_lengths, y_lengths;
  // The result is written, unless there are gradients. Those of logsumexp read it.
  std::optional<MatrixLayout> result = std::nullopt;
  std::optional<ReductionGradients> gradients = std::nullopt;
};

}  // namespace calipers

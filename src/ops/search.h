// What the searches share: checking what is searched, and laying it out.
#pragma once

#include "core/context.h"
#include "core/neighbour_job.h"
#include "ops/pairs.h"

namespace calipers {

// The optional tensors may be null.
struct Search {
  const Tensor& x;
  const Tensor& y;
  const Tensor* x_lengths;
  const Tensor* y_lengths;
  Metric metric;
  bool exclude_self = false;
  int64_t self_offset = 0;
  const Tensor* mask = nullptr;
  const Tensor* index = nullptr;
};

struct Neighbours {
  const Tensor& values;  // These are distances, or their gradients.
  const Tensor& indices;
};

// The tensor's last `kept` dimensions are not batches.
void RequireBroadcast(const Tensor& tensor, int kept, const Dims& batch, const char* advice = "");

void RequireInt64(const Tensor& tensor);

// Checks that a tensor is one contiguous row.
void RequireFlat(const Tensor& tensor);

// Checks optional lengths against a batch shape.
std::optional<MatrixLayout> LayOutLengths(const PairsBuilder& builder, const Tensor* lengths,
                                          const Dims& batch);

// Checks the rest of a search whose tensors belong to `plan`. The job has no places for results
// yet.
NeighbourJob LayOutSearch(const Plan& plan, const PairsBuilder& builder, const Search& search,
                          int64_t k);

// Makes the plan fill an int64 output, or one of the points' dtype, with a number.
void AddFill(Plan& plan, const Context& context, const Tensor& out, float value);

}  // namespace calipers

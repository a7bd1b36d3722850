#include "core/elementwise_job.h"

#include <cstdlib>

namespace calipers {

void ArrangeDimensions(const Tensor* const* tensors, ElementwiseJob& job) {
  const Tensor& out = *tensors[job.input_count];
  const auto step = [&](int dimension) { return std::abs(out.BroadcastStride(dimension)); };
  std::array<int, kMaxRank> order;  // Counted from the back.
  int count = 0;
  for (int dimension = 0; dimension < out.rank(); ++dimension) {
    if (out.BroadcastSize(dimension) == 1) continue;
    int at = count++;
    for (; at > 0 && step(order[at - 1]) > step(dimension); --at) order[at] = order[at - 1];
    order[at] = dimension;
  }

  const auto append = [&](int dimension) {
    job.shape.Append(out.BroadcastSize(dimension));
    for (int i = 0; i <= job.input_count; ++i) {
      job.operands[i].strides.Append(tensors[i]->BroadcastStride(dimension));
    }
  };
  for (int at = 0; at < count; ++at) {
    const int last = job.shape.rank() - 1;
    bool continues = last >= 0;
    for (int i = 0; continues && i <= job.input_count; ++i) {
      continues =
          tensors[i]->BroadcastStride(order[at]) == job.operands[i].strides[last] * job.shape[last];
    }
    if (continues) {
      job.shape[last] *= out.BroadcastSize(order[at]);
    } else {
      append(order[at]);
    }
  }
  while (job.shape.rank() < 2) append(kMaxRank);  // Past every tensor's rank, so of size 1.
}

}  // namespace calipers

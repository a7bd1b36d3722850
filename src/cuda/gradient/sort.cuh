// Sorts distinct integers, with no atomics.
#pragma once

#include "cuda/queue.h"
#include "cuda/team.cuh"

namespace calipers::cuda {

// Gives how many of some sorted keys are below `key`.
__device__ __forceinline__ int64_t CountBelow(const uint64_t* keys, int64_t count, uint64_t key) {
  int64_t low = 0;
  while (low < count) {
    const int64_t middle = (low + count) / 2;
    if (keys[middle] < key) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// Sorts each of `segments` runs of `length` keys in place. It borrows as much workspace again.
void EnqueueSort(Queue queue, uint64_t* keys, int64_t segments, int64_t length);

}  // namespace calipers::cuda

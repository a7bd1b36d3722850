// Sorts, sums and searches sequences of integers. CUB does the first two.
#pragma once

#include "cuda/queue.h"
#include "cuda/team.cuh"

namespace calipers::cuda {

// Sorts keys in place by some of their bits, and keeps the order of those that tie. It borrows a
// little more workspace than the keys take.
void EnqueueSort(Queue queue, uint64_t* keys, int64_t count, int first_bit, int end_bit);

// Adds to each value all that come before it.
void EnqueueRunningSums(Queue queue, int64_t* values, int64_t count);

// Gives how many of some sorted keys are below `key`.
template <class Key>
__device__ __forceinline__ int64_t CountBelow(const Key* keys, int64_t count, Key key) {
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

}  // namespace calipers::cuda

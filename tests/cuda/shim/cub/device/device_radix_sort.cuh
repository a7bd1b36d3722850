// CUB's sort. The keys end in the second buffer after an odd number of digits, as they do there.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

namespace cub {

template <class Key>
struct DoubleBuffer {
  DoubleBuffer(Key* current, Key* other) : buffers{current, other} {}
  Key* Current() const { return buffers[selector]; }

  Key* buffers[2];
  int selector = 0;
};

struct DeviceRadixSort {
  template <class Key>
  static cudaError_t SortKeys(void* /*scratch*/, size_t& /*bytes*/, DoubleBuffer<Key>& keys,
                              int64_t count, int first_bit, int end_bit, cudaStream_t stream) {
    Key* const from = keys.Current();
    keys.selector ^= (end_bit - first_bit + 7) / 8 % 2;
    return calipers::shim::Enqueue(stream, [=, to = keys.Current()] {
      std::ranges::stable_sort(from, from + count, {}, [&](Key key) {
        return key << (8 * sizeof key - end_bit) >> (8 * sizeof key - end_bit + first_bit);
      });
      if (to != from) std::swap_ranges(from, from + count, to);
    });
  }
};

}  // namespace cub

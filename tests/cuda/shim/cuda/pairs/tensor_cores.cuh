// Emulates ldmatrix.x4 and mma.m16n8k32, in place of the file of this name in src. Which lane holds
// which element follows NVIDIA's own statement of it, in CuTe's
// MMA_Traits<SM80_16x8x32_S32S8S8S32_TN>, and is not written from the kernels' view of it.
#pragma once

#include <array>
#include <cstdlib>

#include "cuda/team.cuh"

namespace calipers::cuda {

// Gives what the lanes of this warp have shared, once all have. Two copies take turns, so that a
// lane may go on to the next instruction while others still read.
template <class Shared, class Write>
const Shared& Exchange(const Write& write) {
  static Shared copies[shim::kMostThreads / kWarpSize][2];
  static bool turns[shim::kMostThreads];
  Shared& shared = copies[Warp()][turns[Thread()] = !turns[Thread()]];
  write(shared);
  __syncwarp();
  return shared;
}

[[gnu::noinline]] inline void LoadBlocks(const int8_t* row, uint32_t (&words)[4]) {
  using Rows = std::array<std::array<uint32_t, 4>, kWarpSize>;
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) std::abort();
  const Rows& rows = Exchange<Rows>([&](Rows& all) { std::memcpy(all[Lane()].data(), row, 16); });
  for (int block = 0; block < 4; ++block) words[block] = rows[8 * block + Lane() / 4][Lane() % 4];
}

// A layout gives a place in a column-major matrix, as a stride for each digit of a lane's number
// and of an element's. A word holds four neighbouring columns, so here it goes to its row whole.
[[gnu::noinline]] inline void MultiplyBlocks(const uint32_t* x, const uint32_t* y, int* upper,
                                             int* lower) {
  struct Operands {
    int8_t x[16][32], y[8][32];
  };
  const int low = Lane() % 4, high = Lane() / 4;
  const Operands& all = Exchange<Operands>([&](Operands& shared) {
    for (int word = 0; word < 4; ++word) {
      const int place = 64 * low + high + 8 * (word % 2) + 256 * (word / 2);
      std::memcpy(&shared.x[place % 16][place / 16], x + word, 4);
    }
    for (int word = 0; word < 2; ++word) {
      const int place = 32 * low + high + 128 * word;
      std::memcpy(&shared.y[place % 8][place / 8], y + word, 4);
    }
  });
  for (int element = 0; element < 4; ++element) {
    const int place = 32 * low + high + 16 * (element % 2) + 8 * (element / 2);
    const int8_t* const own = all.x[place % 16];
    (element < 2 ? upper : lower)[element % 2] += shim::Dot(own, all.y[place / 16]);
  }
}

}  // namespace calipers::cuda

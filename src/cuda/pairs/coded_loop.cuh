// Dot products of coded rows, on tiles of 128 rows of x by one or two strips of y.
//
// Planes pass through a ring of buffers in shared memory, three copies ahead of the tensor cores.
// Four warps each keep the sums of a quarter of the tile in registers.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/pairs/codes.cuh"
#include "cuda/pairs/tensor_cores.cuh"

namespace calipers::cuda {

// A warp multiplies all 64 rows of x by 4 kColumns rows of y from `y_row` on, over one plane of
// each slice in shared memory. The product of slices s and t goes to sums[s + t], if there is one.
//
// A lane's sums[..][r][c] is of row 8 r + lane / 4 of x, and row 8 (c / 2) + 2 (lane % 4) + c % 2
// of y.
template <int kSlices, int kColumns>
__device__ __forceinline__ void MultiplyPlanes(const Plane* x, const Plane* y, int y_row,
                                               int (&sums)[kSlices][8][kColumns]) {
  const int block = Lane() / 8;
  const int x_place = Plane::PlaceOf(Lane() % 8 + block % 2 * 8, block / 2 * 16);
  const int y_place = Plane::PlaceOf(y_row + Lane() % 8 + block / 2 * 8, block % 2 * 16);
  constexpr int kBytesOf16Rows = 16 * Plane::kColumns;
  uint32_t b[kSlices][kColumns / 4][4];
#pragma unroll
  for (int t = 0; t < kSlices; ++t) {
#pragma unroll
    for (int n = 0; n < kColumns / 4; ++n)
      LoadBlocks(y[t].codes + y_place + n * kBytesOf16Rows, b[t][n]);
  }
#pragma unroll
  for (int r = 0; r < 8; r += 2) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      uint32_t a[4];
      LoadBlocks(x[s].codes + x_place + r / 2 * kBytesOf16Rows, a);
#pragma unroll
      for (int t = 0; s + t < kSlices; ++t) {
#pragma unroll
        for (int c = 0; c < kColumns; c += 2) {
          auto& to = sums[s + t];
          MultiplyBlocks(a, b[t][c / 4] + c % 4, to[r] + c, to[r + 1] + c);
        }
      }
    }
  }
}

template <int kSlices, int kYStrips>
struct CodedLoop {
  static constexpr int kThreads = Plane::kBytes / kAccessBytes;  // Together they copy a plane.
  static constexpr int kResidentBlocks = 2;
  static constexpr int kXStrips = kCodedTile / Plane::kRows;
  static constexpr int kYRows = kYStrips * Plane::kRows;
  static constexpr int kOwnXRows = 8;
  static constexpr int kOwnYRows = kYRows / 8;
  static constexpr int kBuffers = 4;
  static constexpr int kPlanesPerBuffer = std::max(kSlices, 2);

  using Sums = int[kSlices][kOwnXRows][kOwnYRows];

  __device__ static int XStrip() { return Warp() / 2; }
  __device__ static int FirstYRow() { return Warp() % 2 * (kYRows / 2); }
  __device__ static int XRowOf(int r) { return XStrip() * Plane::kRows + 8 * r + Lane() / 4; }
  __device__ static int YRowOf(int c) { return FirstYRow() + c / 2 * 8 + Lane() % 4 * 2 + c % 2; }

  struct Shared {
    Plane x[kBuffers][kXStrips][kPlanesPerBuffer];
    Plane y[kBuffers][kYStrips][kPlanesPerBuffer];
  };

  // Pairs the tile at `x` with so many tiles of y, which are `y_step` planes apart, and calls
  // take(tile, sums) for each. A barrier lies between any two calls, and before the first.
  template <class Take>
  __device__ __forceinline__ static void Run(const Plane* x, const Plane* y, int planes_per_strip,
                                             int tiles, int64_t y_step, Shared& shared,
                                             const Take& take) {
    // If the ring holds whole rows, each buffer always gets the same planes of x.
    const bool x_stays = kBuffers % CeilDiv(planes_per_strip, kPlanesPerBuffer) == 0;
    int tiles_to_stage = tiles;
    int next_plane = 0;
    const auto stage = [&](int buffer, bool with_x) {
      if (tiles_to_stage > 0) {
        const int count = planes_per_strip - next_plane;
        if (with_x) Copy(x + next_plane, planes_per_strip, count, shared.x[buffer]);
        Copy(y + next_plane, planes_per_strip, count, shared.y[buffer]);
        next_plane += kPlanesPerBuffer;
        if (next_plane >= planes_per_strip) {
          next_plane = 0;
          if (--tiles_to_stage > 0) y += y_step;
        }
      }
      __pipeline_commit();
    };
#pragma unroll 1
    for (int buffer = 0; buffer < kBuffers - 1; ++buffer) stage(buffer, true);
    int buffer = 0;
    bool with_x = true;
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      Sums sums = {};
#pragma unroll 1
      for (int first = 0; first < planes_per_strip; first += kPlanesPerBuffer) {
        __pipeline_wait_prior(kBuffers - 2);
        __syncthreads();
        const auto multiply = [&](int plane) {
          MultiplyPlanes(shared.x[buffer][XStrip()] + plane,
                         shared.y[buffer][FirstYRow() / Plane::kRows] + plane,
                         FirstYRow() % Plane::kRows, sums);
        };
        multiply(0);
        stage((buffer + kBuffers - 1) % kBuffers, with_x);
        if constexpr (kPlanesPerBuffer > kSlices) {
          if (first + kSlices < planes_per_strip) multiply(kSlices);
        }
        with_x = !x_stays;
        buffer = (buffer + 1) % kBuffers;
      }
      take(tile, sums);
    }
  }

 private:
  template <int kStrips>
  __device__ __forceinline__ static void Copy(const Plane* from, int planes_per_strip, int count,
                                              Plane (&to)[kStrips][kPlanesPerBuffer]) {
    const int place = Thread() * kAccessBytes;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
      for (int plane = 0; plane < kPlanesPerBuffer; ++plane) {
        if (plane >= kSlices && plane >= count) continue;
        __pipeline_memcpy_async(to[strip][plane].codes + place,
                                (from + strip * planes_per_strip)[plane].codes + place,
                                kAccessBytes);
      }
    }
  }
};

}  // namespace calipers::cuda

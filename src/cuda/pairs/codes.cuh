// Rounds rows to integers for the tensor cores. A row, less the centre, is about its step times
// its codes, and what rounding took from it is kept as a length, so that estimates have a bound.
//
// A code is cut into slices of 8 bits, the most significant first. One slice is enough to screen a
// search. Three hold about as much as a float does.
#pragma once

#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {

inline bool AllowsCodes(const Pairs& pairs) {
  return (pairs.traits.sums_squares || pairs.traits.sums_products) && pairs.depth > 0 &&
         pairs.depth <= kMostCodedDepth;
}

// A row that is too large or not finite has a step of 0, and an infinite error.
struct alignas(kAccessBytes) RowFacts {
  float step;
  float square;  // This is the coded row's squared length.
  float error;   // The coded row lies no farther than this from the true one.
  // Three slices have nine products, and the three least are left out. The dot product of two coded
  // rows lacks at most `dropped` of the one times `dropped` of the other.
  float dropped;
};

// Codes lie in planes, each with one slice of 32 columns of 64 rows. Within a plane, 16 columns of
// 8 rows lie together, which is what the tensor cores load at once. A strip of 64 rows has its
// planes in the order of their columns, and then of their slices.
struct Plane {
  static constexpr int kRows = 64;
  static constexpr int kColumns = 32;
  static constexpr int kBytes = kRows * kColumns;

  CALIPERS_INLINE static int PlaceOf(int row, int column) {
    return row / 8 * 256 + column / 16 * 128 + row % 8 * 16 + column % 16;
  }

  alignas(kAccessBytes) int8_t codes[kBytes];
};

// A tile of codes has so many rows of x, and the sets are padded to a multiple of it.
inline constexpr int kCodedTile = 2 * Plane::kRows;

// One thread of a screen sees 16 rows of each tile of y, and so 8 threads share the tile. Rows are
// dealt out to the threads of all tiles in turn, so neighbouring rows never meet in one thread.
struct Dealing {
  static constexpr int kHandsPerTile = 8;
  static constexpr int kRowsPerHand = kCodedTile / kHandsPerTile;

  CALIPERS_INLINE static int64_t RowAt(int64_t position, int64_t positions) {
    const auto within = static_cast<int>(position % kCodedTile);
    const int64_t hand =
        position / kCodedTile * kHandsPerTile + within / Plane::kRows * 4 + within % 8 / 2;
    return hand + (within % Plane::kRows / 8 * 2 + within % 2) * (positions / kRowsPerHand);
  }
};

// The codes of one side. A row has a position, which is its number unless the rows are dealt.
struct CodedSet {
  // `position` starts a strip.
  __device__ Plane* PlanesAt(int64_t own_batch, int64_t position) const {
    return planes + (own_batch * positions + position) / Plane::kRows * planes_per_strip;
  }
  __device__ RowFacts* FactsAt(int64_t own_batch, int64_t position) const {
    return facts + own_batch * positions + position;
  }

  Plane* planes;
  RowFacts* facts;
  int64_t positions;  // Each own batch has so many.
  int planes_per_strip;
};

struct CodedPairs {
  CodedSet x, y;
};

// The sets must be packed. With one slice, which is for screens, the rows of y are dealt.
template <int kSlices, class T>
CodedPairs EnqueueCoding(Queue& queue, const PackedPairs<T>& sets);

}  // namespace calipers::cuda

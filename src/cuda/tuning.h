// The sizes and thresholds of the GPU kernels. None depends on the card in use, so neither do the
// bits of a result.
#pragma once

#include <cstdint>

namespace calipers::cuda {

// On the host shim some limits are lowered, so that small tests pass them.
#ifdef CALIPERS_SHRINK_LIMITS
inline constexpr bool kShrunk = true;
#else
inline constexpr bool kShrunk = false;
#endif

// ---- Set by CUDA, for compute capability 8.0 and later ----

inline constexpr int64_t kMostBlocksPerGrid = kShrunk ? 7 : INT32_MAX;
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr int kMostSharedBytes = 99 << 10;
inline constexpr int kMostArgumentBytes = 4096;
inline constexpr int kAccessBytes = 16;  // No load or store is wider.

// ---- Set by the error bounds ----

// A run of this many terms is summed plainly, and the runs are added with compensation. Where
// packing rounds the rows, that takes half of the bound.
inline constexpr int kRunDepth = 128;
inline constexpr int kRoundedRunDepth = 64;
// A gradient's runs leave room for adding up to 32 lanes, and then runs of parts.
inline constexpr int kGradientRunDepth = 64;
inline constexpr int kPartsPerRun = 16;
// Where both gradients come from one pass, a copy of one has so many tiles added to it plainly, and
// there are up to so many copies.
inline constexpr int64_t kPlainTilesPerCopy = 80;
inline constexpr int64_t kMostGradientCopies = kShrunk ? 2 : 16;
// Up to here three sums of products of bytes fit 32 bits.
inline constexpr int kMostCodedDepth = 1 << 15;

// ---- Set by the registers and shared memory ----

// A tile has this many rows of each side, forward and backward.
inline constexpr int kTile = 64;
inline constexpr int kGradientTile = 32;
inline constexpr int kMostShallowDepth = 4;
// From this cost on, a metric's arithmetic hides the loads and the masks around it. Tiles then take
// one column at a time, and gradients always mask.
inline constexpr int kHeavyCost = 8;

// ---- Estimated for an H100, and not yet measured ----

inline constexpr int64_t kMultiprocessors = 132;
inline constexpr int64_t kResidentThreads = 1024 * kMultiprocessors;
// Sums and searches are split until there are this many blocks, so that the last wave counts
// little.
inline constexpr int64_t kTargetBlocks = 2048;
// A term costs this many times more in a single pair, which loads both of its operands.
inline constexpr int kSinglePairCost = 24;
// A row is shared out while each member of a team keeps this many columns.
inline constexpr int kColumnsPerMember = 4;
inline constexpr int kLongRow = 2048;
// Each part of a split sum or search keeps at least this much.
inline constexpr int64_t kTermsPerPart = 128;
inline constexpr int64_t kCandidatesPerPart = 512;
inline constexpr int64_t kCandidatesPerNeighbour = 16;
// So few keys are sorted in one run, at the price of more than 16 bytes for each.
inline constexpr int64_t kKeysSortedAtOnce = kShrunk ? 64 : 1 << 19;
// Fewer elements than this are not split into packs and a tail.
inline constexpr int64_t kWorthTwoLaunches = kShrunk ? 64 : 1 << 18;
// The integer route to a matrix pays from here on. It repairs one pair for each thread at most.
inline constexpr int kLeastSlicedDepth = 24;
inline constexpr double kLeastSlicedTerms = 3e8;
inline constexpr int kMostRepairsPerTile = 128;
// A screen pays from here on, with each pair counted as some more terms for its ranking.
inline constexpr int64_t kLeastScreenedQueries = 48;
inline constexpr int64_t kLeastScreenedPoints = 256;
inline constexpr double kLeastScreenedTerms = 2e8;
inline constexpr int kTermsPerRanking = 32;
// Measuring a marked pair by itself costs as much as so many pairs in a tile.
inline constexpr int kMarkedPairCost = 8;
// A search takes its queries in slabs, whose lists or marks take about this much.
inline constexpr int64_t kSearchBytes = kShrunk ? 1 << 14 : 64 << 20;
// One block makes all picks of a farthest-point sampling if each takes up to so many terms.
inline constexpr int64_t kTermsPerSampler = kShrunk ? 1 << 14 : 1 << 17;
// Distances for a gradient or a reduction are held this many at a time, mostly in the L2 cache.
inline constexpr int64_t kPairsPerSlab = kShrunk ? 1 << 10 : 8 << 20;

}  // namespace calipers::cuda

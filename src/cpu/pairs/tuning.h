// The sizes and thresholds of the distance kernels. Work is counted in Euclidean terms; a term is
// one coordinate of one pair.
#pragma once

#include "cpu/simd.h"

namespace calipers::cpu::CALIPERS_ISA {

// ---- Set by the error bounds (docs/accuracy.md) ----

// A register sums a run of columns, and a chunk of them is packed at a time. So many chunks are
// added plainly, and their totals with compensation. A single pair goes by segments instead.
inline constexpr int kRunDepth = 64;
inline constexpr int kChunkDepth = 128;
inline constexpr int kChunksPerFold = 6;
inline constexpr int kSegmentDepth = 32 * kLanes<float>;
// A backward block has so many rows of each side, and so many blocks are added plainly.
inline constexpr int kGradientBlock = 128;
inline constexpr int kPlainGradientSums = 32;
// The rates for y are added plainly over so many rows of x, and then in double.
inline constexpr int kTangentPieceRows = 64;
// The product form is trusted from these shares D^2 / (|x|^2 + |y|^2) on: where a square root
// halves the error, and where none does.
inline constexpr double kRootedGuard = 0.25;
inline constexpr double kSquaredGuard = 0.5;
inline constexpr int kMaxProductDepthFloat64 = 16384;  // Its norms have no wider type.
inline constexpr int kMaxIntegerDepth = 16384;         // No sum of products of codes overflows.
// Beyond this a power that leaves the range may have either sign, so that sums rule nothing out.
inline constexpr double kMostScreenedP = 8192;

// ---- Set by the registers ----

// A forward tile keeps its sums in 24 of 32 registers, or in 12 of 16.
inline constexpr int kStripRows = 6;
inline constexpr int kPanelVectors = kHas32Registers ? 4 : 2;
template <class T>
inline constexpr int kPanelWidth = kPanelVectors * kLanes<T>;

// Coded rows of y come in multiples of this, which is the widest panel of any instruction set.
inline constexpr int kCodedPanelRows = 64;

inline constexpr int kShallowDepth = 4;  // Up to here a whole strip of x fits them.

// Backward holds x and its gradient, so half as many pairs fit.
inline constexpr int kGradientRows = 4;
inline constexpr int kGradientVectors = kHas32Registers ? 2 : 1;

// From this cost on a step needs the registers itself, and tiles take one row at a time.
inline constexpr int kHeavyCost = 8;

// ---- Set by the caches ----

// A block's packed x, packed y and sums take about 0.5 MB of L2.
inline constexpr int kBlockRows = 40 * kStripRows;
inline constexpr int kBlockRowBytes = 1024;
// Short rows are bound by stores, which like long runs; a strip of sums still fits L1.
inline constexpr int kWideBlockRowBytes = 4096;
// Where rows are taken whole, those of y stay in L2 while those of x stream past.
inline constexpr int kPanelBytes = 400 << 10;
inline constexpr int kIntegerRowBytes = 3 << 20;
inline constexpr int kMostBlockRows = 128 * kStripRows;
// Prefetches look this far ahead in the rows of y, and in those of a backward block.
inline constexpr int kPrefetchBytes = 4096;
inline constexpr int kPrefetchRows = 8;
// A smaller matrix is not worth a prefetch.
inline constexpr int kCachedBytes = 2 << 20;
// A backward block's y and its gradient take 32 KB of L1.
inline constexpr int kGradientPanelBytes = 128;
// The gradient of a search takes points, and then their pairs, in bundles of at most this size.
inline constexpr int kValuesPerBundle = 4096;
inline constexpr int kMostBundle = 128;

// ---- Measured on the machine of docs/performance.md ----

// It takes this much to finish and store a pair, to transpose a value, and to turn to another
// batch.
inline constexpr int kPairWork = 12;
inline constexpr int kWorkPerCopiedValue = 16;
inline constexpr int kWorkPerBatch = 5000;
// These are for writing one value of a gradient, and for passing one through a chosen pair.
inline constexpr int kWorkPerDeliveredValue = 30;
inline constexpr int kWorkPerChosenPair = 500;
// Less than this is not worth reporting to the monitor.
inline constexpr int kPairsPerReport = 4096;
inline constexpr int kWorkPerReport = 8192;
// Reading a row from memory costs about as much as pairing it with this many others.
inline constexpr double kPairsPerRead = 8;
// Some costs are estimated in time.
inline constexpr double kWorkPerNanosecond = 80;
// A thread must get about 5 us of work to repay waking it.
inline constexpr double kWorkPerThread = 400e3;
// Blocks are split for more threads only while they keep this much.
inline constexpr double kWorkPerBlock = 300e3;
inline constexpr int kBlocksPerThread = 4;
// Less work ends before anyone could miss an interrupt, even if awkward data slows it down.
inline constexpr double kLastingWork = 20e6;
// Where the split decides roundings it must not follow the thread count, and aims at these.
inline constexpr int kProductBlocks = 16;
inline constexpr int kGradientTracks = 32;
inline constexpr int kTangentTasks = 25;

// These choose between single pairs and packed panels.
inline constexpr double kCyclesPerStep = 0.65;
inline constexpr double kCyclesPerLoadedVector = 1.5;
inline constexpr double kCyclesPerPair = 2.5;
inline constexpr double kCyclesPerListedPair = 10;
inline constexpr double kCyclesPerPackedValue = 0.5;
inline constexpr double kCyclesPerPackedBlock = 150;

// Up to here a tile of pairs is one row against a whole vector of them.
inline constexpr int kShortPairDepth = 4 * kLanes<float>;

// Backward with pairs in the lanes repays transposing y from this many rows of x on. Reducing the
// lanes of one of them costs as much as this many pairs.
inline constexpr int kMinPairLaneRows = 12;
inline constexpr int kPairsPerLaneReduction = 32;

// Batches get a lane each if there are so many, and each is at most so large.
inline constexpr int kMinLaneBatches = 8;
inline constexpr int kMostLaneCoordinates = 512;
inline constexpr int kMostLanePairs = 1024;
// A group of them takes about this many vectors.
inline constexpr int kLaneVectors = 256;

// Below this much work a pair is computed again sooner than mirrored.
inline constexpr int kMinMirrorWork = 16;

// Centring and norms repay themselves from here on.
inline constexpr int kMinProductDepth = 64;
inline constexpr int kMinProductRows = 128;
// Coding rows as integers does from this depth, or from the next if the rows of y search, as a
// block's keys must then be kept. A row costs as much as is saved on so many pairs and so many more
// terms.
inline constexpr int kMinIntegerDepth = 5;
inline constexpr int kMinIntegerDepthIfYSearches = 12;
inline constexpr double kPairsPerCodedRow = 10;
inline constexpr double kTermsPerCodedRow = 200;
inline constexpr double kPairsPerCentre = 8000;
// Against floats, codes save so many cycles on a vector of terms, and on reading a value of y.
inline constexpr double kCyclesSavedPerStep = 0.4;
inline constexpr double kCyclesSavedPerValue = 0.3;
// Codes that let too many pairs through are tried again once the floats have run for so many times
// as long as was lost.
inline constexpr double kPatienceWithFloats = 8;
// Until cutoffs say more, coding is taken to move a pair by this share of a neighbour's distance.
inline constexpr float kUsualCodingError = 1.0F / 64;
inline constexpr int kCentreSamples = 31;
// Where more than one pair in this many fails the guard, the direct form beats single repairs.
inline constexpr int kPairsPerRepair = 5;

}  // namespace calipers::cpu::CALIPERS_ISA

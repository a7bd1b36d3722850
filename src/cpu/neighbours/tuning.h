// The thresholds of the neighbour search, measured on the machine of docs/performance.md. Work is
// counted as in distance/tuning.h.
#pragma once

#include "cpu/distance/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// Ranking a neighbour, and passing a gradient through one.
inline constexpr double kWorkPerNeighbour = 1500;
inline constexpr double kWorkPerChosenPair = 500;
// Gathering one scattered row costs as much as copying this many together.
inline constexpr int kCopiesPerScatteredRow = 4;
// Finding which of a shortlist's keys can be dropped.
inline constexpr double kCyclesPerPruning = 150;
// Up to this depth, measuring the rivals in a Chamfer block's column beats keeping its sums.
inline constexpr int kMostUnkeptDepth = 7;
// A block's shortlists hold about this many neighbours, in 2 MB.
inline constexpr int64_t kNeighboursPerBlock = 50000;
// A search is split along y only while each part has this many candidates for each neighbour.
inline constexpr int64_t kCandidatesPerNeighbour = 16;
// For so many blocks the nearest point changes too often for a branch on it to be predicted.
inline constexpr int kBlocksWithHits = 8;
// The rows of y whose shortlists a Chamfer task keeps, in 1 MB.
inline constexpr int64_t kMostColumnLists = 4096;

// ---- The local search of point clouds ----

// It costs as much as the full search does on so many pairs.
inline constexpr int kPairsPerLocalQuery = 760;
inline constexpr int kPairsPerLocalNeighbour = 40;
inline constexpr int kPairsPerLocalPoint = 120;
// A group has this many queries for the square root of their number.
inline constexpr double kGroupPerRoot = 1.6;
inline constexpr int kLeastGroup = 6 * kStripRows;
// Its first margin is this share of the side of a cube that holds so many more points than wanted.
inline constexpr double kMarginShare = 0.55;
inline constexpr int kSpareNeighbours = 2;
// These bound its memory.
inline constexpr int64_t kMostSelected = 8192;
inline constexpr int64_t kMostLocalNeighbours = 128;
inline constexpr int kMostCloudCopies = 4;

}  // namespace calipers::cpu::CALIPERS_ISA

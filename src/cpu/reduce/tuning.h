// The sizes and thresholds of reductions, measured on the machine of docs/performance.md.
#pragma once

#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// A lane adds the terms of so many vectors plainly, and those sums are added with compensation.
inline constexpr int kPlainTermVectors = 32;
// A piece of a gradient, or a leaf, has so many rows: whole strips, and within kGradientBlock.
inline constexpr int kSmallPieceRows = 20 * kStripRows;
// The splits decide roundings, so they aim at this many tasks whatever the threads.
inline constexpr int kReductionTasks = 32;
// It takes this much to turn a distance into a term, and to add that.
inline constexpr int kWorkPerTerm = 16;
// So many rows of values are copied by one task.
inline constexpr int kCopiedValueRows = 4096;

// A set against itself computes half its pairs from so many points on, and up to so many columns of
// values, whose products are not halved. Each of these tracks then has totals for all points.
inline constexpr int64_t kLeastMirroredPoints = 1000;
inline constexpr int kMostMirroredWidth = 4;
inline constexpr int kMirroredTracks = 16;

// From so many points on, sorting them takes under a tenth of the time of all their pairs. Past so
// many columns, no box is far enough to skip.
inline constexpr int64_t kLeastSortedPoints = 2000;
inline constexpr int kMostSortedDepth = 8;
// Within a subtree of up to so many points, the order of the leaves changes little of what is
// skipped.
inline constexpr int kMostRowsInOrder = 4096;

}  // namespace calipers::cpu::CALIPERS_ISA

// The thresholds of the neighbour search, measured on the machine of docs/performance.md. Work is
// counted as in pairs/tuning.h.
#pragma once

#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// A shortlist holds indices in the lanes of its keys.
inline constexpr int64_t kMostCandidates = 1 << 30;
// It takes this much to rank a neighbour.
inline constexpr double kWorkPerNeighbour = 1500;
// Gathering one scattered row costs as much as copying this many together.
inline constexpr int kCopiesPerScatteredRow = 4;
// It takes this long to single out a shortlist's best keys, and to drop others by their distances.
inline constexpr double kCyclesPerPruning = 300;
// A list does that once some candidates wait for each neighbour, and a few more. The dearer a
// measure is beside the listing of a candidate, the more of them may wait.
inline constexpr double kCyclesPerWaitingCandidate = 8;
inline constexpr int kLeastWaitingPerNeighbour = 3;
inline constexpr int kMostWaitingPerNeighbour = 16;
inline constexpr int kSpareCandidates = 8;
// A list measures about so many candidates for each neighbour, and lists and ranks each in this
// time.
inline constexpr int kMeasuresPerNeighbour = 4;
inline constexpr double kCyclesPerListing = 60;
// Distances crowd together as rows grow, so a list has room for one more candidate a neighbour for
// so many columns, up to a limit.
inline constexpr int kColumnsPerRival = 64;
inline constexpr int kMostRivals = 24;
// Looking for a grid takes as long as measuring one pair for so many rows.
inline constexpr int kRowsPerTieForGrid = 4;
// Looking for equal rows takes as long as measuring so many pairs for each.
inline constexpr int kTiesPerRowForRepeats = 2;
// So many different rows are watched for repeats at a time.
inline constexpr int kWatchedRows = 1024;
// Up to this depth, measuring the rivals of a point of y beats keeping a whole block's keys.
inline constexpr int kMostUnkeptDepth = 7;
// A block's shortlists hold about this many neighbours, in 2 MB.
inline constexpr int64_t kNeighboursPerBlock = 50000;
// Beside rows of under so many columns the lists are most of a worker's memory, and fewer are kept.
inline constexpr int kShortRowDepth = 32;
inline constexpr int kMostListsOfShortRows = 80 * kStripRows;
// Up to so many candidates, finding a query's one nearest among the lanes costs more than giving
// each query a lane.
inline constexpr int kMostSwappedCandidates = 256;
// A search is split along y only while each part has this many candidates for each neighbour.
inline constexpr int64_t kCandidatesPerNeighbour = 16;
// A Chamfer task keeps the shortlists of so many rows of y, in 1 MB.
inline constexpr int64_t kMostListsOfY = 4096;

// Queries get a lane each up to this depth, past which 8-bit codes are faster. A task has so many
// of them, and meets the points in spans whose codes and least keys fit L2.
inline constexpr int kMostLaneDepth = 32;
inline constexpr int64_t kMostLaneQueries = 8192;
inline constexpr int64_t kLaneSpanRows = 8192;
// It takes this long there to find and measure a leader's rival.
inline constexpr double kNanosecondsPerRival = 6;

// A radius search sorts about this many hits at a time.
inline constexpr int64_t kLoggedHits = 1 << 17;
// So many queries show how many hits the others will have.
inline constexpr int kSampledQueries = 4 * kStripRows;

}  // namespace calipers::cpu::CALIPERS_ISA

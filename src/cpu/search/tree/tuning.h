// The sizes and thresholds of the tree, measured on the machine of docs/performance.md.
#pragma once

#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

inline constexpr int kMostTreeDepth = 16;
inline constexpr int64_t kMostTreePoints = 1 << 30;

inline constexpr int kLeastLeaf = 8;
inline constexpr int kMostLeaf = 48;
// A tree that only orders queries gives closer packets if it goes on to smaller leaves.
inline constexpr int kMostQueryLeaf = 20;
// Sampling updates whole leaves for one point at a time, which repays longer ones.
inline constexpr int kMostSampledLeaf = 256;

// A lone query meets so many points at once, without asking the last splits. Those prune the less,
// the more columns and neighbours there are.
inline constexpr int kMostMetWhole = 256;
template <class T>
int MostMetWhole(int64_t depth, int64_t k) {
  return static_cast<int>(std::min<int64_t>(2 * (depth * kLanes<T> + k), kMostMetWhole));
}

// So many lone queries go down to their first leaves together.
inline constexpr int kDescentsTogether = 8;

// More points than this are sorted into a list sooner than inserted one by one.
inline constexpr int kMostInserted = 8;

// Below this level splits go to the median, so that no data makes a tree deeper than kMostLevels.
inline constexpr int kFreeLevels = 64;
inline constexpr int kMostLevels = kFreeLevels + 30;

// A smaller part of a build is not worth handing to another thread.
inline constexpr int kLeastSharedPart = 4096;

inline constexpr double kWorkPerTreePoint = 1000;
// It takes this long to start a search in a tree, however small.
inline constexpr double kNanosecondsPerTree = 300;
// A scan that also finds the nearest point of each row of y takes this much longer.
inline constexpr double kChamferScans = 1.5;
// Past so many columns, walks take longer than their estimate by this factor for each one more.
inline constexpr int kMostFittedDepth = 8;
inline constexpr double kCostOfExtraColumn = 1.5;
// A radius search is planned as if it found this many neighbours. More cost any route the same.
inline constexpr int64_t kUsualNeighbours = 8;

// A tree prunes little until each of the 2^depth corners of the cloud has this many points, or
// picks.
inline constexpr int64_t kLeastPointsPerOrthant = 32;
inline constexpr int64_t kLeastPicksPerOrthant = 4;

// Trees may hold this many points even if the caller's memory holds fewer.
inline constexpr int64_t kMostRepeatedTreePoints = 1 << 22;

}  // namespace calipers::cpu::CALIPERS_ISA

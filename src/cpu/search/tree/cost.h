// Whether a search is cheaper in a tree than by a scan. The estimates are for evenly spread points,
// which are the worst for a tree.
#pragma once

#include "core/neighbour_job.h"
#include "cpu/pairs/tiling.h"
#include "cpu/search/tree/forest.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
double WorkOfTreeQuery(const NeighbourJob&) {
  return 3000;
}

// An index of few columns holds a tree.
inline bool IndexHoldsTree(const Pairs& pairs) { return AllowsTree(pairs) && pairs.depth <= 8; }

template <class T>
bool TakesTree(const NeighbourJob& job) {
  const Pairs& pairs = job.pairs;
  if (!AllowsTree(pairs) || (job.index && !IndexHoldsTree(pairs))) return false;
  return Takes(Way::kTree, true);
}

inline bool SamplingInTreePays(const FarthestJob& job) { return job.k > 8; }

}  // namespace calipers::cpu::CALIPERS_ISA

// Whether a search is cheaper in a tree than by a scan.
#pragma once

#include "core/neighbour_job.h"
#include "cpu/pairs/tiling.h"
#include "cpu/search/tree/forest.h"

namespace calipers::cpu::CALIPERS_ISA {

// How one side's queries go through the other's tree.
struct TreeWalk {
  bool in_packets;
  double work_of_query;
};

struct TreeRoute {
  TreeWalk of_x, of_y;
};

inline bool IndexHoldsTree(const Pairs& pairs) { return AllowsTree(pairs) && pairs.depth <= 16; }

template <class T>
std::optional<TreeRoute> ChooseTreeRoute(const NeighbourJob& job) {
  const Pairs& pairs = job.pairs;
  if (!AllowsTree(pairs) || (job.index && !IndexHoldsTree(pairs)) || !Takes(Way::kTree, false))
    return std::nullopt;
  const TreeWalk walk = {Takes(Way::kPackets, true), 3000};
  return TreeRoute{walk, walk};
}

inline bool SamplingInTreePays(const FarthestJob& job) { return job.k > 8; }

}  // namespace calipers::cpu::CALIPERS_ISA

// Whether a search is cheaper in a tree than by a scan, and how to walk the tree. The estimates are
// in nanoseconds of one thread. They are fitted to uniform points of few columns, and there lie
// within about a third of the measured times.
#pragma once

#include <cmath>

#include "core/neighbour_job.h"
#include "cpu/pairs/codes.h"
#include "cpu/search/tree/forest.h"

namespace calipers::cpu::CALIPERS_ISA {

// How one side's queries go through the other's tree.
struct TreeWalk {
  bool in_packets = false;
  double work_of_query = 0;
};

struct TreeRoute {
  TreeWalk of_x{}, of_y{};
  double nanoseconds = 0;  // This is for one batch.
};

// An index cannot know its queries, so it holds a tree wherever there are enough points to prune.
inline bool IndexHoldsTree(const Pairs& pairs) {
  return AllowsTree(pairs) && pairs.y.rows >> pairs.depth >= kLeastPointsPerOrthant;
}

// Estimates the search of m queries among n points.
template <class T>
class SearchCosts {
 public:
  SearchCosts(const Pairs& pairs, int64_t k)
      : m_(static_cast<double>(pairs.x.rows)),
        n_(static_cast<double>(pairs.y.rows)),
        k_(static_cast<double>(k)),
        depth_(static_cast<double>(pairs.depth)),
        cost_(pairs.traits.cost),
        // A ball that holds k points sticks out of their cube the further, the smaller p is.
        bulge_(0.45 + 0.75 / std::max(pairs.p, 1.0)),
        has_codes_(AllowsCodes(pairs) && pairs.depth >= kMinIntegerDepth) {}

  double Scan() const {
    const double ranking = k_ > 1 ? 72 + 3.5 * k_ * std::log2(1 + n_ / k_) : 0;
    const double vectors = m_ * n_ / kLanes<T>;
    const double in_floats = n_ * (0.7 + 0.05 * depth_) + vectors * (0.66 + 0.19 * depth_ * cost_);
    const double in_codes = n_ * (5.8 + 0.1 * depth_) + m_ * 14 + vectors * (1.16 + 0.035 * depth_);
    return m_ * (30 + ranking) + (has_codes_ ? std::min(in_floats, in_codes) : in_floats);
  }

  double Build(double points) const {
    return 0.22 * (depth_ + 1) * points * std::log2(1 + points / 16);
  }

  TreeWalk Walk() const {
    // A query meets the leaves that touch its neighbours, and a packet those that touch any of its
    // queries'. Each is about a cube, whose edge is counted in spacings of the points.
    const auto edge_of = [&](double points) { return std::pow(points, 1 / depth_); };
    const double queries = std::min<double>(m_, kLanes<T>), levels = std::log2(1 + n_);
    const double leaf = edge_of(32), list = edge_of(k_);
    const double met_alone = std::min(n_, std::pow(leaf + bulge_ * list, depth_));
    // The boxes of a packet's walk are asked on the way down too, and so prune more.
    const double edge = leaf + (bulge_ - 0.3) * list;
    const double met_by_lane = std::min(n_, std::pow(edge, depth_));
    const double met_together =
        std::min({n_, queries * met_by_lane,
                  std::pow(edge + 0.9 * edge_of((queries - 1) * n_ / m_), depth_)});
    const double alone = levels * (14 + 0.11 * met_alone) + 6.3 * k_ +
                         0.3 * met_alone * depth_ * (cost_ - 1) / kLanes<T>;
    const double together =
        (20 * levels * met_together / met_by_lane + 0.45 * met_together * (depth_ * cost_ + 1) +
         13 * k_ * (1 + 0.15 * k_) * std::log2(1 + met_together / k_) * kLanes<T> / 16) /
        queries;
    const bool in_packets = Takes(Way::kPackets, together < alone);
    const double excess = std::pow(kCostOfExtraColumn, std::max(depth_ - kMostFittedDepth, 0.0));
    return {in_packets, (in_packets ? together : alone) * excess * kWorkPerNanosecond};
  }

 private:
  double m_, n_, k_, depth_, cost_, bulge_;
  bool has_codes_;
};

// A tree copies its points, which a view may repeat far beyond the memory that they take.
inline bool TreesOutgrowPoints(const NeighbourJob& job) {
  const Side& y = job.pairs.y;
  const int64_t held = y.own_batches() * (y.points.row_stride == 0 ? 1 : y.rows);
  const auto copied =
      static_cast<double>(TreesOf(job.pairs, y, job.y_lengths)) * static_cast<double>(y.rows);
  return copied > static_cast<double>(std::max(held, kMostRepeatedTreePoints));
}

// In these two, each query is expected to keep k neighbours.
template <class T>
double NanosecondsOfScan(const NeighbourJob& job, int64_t k) {
  return SearchCosts<T>(job.pairs, k).Scan() * (job.of_y ? kChamferScans : 1);
}

template <class T>
std::optional<TreeRoute> ChooseTreeRoute(const NeighbourJob& job, int64_t k) {
  const Pairs& pairs = job.pairs;
  if (job.index ? !IndexHoldsTree(pairs) : !AllowsTree(pairs) || TreesOutgrowPoints(job)) return {};
  // The estimates would take such a call a tenth of its time, and the tree is there already.
  const bool tiny = job.index && pairs.batches() * pairs.x.rows * k <= kLanes<T>;
  if (tiny && Takes(Way::kTree, true))
    return TreeRoute{.of_x = {Takes(Way::kPackets, false), kWorkPerTreePoint}};
  const SearchCosts<T> costs(pairs, k);
  const auto batches = static_cast<double>(pairs.batches());
  const double scan = NanosecondsOfScan<T>(job, k);
  // The rest of the estimate would take a small call a noticeable time, and is too hopeful where a
  // tree prunes nothing.
  const bool prunes = pairs.y.rows >> pairs.depth >= kLeastPointsPerOrthant / 4;
  if (!Takes(Way::kTree, prunes && scan > kNanosecondsPerTree)) return {};

  const auto build = [&](const Side& side, const std::optional<MatrixLayout>& lengths) {
    return costs.Build(static_cast<double>(side.rows)) *
           static_cast<double>(TreesOf(pairs, side, lengths)) / batches;
  };
  TreeRoute route = {.of_x = costs.Walk()};
  if (job.of_y) route.of_y = SearchCosts<T>(pairs.Swapped(), k).Walk();
  const double walks = route.of_x.work_of_query * static_cast<double>(pairs.x.rows) +
                       route.of_y.work_of_query * static_cast<double>(pairs.y.rows);
  route.nanoseconds = kNanosecondsPerTree + build(pairs.x, job.x_lengths) +
                      (job.index ? 0 : build(pairs.y, job.y_lengths)) + walks / kWorkPerNanosecond;
  return Takes(Way::kTree, route.nanoseconds < scan) ? std::optional(route) : std::nullopt;
}

// The first picks visit most of the tree, and the more of them the more columns there are.
inline bool SamplingInTreePays(const FarthestJob& job) {
  return job.k >> job.pairs.depth >= kLeastPicksPerOrthant;
}

}  // namespace calipers::cpu::CALIPERS_ISA

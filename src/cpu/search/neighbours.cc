// knn and Chamfer.

#include "cpu/operators.h"
#include "cpu/search/index.h"
#include "cpu/search/no_columns.h"
#include "cpu/search/scan.h"
#include "cpu/search/tree/nearest.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class Search {
 public:
  Search(const Context& context, const NeighbourJob& job)
      : route_(ChooseSearchRoute<T>(context, job)),
        tries_query_lanes_(TriesQueryLanes<T>(context, job, route_)),
        given_(job),
        job_(job),
        kernels_(MetricKernels<T>::Make(job.pairs)) {
    if (route_.copies_y) copy_.emplace(job_.pairs);
    if (route_.swaps) job_ = job_.Swapped();
  }

  void Run(Driver& driver) const {
    driver.Once([&] { CheckSearch(driver.data(), given_); });
    if (given_.pairs.depth == 0) {
      if (given_.of_x) SearchNearestWithoutColumns<T>(driver, given_, *given_.of_x);
      if (given_.of_y) SearchNearestWithoutColumns<T>(driver, given_.Swapped(), *given_.of_y);
      return;
    }
    if (tries_query_lanes_) {
      if (RunInQueryLanes(driver)) return;
      driver.FallBack();
    }
    if (route_.tree) return SearchNearestInTree(driver, job_, *route_.tree, *kernels_);
    if (copy_) copy_->Run(driver);
    if (route_.swaps) driver.Count(Way::kSwapped, job_.pairs.count());
    SearchByScan(driver, job_, route_, *kernels_);
  }

 private:
  bool RunInQueryLanes(Driver& driver) const {
    const bool found = SearchInQueryLanes(driver, given_, *kernels_);
    if (!given_.of_y || !(found || driver.only_counts())) return found;
    return SearchInQueryLanes(driver, given_.Swapped(), *kernels_);
  }

  SearchRoute route_;
  bool tries_query_lanes_;
  NeighbourJob given_;
  NeighbourJob job_;  // This is as the route sees it.
  std::unique_ptr<const MetricKernels<T>> kernels_;
  std::optional<PlainCopy> copy_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighbours(const Context& context, const NeighbourJob& job) {
  return MakeDriven<Search>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

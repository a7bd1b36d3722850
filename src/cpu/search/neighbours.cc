// knn and Chamfer.

#include "cpu/operators.h"
#include "cpu/search/index.h"
#include "cpu/search/scan.h"
#include "cpu/search/tree/nearest.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class Search {
 public:
  Search(const Context& context, const NeighbourJob& job)
      : route_(ChooseSearchRoute<T>(context, job)),
        job_(job),
        kernels_(MetricKernels<T>::Make(job.pairs)) {
    if (route_.copies_y) copy_.emplace(job_.pairs);
    if (route_.swaps) job_ = job_.Swapped();
  }

  void Run(Driver& driver) const {
    driver.Once([&] { CheckSearch(driver.data(), job_); });
    if (route_.tree) return SearchNearestInTree(driver, job_, *route_.tree, *kernels_);
    if (copy_) copy_->Run(driver);
    if (route_.swaps) driver.Count(Way::kSwapped, job_.pairs.count());
    SearchByScan(driver, job_, route_, *kernels_);
  }

 private:
  SearchRoute route_;
  NeighbourJob job_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  std::optional<PlainCopy> copy_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighbours(const Context& context, const NeighbourJob& job) {
  return MakeDriven<Search>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

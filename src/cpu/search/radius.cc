// The search for all points within a radius.

#include "cpu/operators.h"
#include "cpu/search/index.h"
#include "cpu/search/no_columns.h"
#include "cpu/search/radius_scan.h"
#include "cpu/search/tree/within.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class RadiusSearch {
 public:
  RadiusSearch(const Context& context, const RadiusJob& job)
      : route_(ChooseRadiusRoute<T>(context, job)),
        job_(job),
        radius_(RadiusIn<T>(job)),
        kernels_(MetricKernels<T>::Make(job.pairs)) {
    if (route_.copies_y) copy_.emplace(job_.pairs);
  }

  void Run(Driver& driver) const {
    driver.Once([&] { CheckSearch(driver.data(), job_); });
    RadiusLists<T> lists(job_, driver);
    if (copy_) copy_->Run(driver);
    if (job_.pairs.depth == 0) {
      SearchRadiusWithoutColumns(driver, lists, radius_);
    } else if (route_.tree) {
      SearchRadiusInTree(driver, lists, radius_, route_.tree->of_x, *kernels_);
    } else {
      SearchRadiusByScan(driver, lists, radius_, route_, *kernels_);
    }
    lists.Finish(driver);
  }

 private:
  SearchRoute route_;
  RadiusJob job_;
  T radius_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  std::optional<PlainCopy> copy_;
};

}  // namespace

std::unique_ptr<Kernel> MakeRadius(const Context& context, const RadiusJob& job) {
  return MakeDriven<RadiusSearch>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

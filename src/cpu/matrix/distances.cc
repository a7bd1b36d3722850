// cdist and pdist.

#include "cpu/matrix/group_writer.h"
#include "cpu/matrix/route.h"
#include "cpu/matrix/tile_writer.h"
#include "cpu/operators.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class Distances {
 public:
  Distances(const Context& context, const DistanceJob& job)
      : route_(ChooseMatrixRoute<T>(context, job)),
        job_(job),
        kernels_(MetricKernels<T>::Make(job.pairs)) {
    if (route_.copies_y) copy_.emplace(job_.pairs);
    if (route_.swaps) job_ = job_.Swapped();
  }

  void Run(Driver& driver) const {
    if (route_.in_batch_lanes) return RunInBatchLanes<T, GroupWriter<T>>(driver, job_, *kernels_);
    const Pairs& pairs = job_.pairs;
    if (copy_) copy_->Run(driver);
    if (route_.swaps) driver.Count(Way::kSwapped, pairs.count());
    const Pieces x = {pairs.x.rows, route_.tiling.x_rows};
    const Pieces y = {pairs.y.rows, route_.tiling.y_rows};
    const int64_t x_pieces = x.per_batch();
    // Successive tasks share their rows of y, which a worker then need not pack again.
    driver.Run(
        {WorkOf(pairs), pairs.batches() * y.per_batch() * x_pieces},
        [&](Arena& arena) { return TileWriter<T>(job_, *kernels_, route_.tiling, arena); },
        [&](TileWriter<T>& writer, int64_t task) {
          writer.Write(driver.data(), {x[task % x_pieces], y[task / x_pieces]});
        });
  }

 private:
  MatrixRoute route_;
  DistanceJob job_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  std::optional<PlainCopy> copy_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDistance(const Context& context, const DistanceJob& job) {
  return MakeDriven<Distances>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

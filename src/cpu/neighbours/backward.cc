#include "cpu/neighbours/backward.h"

#include "cpu/distance/crew.h"
#include "cpu/neighbours/gatherer.h"
#include "cpu/neighbours/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class NeighbourBackwardKernel final : public Kernel {
  template <class Worker>
  auto Maker() const {
    return [this](Arena& arena, Interrupt& /*interrupt*/) { return Worker(job_, kernels_, arena); };
  }

 public:
  NeighbourBackwardKernel(const Context& context, const NeighbourBackwardJob& job)
      : job_(job), kernels_(job.pairs) {
    const Pairs& pairs = job_.pairs;
    const double per_pair =
        kWorkPerChosenPair + 4.0 * static_cast<double>(pairs.d) * kernels_.usual->traits().cost;
    const double work = static_cast<double>(pairs.batches() * pairs.m * job.k) * per_pair;
    const int64_t bundles =
        job.k == 0 ? 0 : pairs.batches() * CeilDiv(pairs.m, Weigher<T>::RowsPerTask(job));
    // The two sorts run beside the weighing, as its first tasks.
    weighers_ = Crew(context, work + 1, kSorts + bundles, Maker<Weigher<T>>());
    x_tasks_ = job.grad_x ? Gatherer<T>::TasksOf(pairs, true) : 0;
    const int64_t tasks = x_tasks_ + (job.grad_y ? Gatherer<T>::TasksOf(pairs, false) : 0);
    gatherers_ = Crew(context, 2 * work + kWorkPerBatch * static_cast<double>(tasks), tasks,
                      Maker<Gatherer<T>>());
    shared_size_ = BytesTakenBy([&](Arena& arena) { return ChosenPairs<T>(job_, arena); });
  }

  int64_t WorkspaceSize() const override {
    return shared_size_ + std::max(weighers_.WorkspaceSize(), gatherers_.WorkspaceSize());
  }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    CheckIndices(data);
    Arena arena(workspace);
    const ChosenPairs<T> chosen(job_, arena);
    weighers_.Run(workspace + shared_size_, Maker<Weigher<T>>(),
                  [&](const Weigher<T>& weigher, int64_t task) {
                    if (task >= kSorts) return weigher.Run(data, task - kSorts, chosen);
                    if (const auto& lists = task == 0 ? chosen.of_x : chosen.of_y)
                      lists->Build(data);
                  });
    gatherers_.Run(workspace + shared_size_, Maker<Gatherer<T>>(),
                   [&](const Gatherer<T>& gatherer, int64_t task) {
                     const bool of_x = task < x_tasks_;
                     gatherer.Run(data, of_x ? task : task - x_tasks_, chosen,
                                  of_x ? *chosen.of_x : *chosen.of_y,
                                  of_x ? *job_.grad_x : *job_.grad_y);
                   });
  }

 private:
  static constexpr int kSorts = 2;

  void CheckIndices(const Pointers& data) const {
    const int64_t n = job_.pairs.n;
    ForEachChosenPair(data, job_, [n](int64_t /*batch*/) {
      return [n](int64_t /*pair*/, int64_t /*i*/, int64_t j) {
        Require(j >= -1 && j < n, Status::kBadValue, "indices holds ", j, ", but y has ", n,
                " points");
      };
    });
  }

  NeighbourBackwardJob job_;
  GradientKernels<T> kernels_;
  Crew weighers_, gatherers_;
  int64_t x_tasks_;
  int64_t shared_size_;
};

}  // namespace

std::unique_ptr<Kernel> MakeNeighboursBackward(const Context& context,
                                               const NeighbourBackwardJob& job) {
  return MakeInAccumulator<NeighbourBackwardKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

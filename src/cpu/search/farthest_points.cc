// Farthest point sampling.

#include "cpu/operators.h"
#include "cpu/search/plain_sampler.h"
#include "cpu/search/route.h"
#include "cpu/search/tree/sampler.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T>
class FarthestPoints {
 public:
  FarthestPoints(const Context& context, const FarthestJob& job)
      : route_(ChooseSamplingRoute(context, job)),
        job_(job),
        kernels_(MetricKernels<T>::Make(job.pairs)) {}

  void Run(Driver& driver) const {
    const Pairs& pairs = job_.pairs;
    const Pointers& data = driver.data();
    driver.Once([&] {
      CheckLengths(data, pairs, job_.lengths, pairs.x, "lengths");
      for (int64_t batch = 0; batch < pairs.batches(); ++batch) {
        const int64_t length = LengthAt(data, batch);
        Require(job_.start < length || length == 0, Status::kBadValue, "start is ", job_.start,
                ", but a batch has only ", length, " points");
      }
    });
    if (route_.parts > 1) return SampleTogether(driver);
    const auto make = [&](Arena& arena) {
      Samplers samplers = {{pairs, *kernels_, arena}, TakeGaps(arena), {}};
      if (route_.in_tree) samplers.in_tree.emplace(pairs, *kernels_, arena);
      return samplers;
    };
    driver.Run({WorkOfPick() * static_cast<double>(pairs.batches() * job_.k), pairs.batches()},
               make,
               [&](Samplers& samplers, int64_t batch) { SampleAlone(data, batch, samplers); });
  }

 private:
  using Leader = PlainSampler<T>::Leader;

  struct Samplers {
    PlainSampler<T> plain;
    Key<T>* gaps;
    std::optional<TreeSampler<T>> in_tree;
  };

  int64_t LengthAt(const Pointers& data, int64_t batch) const {
    return LengthOf(data, job_.pairs, job_.lengths, batch, job_.pairs.x);
  }
  Key<T>* TakeGaps(Arena& arena) const {
    return arena.Take<Key<T>>(RoundUp(job_.pairs.x.rows, kLanes<T>));
  }
  double WorkOfPick() const {
    return kPairsPerRead * static_cast<double>(job_.pairs.x.rows) *
           WorkOfPair(job_.pairs.depth, job_.pairs.traits.cost);
  }

  // next(points, length, pick) gives the pick that follows the latest.
  template <class Next>
  void Sample(const Pointers& data, int64_t batch, Key<T>* gaps, const Next& next) const {
    const int64_t length = LengthAt(data, batch);
    const Matrix points = Matrix::Of(data, job_.pairs, job_.pairs.x.points, batch);
    const Picks picks(data, job_, batch);
    PlainSampler<T>::Start(gaps, length);
    for (int64_t number = 0; number < job_.k; ++number) {
      picks[number] = number >= length ? -1
                      : number == 0    ? job_.start
                                       : next(points, length, picks[number - 1]);
    }
  }

  void SampleAlone(const Pointers& data, int64_t batch, Samplers& samplers) const {
    if (samplers.in_tree &&
        samplers.in_tree->Sample(Matrix::Of(data, job_.pairs, job_.pairs.x.points, batch),
                                 LengthAt(data, batch), job_.start, job_.k,
                                 Picks(data, job_, batch))) {
      return;
    }
    Sample(data, batch, samplers.gaps, [&](const Matrix& points, int64_t length, int64_t pick) {
      return samplers.plain.Meet(points, pick, {0, length}, samplers.gaps).row;
    });
  }

  // With too few batches to go round, the workers share the rows of each pick.
  void SampleTogether(Driver& driver) const {
    Key<T>* const gaps = TakeGaps(driver.arena());
    Leader* const leaders = driver.arena().Take<Leader>(route_.parts);
    const auto meet = [&](const Matrix& points, int64_t length, int64_t pick) {
      const int64_t share = RoundUp(CeilDiv(length, route_.parts), kLanes<T>);
      driver.Run(
          {WorkOfPick(), route_.parts},
          [&](Arena& arena) { return PlainSampler<T>(job_.pairs, *kernels_, arena); },
          [&](const PlainSampler<T>& sampler, int64_t part) {
            const Range rows = {std::min(part * share, length),
                                std::min((part + 1) * share, length)};
            leaders[part] = sampler.Meet(points, pick, rows, gaps);
          });
    };
    if (driver.only_counts()) {
      driver.Expect(WorkOfPick() * static_cast<double>(job_.pairs.batches() * job_.k - 1));
      return meet({}, 0, 0);
    }
    for (int64_t batch = 0; batch < job_.pairs.batches(); ++batch) {
      Sample(driver.data(), batch, gaps, [&](const Matrix& points, int64_t length, int64_t pick) {
        meet(points, length, pick);
        return std::max_element(leaders, leaders + route_.parts)->row;
      });
    }
    Count(Way::kMerged, job_.pairs.batches() * job_.k * job_.pairs.x.rows);
  }

  SamplingRoute route_;
  FarthestJob job_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
};

}  // namespace

std::unique_ptr<Kernel> MakeFarthestPoints(const Context& context, const FarthestJob& job) {
  return MakeDriven<FarthestPoints>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

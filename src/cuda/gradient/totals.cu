#include "cuda/gradient/totals.cuh"
#include "cuda/launch.cuh"

namespace calipers::cuda {
namespace {

// A team adds up the parts of one element.
template <class T>
struct AddParts {
  __device__ void operator()(int64_t element, const Team& team) const {
    T sum = 0;
    T total = 0;
    WalkRuns<4>(
        team, parts, [&](int64_t part) { sum += sums[part * elements + element]; },
        [&] { Fold(sum, total); }, kPartsPerRun);
    total = team.Sum(total);
    if (team.member() != 0) return;
    if (in_place) {
      sums[element] = total;
      return;
    }
    int64_t own_batch = element;
    const int64_t k = DivideOff(own_batch, pairs.depth);
    const int64_t i = DivideOff(own_batch, pairs.x.rows);
    const Matrix<T> matrix = out.In(pairs, pairs.x.BatchOf(own_batch));
    matrix.Store(matrix.OffsetOf(i, k), total);
  }

  Pairs pairs;
  Matrices<T> out;
  T* sums;
  int64_t parts, elements;
  bool in_place;  // Whether the total replaces the first part, and does not go to the output yet.
};

}  // namespace

template <class T>
void Totals<T>::Collect(const Queue& queue, const PackedPairs<T>& sets) const {
  if (parts_ > 1) {
    // Lone threads read neighbouring elements, so teams are for when there are few of those.
    const int team_bits = BitsFor(std::min(parts_, kResidentThreads / elements_), kWarpSize);
    LaunchEach(queue, elements_,
               AddParts<T>{sets.pairs, out_, sums_, parts_, elements_, sets.rounds()}, team_bits);
  }
  if (sets.rounds()) sets.EnqueueUnpacking(queue, sums_, out_);
}

template class Totals<float>;
template class Totals<double>;

}  // namespace calipers::cuda

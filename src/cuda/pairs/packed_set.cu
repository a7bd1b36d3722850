#include "cuda/launch.cuh"
#include "cuda/pairs/packed_set.cuh"

namespace calipers::cuda {
namespace {

// A team finds the normaliser of one point of x.
template <class T>
struct FindNormaliser {
  __device__ void operator()(int64_t point, const Team& team) const {
    int64_t own_batch = point;
    const int64_t i = DivideOff(own_batch, sets.pairs.x.rows);
    const Row<T> row = {sets.X(sets.pairs.x.BatchOf(own_batch)).stored.From(i), team};
    const auto normaliser = math::FindNormaliser<T, RowWalk<T>>(row, sets.pairs.depth);
    if (team.member() == 0) normalisers[point] = normaliser;
  }

  PackedPairs<T> sets;
  math::Normaliser<T>* normalisers;
};

template <class T>
const math::Normaliser<T>* EnqueueNormalisers(Queue& queue, const PackedPairs<T>& sets) {
  const int64_t points = sets.pairs.x.point_count();
  auto* const normalisers = queue.Take<math::Normaliser<T>>(points);
  // The teams follow the depth alone, and so does the rounding of a row's length.
  LaunchEach(queue, points, FindNormaliser<T>{sets, normalisers},
             TeamBitsFor(kResidentThreads, sets.pairs.depth));
  return normalisers;
}

// A team turns the gradient of one unit row of x into that of the stored row.
template <class T>
struct Project {
  __device__ void operator()(int64_t point, const Team& team) const {
    const int64_t depth = sets.pairs.depth;
    int64_t own_batch = point;
    const int64_t i = DivideOff(own_batch, sets.pairs.x.rows);
    const int64_t batch = sets.pairs.x.BatchOf(own_batch);
    const Points<T> row = sets.X(batch).From(i);
    const Row<T> gradient = {{gradients + point * depth, kDTypeOf<T>, depth, 1}, team};
    // A row that no gradient reached keeps its zeros, even if it is padding and has no direction.
    const bool reached = gradient[RowWalk<T>::PivotOf(gradient, depth)] != 0;
    const math::Normaliser<T> normaliser = row.normalisers[0];
    const T radial =
        math::RadialPart<T, RowWalk<T>>(Row<T>{row.stored, team}, normaliser, gradient, depth);
    const Matrix<T> result = out.In(sets.pairs, batch).From(i);
    for (int64_t k = team.member(); k < depth; k += team.size()) {
      const T projected = math::Projected(gradient[k], row.At(0, k), radial, normaliser);
      result.Store(result.OffsetOf(0, k), reached ? projected : 0);
    }
  }

  PackedPairs<T> sets;
  T* gradients;
  Matrices<T> out;
};

}  // namespace

template <class T>
void PackedPairs<T>::EnqueuePacking(Queue& queue) {
  if (!pairs.traits.normalises) return;
  x.normalisers = EnqueueNormalisers(queue, *this);
  const bool one_set = pairs.pairing != Pairing::kCross;
  y.normalisers = one_set ? x.normalisers : EnqueueNormalisers(queue, Swapped());
}

template <class T>
void PackedPairs<T>::EnqueueUnpacking(const Queue& queue, T* gradient,
                                      const Matrices<T>& out) const {
  const int64_t points = pairs.x.point_count();
  LaunchEach(queue, points, Project<T>{*this, gradient, out}, TeamBitsFor(points, pairs.depth));
}

template struct PackedPairs<float>;
template struct PackedPairs<double>;

}  // namespace calipers::cuda

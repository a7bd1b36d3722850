#include "cuda/distance/gradient.cuh"
#include "cuda/launch.cuh"

namespace calipers::cuda {
namespace {

// Writes an element's total to the output, or if it is still to be projected, over its first part.
template <class T>
struct AddParts {
  __device__ void operator()(int64_t element, const Team& team) const {
    T sum = 0;
    T total = 0;
    Walk<4>(
        team, parts, [&](int64_t part) { sum += sums[part * elements + element]; },
        [&] { Fold(sum, total); }, kPartsPerRun);
    total = team.Sum(total);
    if (team.member() != 0) return;
    if (sets.measure.normalises()) {
      sums[element] = total;
      return;
    }
    int64_t own_batch = element;
    const int64_t k = Peel(own_batch, sets.pairs.d);
    const int64_t i = Peel(own_batch, sets.x.rows);
    const Matrix<T> matrix = out.In(sets.pairs, sets.x.set.BatchOf(own_batch));
    matrix.Store(matrix.OffsetOf(i, k), total);
  }

  PointSets<T> sets;
  Matrices<T> out;
  T* sums;
  int64_t parts, elements;
};

template <class T>
struct Project {
  __device__ void operator()(int64_t point, const Team& team) const {
    const int64_t depth = sets.pairs.d;
    int64_t own_batch = point;
    const int64_t i = Peel(own_batch, sets.x.rows);
    const int64_t batch = sets.x.set.BatchOf(own_batch);
    const Points<T> row = sets.x.In(sets.pairs, batch).From(i);
    const Row<T> gradient = {{sums + point * depth, kDTypeOf<T>, depth, 1}, team};
    // A row that no gradient reached keeps its zeros, even if it is padding and has no direction.
    const bool reached = gradient[CosineWalk<T>::PivotOf(gradient, depth)] != 0;
    const UnitScale<T> unit = row.units[0];
    const T radial =
        math::RadialPart<T, CosineWalk<T>>(Row<T>{row.values, team}, unit, gradient, depth);
    const Matrix<T> result = out.In(sets.pairs, batch).From(i);
    for (int64_t k = team.member(); k < depth; k += team.size()) {
      const T projected = math::Projected(gradient[k], row.At(0, k), radial, unit);
      result.Store(result.OffsetOf(0, k), reached ? projected : 0);
    }
  }

  PointSets<T> sets;
  Matrices<T> out;
  T* sums;
};

}  // namespace

template <class T>
void Gradient<T>::Collect(const Queue& queue, const PointSets<T>& sets) const {
  if (parts_ > 1) {
    // Lone threads read neighbouring elements, so teams are for when there are few of those.
    const int team_bits = BitsFor(std::min(parts_, kResidentThreads / elements_), kWarpSize);
    LaunchEach(queue, elements_, AddParts<T>{sets, out_, sums_, parts_, elements_}, team_bits);
  }
  if (!sets.measure.normalises()) return;
  const int64_t points = elements_ / sets.pairs.d;
  LaunchEach(queue, points, Project<T>{sets, out_, sums_}, TeamBitsFor(points, sets.pairs.d));
}

template class Gradient<float>;
template class Gradient<double>;

}  // namespace calipers::cuda

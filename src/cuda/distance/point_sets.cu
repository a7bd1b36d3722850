#include "cuda/distance/point_sets.cuh"
#include "cuda/launch.cuh"

namespace calipers::cuda {
namespace {

template <class T>
struct MeasureUnit {
  __device__ void operator()(int64_t point, const Team& team) const {
    int64_t own_batch = point;
    const int64_t i = Peel(own_batch, side.rows);
    const Row<T> row = {side.values.In(pairs, side.set.BatchOf(own_batch)).From(i), team};
    const UnitScale<T> unit = math::MeasureUnitScale<T, CosineWalk<T>>(row, pairs.d);
    if (team.member() == 0) units[point] = unit;
  }

  Pairs pairs;
  Side<T> side;
  UnitScale<T>* units;
};

template <class T>
const UnitScale<T>* UnitsOf(Queue& queue, const Pairs& pairs, const Side<T>& side) {
  const int64_t points = side.set.points();
  auto* const units = queue.Take<UnitScale<T>>(points);
  // The teams follow the depth alone, and so does the rounding of a row's length.
  LaunchEach(queue, points, MeasureUnit<T>{pairs, side, units},
             TeamBitsFor(kResidentThreads, pairs.d));
  return units;
}

}  // namespace

template <class T>
void PointSets<T>::MeasureUnits(Queue& queue) {
  if (!measure.normalises()) return;
  x.units = UnitsOf(queue, pairs, x);
  y.units = pairs.pairing == Pairing::kCross ? UnitsOf(queue, pairs, y) : x.units;
}

template void PointSets<float>::MeasureUnits(Queue&);
template void PointSets<double>::MeasureUnits(Queue&);

}  // namespace calipers::cuda

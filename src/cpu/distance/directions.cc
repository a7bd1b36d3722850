#include "cpu/distance/directions.h"

#include <array>
#include <cmath>

#include "cpu/half.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using Wide = Vec<double>;

// Short enough that a lane's sum keeps float64's tolerance.
constexpr int kWideSegment = 256;

// Sums kCount values over the columns of two rows, in double. add(x, y, sums) takes a vector's
// worth.
template <class T, size_t kCount, class Add>
HWY_INLINE std::array<double, kCount> SumWide(const Matrix& x, const Matrix& y, int64_t depth,
                                              const Add& add) {
  const Tag<double> d;
  T scratch[2][kWideSegment];
  std::array<Wide, kCount> totals, errors;
  totals.fill(hn::Zero(d));
  errors = totals;
  for (int64_t k = 0; k < depth; k += kWideSegment) {
    const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
    const T* const a = FetchRow(x.From(0, k), count, scratch[0]);
    const T* const b = &x == &y ? a : FetchRow(y.From(0, k), count, scratch[1]);
    std::array<Wide, kCount> sums;
    sums.fill(hn::Zero(d));
    ForEachVector<double>(count, [&](int64_t c, auto lanes) {
      add(LoadWidened(d, a + c, lanes), LoadWidened(d, b + c, lanes), sums);
    });
    if (k == 0) {
      totals = sums;
    } else {
      for (size_t i = 0; i < kCount; ++i) math::AddCompensated(sums[i], totals[i], errors[i]);
    }
  }
  std::array<double, kCount> results;
  for (size_t i = 0; i < kCount; ++i) results[i] = hn::ReduceSum(d, totals[i] + errors[i]);
  return results;
}

// The column of the largest magnitude; NaN counts as largest.
template <class T>
int64_t PivotOf(const Matrix& row, int64_t depth) {
  using Bits = hwy::MakeSigned<T>;
  const Tag<T> d;
  const Tag<Bits> bits;
  T scratch[kWideSegment];
  Bits largest = 0;
  int64_t pivot = 0;
  for (int64_t k = 0; k < depth; k += kWideSegment) {
    const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
    const T* const values = FetchRow(row.From(0, k), count, scratch);
    const auto sizes = [&](int64_t c, auto lanes) {
      return hn::BitCast(bits, hn::Abs(LoadUpTo(d, values + c, lanes)));
    };
    auto most = hn::Zero(bits);
    ForEachVector<T>(count, [&](int64_t c, auto lanes) { most = hn::Max(most, sizes(c, lanes)); });
    most = hn::MaxOfLanes(bits, most);
    if (hn::GetLane(most) <= largest) continue;
    largest = hn::GetLane(most);
    ForEachVector<T>(count, [&](int64_t c, auto lanes) {
      const intptr_t lane = hn::FindLastTrue(bits, sizes(c, lanes) == most);
      if (lane >= 0) pivot = k + c + lane;
    });
  }
  return pivot;
}

// As math/cosine.h takes it.
template <class T>
struct Walk {
  using Wide = Vec<double>;

  template <size_t kCount, class Add>
  static HWY_INLINE auto Sum(const Matrix& x, const Matrix& y, int64_t depth, const Add& add) {
    return SumWide<T, kCount>(x, y, depth, add);
  }
  static int64_t PivotOf(const Matrix& row, int64_t depth) {
    return CALIPERS_ISA::PivotOf<T>(row, depth);
  }
  static T ValueAt(const Matrix& row, int64_t column) {
    T scratch;
    return *FetchRow(row.From(0, column), 1, &scratch);
  }
};

}  // namespace

template <class T>
UnitScale<T> UnitScaleOf(const Matrix& row, int64_t depth) {
  return math::MeasureUnitScale<T, Walk<T>>(row, depth);
}

template <class T>
void UnitScales<T>::Measure(const Matrix& points, int rows, int64_t depth) {
  for (int i = 0; i < RoundUp(rows, kPanelWidth<T>); ++i) {
    const UnitScale<T> scale = i < rows ? UnitScaleOf<T>(points.From(i), depth) : UnitScale<T>{};
    powers_[i] = scale.power;
    factors_[i] = scale.factor;
  }
}

template <class T>
void UnitScales<T>::NormalisePanels(T* panels, int rows, int depth) const {
  const Tag<T> d;
  for (int64_t j = 0; j < rows; j += kPanelWidth<T>) {
    for (int lane = 0; lane < kPanelWidth<T>; lane += kLanes<T>) {
      const Vec<T> power = hn::Load(d, powers_ + j + lane);
      const Vec<T> factor = hn::Load(d, factors_ + j + lane);
      for (int64_t k = 0; k < depth; ++k) {
        T* const values = panels + j * depth + k * kPanelWidth<T> + lane;
        hn::Store(hn::Load(d, values) * power * factor, d, values);
      }
    }
  }
}

template <class T>
double CosineDistance(const RowPair<T>& pair) {
  return math::MeasureCosineDistance<T, Walk<T>>(pair.x, pair.y, pair.depth);
}

template <class T>
void ProjectGradient(const Matrix& row, int64_t depth, T* gradient) {
  // A row that no gradient reached keeps its zeros, even if it is padding and has no direction.
  if (std::all_of(gradient, gradient + depth, [](T value) { return value == 0; })) return;
  const UnitScale<T> scale = UnitScaleOf<T>(row, depth);
  const T radial = math::RadialPart<T, Walk<T>>(row, scale, Matrix::Of(gradient, 0), depth);
  T direction[kWideSegment];
  for (int64_t k = 0; k < depth; k += kWideSegment) {
    const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
    Normalise(FetchRow(row.From(0, k), count, direction), count, scale, direction);
    for (int64_t c = 0; c < count; ++c) {
      gradient[k + c] = math::Projected(gradient[k + c], direction[c], radial, scale);
    }
  }
}

template UnitScale<float> UnitScaleOf(const Matrix&, int64_t);
template UnitScale<double> UnitScaleOf(const Matrix&, int64_t);
template class UnitScales<float>;
template class UnitScales<double>;
template double CosineDistance(const RowPair<float>&);
template double CosineDistance(const RowPair<double>&);
template void ProjectGradient(const Matrix&, int64_t, float*);
template void ProjectGradient(const Matrix&, int64_t, double*);

}  // namespace calipers::cpu::CALIPERS_ISA

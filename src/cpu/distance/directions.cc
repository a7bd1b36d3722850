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

// Far enough from both ends of the range that a few such sums can be multiplied.
bool IsModerate(double squares) { return squares > 0x1p-120 && squares < 0x1p120; }

template <class T>
T ValueAt(const Matrix& row, int64_t column) {
  T scratch;
  return *FetchRow(row.From(0, column), 1, &scratch);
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

// A power of two, normal in T, that takes `value` as near to 1 as it can.
template <class T>
T PowerToOne(T value) {
  constexpr int kLimit = 1 - std::numeric_limits<T>::min_exponent;
  return std::ldexp(T{1}, -std::clamp(std::ilogb(value), -kLimit, kLimit));
}

// a b - c d, to two roundings however much it cancels.
template <class T>
HWY_INLINE Wide CrossDifference(Wide a, Wide b, Wide c, Wide d) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulSub(a, b, c * d);  // Both products are exact.
  } else {
    using Lanes = math::Lanes<Wide>;
    Wide errors = Lanes::ProductError(a, b);
    Wide lost = hn::Zero(Tag<double>());
    math::AddCompensated(hn::Neg(Lanes::ProductError(c, d)), errors, lost);
    return ((a * b - c * d) + errors) + lost;
  }
}

// Eliminating x's largest coordinate from y leaves r = x* y - y* x, which is accurate coordinate by
// coordinate, and whose part across x is x* times that of y. Then 1 - cos = sin^2 / (1 + cos).
template <class T>
double CarefulCosineDistance(const RowPair<T>& pair) {
  if (pair.depth == 0) return std::numeric_limits<double>::quiet_NaN();
  const Tag<double> d;
  const int64_t pivot = PivotOf<T>(pair.x, pair.depth);
  const double x_power = PowerToOne(ValueAt<T>(pair.x, pivot));
  const double y_power = PowerToOne(ValueAt<T>(pair.y, PivotOf<T>(pair.y, pair.depth)));
  const double x_pivot = ValueAt<T>(pair.x, pivot) * x_power;
  const double y_pivot = ValueAt<T>(pair.y, pivot) * y_power;
  const auto eliminate = [&](Wide& x, Wide& y) {
    x *= hn::Set(d, x_power);
    y *= hn::Set(d, y_power);
    return CrossDifference<T>(hn::Set(d, x_pivot), y, hn::Set(d, y_pivot), x);
  };
  const auto [xx, yy, xy, rx] =
      SumWide<T, 4>(pair.x, pair.y, pair.depth, [&](Wide x, Wide y, auto& sums) {
        const Wide r = eliminate(x, y);
        sums = {hn::MulAdd(x, x, sums[0]), hn::MulAdd(y, y, sums[1]), hn::MulAdd(x, y, sums[2]),
                hn::MulAdd(r, x, sums[3])};
      });
  const double cosine = xy / std::sqrt(xx * yy);
  if (!(cosine > 0)) return 1 - cosine;
  const Wide along = hn::Set(d, rx / xx);
  const auto [across] = SumWide<T, 1>(pair.x, pair.y, pair.depth, [&](Wide x, Wide y, auto& sums) {
    const Wide r = eliminate(x, y);
    const Wide rest = hn::NegMulAdd(along, x, r);
    sums[0] = hn::MulAdd(rest, rest, sums[0]);
  });
  return across / (x_pivot * x_pivot * yy) / (1 + cosine);
}

}  // namespace

template <class T>
UnitScale<T> UnitScaleOf(const Matrix& row, int64_t depth) {
  const auto squares_at = [&](T power) {
    return SumWide<T, 1>(row, row, depth, [&](Wide x, Wide /*same*/, auto& sums) {
      x *= hn::Set(Tag<double>(), power);
      sums[0] = hn::MulAdd(x, x, sums[0]);
    })[0];
  };
  T power = 1;
  double squares = squares_at(power);
  if (!IsModerate(squares) && depth > 0) {
    power = PowerToOne(ValueAt<T>(row, PivotOf<T>(row, depth)));
    squares = squares_at(power);
  }
  return {power, static_cast<T>(1 / std::sqrt(squares))};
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
  // Sums in double leave 1 - cos about 1e-14 off, which from here on keeps T's tolerance.
  constexpr double kLeastPlain = std::is_same_v<T, float> ? 0x1p-20 : 0.5;
  const auto [xx, yy, xy] =
      SumWide<T, 3>(pair.x, pair.y, pair.depth, [](Wide x, Wide y, auto& sums) {
        sums = {hn::MulAdd(x, x, sums[0]), hn::MulAdd(y, y, sums[1]), hn::MulAdd(x, y, sums[2])};
      });
  const double distance = 1 - xy / std::sqrt(xx * yy);
  const bool plain = IsModerate(xx) && IsModerate(yy) && distance >= kLeastPlain;
  return std::min(plain ? distance : CarefulCosineDistance(pair), 2.0);
}

template <class T>
void ProjectGradient(const Matrix& row, int64_t depth, T* gradient) {
  // A row that no gradient reached keeps its zeros, even if it is padding and has no direction.
  if (std::all_of(gradient, gradient + depth, [](T value) { return value == 0; })) return;
  const UnitScale<T> scale = UnitScaleOf<T>(row, depth);
  const Wide unit = hn::Set(Tag<double>(), scale.factor);
  const auto [radial] =
      SumWide<T, 1>(row, Matrix::Of(gradient, 0), depth, [&](Wide x, Wide g, auto& sums) {
        sums[0] = hn::MulAdd(x * hn::Set(Tag<double>(), scale.power) * unit, g, sums[0]);
      });
  T direction[kWideSegment];
  for (int64_t k = 0; k < depth; k += kWideSegment) {
    const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
    Normalise(FetchRow(row.From(0, k), count, direction), count, scale, direction);
    for (int64_t c = 0; c < count; ++c) {
      const T across = gradient[k + c] - static_cast<T>(radial) * direction[c];
      gradient[k + c] = across * scale.factor * scale.power;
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

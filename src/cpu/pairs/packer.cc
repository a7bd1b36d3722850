#include "cpu/pairs/packer.h"

#include "cpu/pairs/micro/wide_sums.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using math::Normaliser;

// `unit` may be `values` itself.
template <class T>
HWY_INLINE void Normalise(const T* values, int64_t depth, Normaliser<T> normaliser, T* unit,
                          UnitPart part = UnitPart::kRounded) {
  const Tag<T> d;
  ForEachVector<T>(depth, [&](int64_t k, auto count) {
    StoreUpTo(math::ToUnit(LoadUpTo(d, values + k, count), normaliser, part), d, unit + k, count);
  });
  if (depth > kWorkPerReport) Worked(depth);
}

template <class T>
void ProjectGradient(const Matrix& row, int64_t depth, T* gradient) {
  // A row that no gradient reached keeps its zeros, even if it is padding and has no direction.
  if (std::all_of(gradient, gradient + depth, [](T value) { return value == 0; })) return;
  const auto normaliser = math::FindNormaliser<T, WideWalk<T>>(row, depth);
  const T radial =
      math::RadialPart<T, WideWalk<T>>(row, normaliser, Matrix::Of(gradient, 0), depth);
  T unit[kWideSegment];
  for (int64_t k = 0; k < depth; k += kWideSegment) {
    const int64_t count = std::min<int64_t>(depth - k, kWideSegment);
    Normalise(FetchRow(row.From(0, k), count, unit), count, normaliser, unit);
    for (int64_t c = 0; c < count; ++c) {
      gradient[k + c] = math::Projected(gradient[k + c], unit[c], radial, normaliser);
    }
    if (k > 0) Worked(kPairWork * count);
  }
}

}  // namespace

template <class T>
void Packer<T>::FindNormalisers(const Matrix& points, int rows, int slot) const {
  for (int i = 0; i < rows; ++i) {
    const auto [power, factor] = math::FindNormaliser<T, WideWalk<T>>(points.From(i), depth_);
    powers_[slot + i] = power;
    factors_[slot + i] = factor;
  }
}

template <class T>
void Packer<T>::Copy(const Matrix& from, int slot, int rows, int64_t depth, T* to, int64_t stride,
                     UnitPart part) const {
  if (!normalises_) return CopyBlock(from, Matrix::Of(to, stride), rows, depth);
  const Rows<T> values = CALIPERS_ISA::Fetch(from, rows, depth, to, stride);
  for (int i = 0; i < rows; ++i) {
    Normalise(values[i], depth, {powers_[slot + i], factors_[slot + i]}, to + i * stride, part);
  }
}

template <class T>
void Packer<T>::CopyToPanels(const Matrix& from, int rows, int depth, T* panels) const {
  const Tag<T> d;
  for (int j = 0; j < rows; j += kPanelWidth<T>) {
    T* const panel = panels + int64_t{j} * depth;
    const int width = std::min(rows - j, kPanelWidth<T>);
    // Stale lanes could hold subnormals, which are slow.
    if (width < kPanelWidth<T>) std::fill_n(panel, kPanelWidth<T> * depth, T{0});
    CopyBlock(from.From(j).Transposed(), Matrix::Of(panel, kPanelWidth<T>), depth, width);
    if (!normalises_) continue;
    ForEachVector<T>(width, [&](int64_t lane, auto count) {
      const Vec<T> power = LoadUpTo(d, powers_ + j + lane, count);
      const Vec<T> factor = LoadUpTo(d, factors_ + j + lane, count);
      for (T* values = panel + lane; values < panel + depth * kPanelWidth<T>;
           values += kPanelWidth<T>) {
        hn::Store(hn::Load(d, values) * power * factor, d, values);
      }
    });
  }
}

template <class T>
void UnpackGradients(const Pairs& pairs, const Matrix& points, int rows, T* gradients,
                     int64_t stride, const Matrix& out) {
  if (!PacksAsGiven(pairs)) {
    for (int i = 0; i < rows; ++i)
      ProjectGradient(points.From(i), pairs.depth, gradients + i * stride);
  }
  CopyBlock(Matrix::Of(gradients, stride), out, rows, pairs.depth);
}

template class Packer<float>;
template class Packer<double>;
template void UnpackGradients(const Pairs&, const Matrix&, int, float*, int64_t, const Matrix&);
template void UnpackGradients(const Pairs&, const Matrix&, int, double*, int64_t, const Matrix&);

}  // namespace calipers::cpu::CALIPERS_ISA

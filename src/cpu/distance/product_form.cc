#include "cpu/distance/product_form.h"

#include <array>

#include "cpu/distance/directions.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

struct Product {
  static constexpr int kCost = 1;
  static constexpr bool kAdditive = true;

  template <class V>
  HWY_INLINE V operator()(V sum, V x, V y, int64_t /*column*/) const {
    return hn::MulAdd(x, y, sum);
  }
};

// The squares of a vector's lanes, summed in double.
template <class T>
struct WideSquares {
  static constexpr int kVectors = kLanes<T> / kLanes<double>;

  HWY_INLINE WideSquares() { std::fill_n(sums, kVectors, hn::Zero(Tag<double>())); }

  HWY_INLINE void Add(Vec<T> v) {
    if constexpr (kVectors == 1) {
      sums[0] = hn::MulAdd(v, v, sums[0]);
    } else {
      const Vec<double> lower = hn::PromoteLowerTo(Tag<double>(), v);
      const Vec<double> upper = hn::PromoteUpperTo(Tag<double>(), v);
      sums[0] = hn::MulAdd(lower, lower, sums[0]);
      sums[1] = hn::MulAdd(upper, upper, sums[1]);
    }
  }

  HWY_INLINE double Total() const {
    return hn::ReduceSum(Tag<double>(), kVectors == 1 ? sums[0] : sums[0] + sums[kVectors - 1]);
  }

  Vec<double> sums[kVectors];
};

// Sorts each lane with Batcher's merge exchange network.
template <class V, int kCount>
HWY_INLINE void SortLanes(V (&values)[kCount]) {
  constexpr int kTop = std::bit_floor(unsigned{kCount - 1});
#pragma GCC unroll 8
  for (int bit = kTop; bit > 0; bit /= 2) {
#pragma GCC unroll 8
    for (int merge = 2 * kTop; merge > bit; merge /= 2) {
      const bool first = merge == 2 * kTop;
      const int gap = first ? bit : merge - bit;
#pragma GCC unroll 32
      for (int i = 0; i < kCount; ++i) {
        if (i + gap >= kCount || ((i & bit) == 0) != first) continue;
        const V low = hn::Min(values[i], values[i + gap]);
        values[i + gap] = hn::Max(values[i], values[i + gap]);
        values[i] = low;
      }
    }
  }
}

// Values that are not finite count as their last finite neighbour.
template <class T>
Vec<T> MedianOfSamples(const T* samples, int64_t stride) {
  const Tag<T> d;
  Vec<T> values[kCentreSamples];
  Vec<T> finite = hn::Zero(d);
  for (int pass = 0; pass < 2; ++pass) {
    for (int s = 0; s < kCentreSamples; ++s) {
      const Vec<T> sample = hn::Load(d, samples + s * stride);
      values[s] = finite = hn::IfThenElse(hn::IsFinite(sample), sample, finite);
    }
  }
  SortLanes(values);
  return values[kCentreSamples / 2];
}

}  // namespace

template <class T>
bool ProductForm<T>::Suits(const Pairs& pairs) {
  const bool squares = pairs.formula == Formula::kEuclidean ||
                       pairs.formula == Formula::kSquaredEuclidean ||
                       pairs.formula == Formula::kCosine;
  return squares && pairs.d >= kMinProductDepth && std::min(pairs.m, pairs.n) >= kMinProductRows &&
         (pairs.dtype != DType::kFloat64 || pairs.d <= kMaxProductDepthFloat64);
}

template <class T>
ProductForm<T>::ProductForm(Arena& arena, Formula formula, int64_t depth, int block_rows,
                            int block_columns)
    : depth_(depth),
      normalises_(formula == Formula::kCosine),
      guard_(formula == Formula::kEuclidean ? kRootedGuard : kSquaredGuard),
      least_square_(normalises_ ? kLeastCosineProduct : 0),
      centre_(arena.Take<T>(RoundUp(depth, kLanes<T>))),
      samples_(arena.Take<T>(int64_t{2} * kCentreSamples * kSampleStride)),
      x_norms_(arena.Take<double>(block_rows)),
      y_norms_(arena.Take<double>(RoundUp(block_columns, kPanelWidth<T>))),
      rounded_y_norms_(arena.Take<T>(RoundUp(block_columns, kPanelWidth<T>))) {}

template <class T>
bool ProductForm<T>::ChooseCentre(const Matrix& x, int64_t m, const Matrix& y, int64_t n) {
  const Tag<T> d;
  T* const x_samples = samples_ + kCentreSamples * kSampleStride;
  const auto row_of = [&](int s) {
    if (s < kCentreSamples) return y.From((n - 1) * s / (kCentreSamples - 1));
    // Squares scatter the partners, so that sorted rows meet near ones as well as far ones.
    return x.From(m * ((s * s + s + 1) % kCentreSamples) / kCentreSamples + 1);
  };
  std::array<UnitScale<T>, 2 * size_t{kCentreSamples}> scales;
  std::array<T, kCentreSamples> margins{};  // D^2 - guard (|x|^2 + |y|^2) of the sampled pairs
  for (int64_t k = 0; k < depth_; k += kChunkDepth) {
    const int depth = static_cast<int>(std::min<int64_t>(depth_ - k, kChunkDepth));
    if (depth % kLanes<T> != 0) std::fill_n(samples_, 2 * kCentreSamples * kSampleStride, T{0});
    for (int s = 0; s < 2 * kCentreSamples; ++s) {
      T* const sample = samples_ + s * kSampleStride;
      CopyBlock(row_of(s).From(0, k), Matrix::Of(sample, 0), 1, depth);
      if (!normalises_) continue;
      if (k == 0) scales[s] = UnitScaleOf<T>(row_of(s), depth_);
      Normalise(sample, depth, scales[s], sample);
    }
    for (int c = 0; c < depth; c += kLanes<T>) {
      hn::Store(MedianOfSamples(samples_ + c, kSampleStride), d, centre_ + k + c);
    }
    for (int s = 0; s < kCentreSamples; ++s) {
      Vec<T> margin = hn::Zero(d);
      for (int c = 0; c < depth; c += kLanes<T>) {
        const Vec<T> centre = hn::Load(d, centre_ + k + c);
        const Vec<T> a = hn::Load(d, x_samples + s * kSampleStride + c) - centre;
        const Vec<T> b = hn::Load(d, samples_ + s * kSampleStride + c) - centre;
        margin += (a - b) * (a - b) - hn::Set(d, guard_) * (a * a + b * b);
      }
      margins[s] += hn::ReduceSum(d, margin);
    }
  }
  const auto cancelled =
      std::ranges::count_if(margins, [&](T margin) { return !(margin > least_square_); });
  return cancelled * kPairsPerRepair <= kCentreSamples;
}

template <class T>
void ProductForm<T>::CentreRows(Rows<T> x, int row, int rows, int64_t k, int depth, T* centred,
                                int64_t stride) {
  const Tag<T> d;
  const T* const centre = centre_ + k;
  for (int i = 0; i < rows; ++i) {
    WideSquares<T> squares;
    ForEachVector<T>(depth, [&](int64_t c, auto count) {
      const Vec<T> value = LoadUpTo(d, x[i] + c, count) - hn::Load(d, centre + c);
      hn::Store(value, d, centred + i * stride + c);
      squares.Add(value);
    });
    x_norms_[row + i] = (k == 0 ? 0 : x_norms_[row + i]) + squares.Total();
  }
}

template <class T>
void ProductForm<T>::CentrePanels(T* panels, int columns, int64_t k, int depth) {
  const Tag<T> d;
  const Tag<double> wide;
  const T* const centre = centre_ + k;
  const int64_t padded = RoundUp(columns, kPanelWidth<T>);
  if (k == 0) std::fill_n(y_norms_, padded, 0.0);
  for (int64_t j = 0; j < padded; j += kPanelWidth<T>) {
    WideSquares<T> squares[kPanelVectors];
    for (int64_t c = 0; c < depth; ++c) {
      T* const values = panels + j * depth + c * kPanelWidth<T>;
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        const Vec<T> value = hn::Load(d, values + v * kLanes<T>) - hn::Set(d, centre[c]);
        hn::Store(value, d, values + v * kLanes<T>);
        squares[v].Add(value);
      }
    }
    double* norms = y_norms_ + j;
    for (const WideSquares<T>& square : squares) {
      for (const Vec<double> sum : square.sums) {
        hn::Store(hn::Load(wide, norms) + sum, wide, norms);
        norms += kLanes<double>;
      }
    }
  }
  if (k + depth == depth_) std::copy_n(y_norms_, padded, rounded_y_norms_);
}

template <class T>
void ProductForm<T>::SumStrip(const StripTask<T>& task) {
  CALIPERS_ISA::SumStrip(Product{}, task);
}

template <class T>
int ProductForm<T>::Expand(int row, int begin, int end, T* dots) const {
  const Tag<T> d;
  const Vec<T> x = hn::Set(d, x_norm(row));
  const T* const y = rounded_y_norms_ + begin;
  T* const values = dots + begin;
  size_t trusted = 0;
  ForEachVector<T>(end - begin, [&](int64_t j, auto count) {
    const Vec<T> norms = x + hn::Load(d, y + j);
    const Vec<T> square = hn::NegMulAdd(hn::Set(d, 2), hn::Load(d, values + j), norms);
    const auto sound =
        hn::And(square > hn::MulAdd(norms, hn::Set(d, guard_), hn::Set(d, least_square_)),
                hn::FirstN(d, count));
    hn::Store(hn::IfThenElse(sound, square, hn::NaN(d)), d, values + j);
    trusted += hn::CountTrue(d, sound);
  });
  return end - begin - static_cast<int>(trusted);
}

template class ProductForm<float>;
template class ProductForm<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

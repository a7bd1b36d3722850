#include "cpu/pairs/product_form.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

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

}  // namespace

template <class T>
ProductForm<T>::ProductForm(const Pairs& pairs, const Centre<T>& centre, int x_rows, int y_rows,
                            Arena& arena)
    : centre_(centre),
      depth_(pairs.depth),
      guard_(pairs.traits.norm_degree == 1 ? kRootedGuard : kSquaredGuard),
      least_square_(LeastPackedProduct(pairs)),
      x_norms_(arena.Take<double>(x_rows)),
      y_norms_(arena.Take<double>(RoundUp(y_rows, kPanelWidth<T>))),
      rounded_y_norms_(arena.Take<T>(RoundUp(y_rows, kPanelWidth<T>))) {}

template <class T>
Rows<T> ProductForm<T>::CentreRows(Rows<T> x, int row, int rows, int64_t k, int depth, T* centred,
                                   int64_t stride) {
  const Tag<T> d;
  const T* const centre = centre_.values() + k;
  for (int i = 0; i < rows; ++i) {
    WideSquares<T> squares;
    ForEachVector<T>(depth, [&](int64_t c, auto count) {
      const Vec<T> value = LoadUpTo(d, x[i] + c, count) - hn::Load(d, centre + c);
      hn::Store(value, d, centred + i * stride + c);
      squares.Add(value);
    });
    x_norms_[row + i] = (k == 0 ? 0 : x_norms_[row + i]) + squares.Total();
  }
  return {centred, stride};
}

template <class T>
void ProductForm<T>::CentrePanels(T* panels, int y_rows, int64_t k, int depth) {
  const Tag<T> d;
  const Tag<double> wide;
  const T* const centre = centre_.values() + k;
  const int64_t padded = RoundUp(y_rows, kPanelWidth<T>);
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

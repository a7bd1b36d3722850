#include "cpu/reduce/term_kernels.h"

#include "cpu/pairs/micro/single_pairs.h"
#include "math/reductions.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

template <class T, class Count>
HWY_INLINE auto IsLeftOut(const TermRow<T>& row, int64_t j, Count count) {
  return LoadUpTo(Tag<T>(), row.offsets + j, count) == hn::Neg(hn::Inf(Tag<T>()));
}

// This is minus infinity for a point that is left out, even if its distance is NaN.
template <class T, class Count>
HWY_INLINE Vec<T> ExponentAt(const TermRow<T>& row, int64_t j, Count count) {
  const Tag<T> d;
  const Vec<T> offset = LoadUpTo(d, row.offsets + j, count);
  return hn::IfThenElse(
      IsLeftOut(row, j, count), offset,
      hn::NegMulAdd(hn::Load(d, row.distances + j), hn::Set(d, row.factor), offset));
}

template <class T, class Terms>
class KernelsOf final : public TermKernels<T> {
  static constexpr bool kInLogs = std::is_same_v<Terms, math::LogSumExp>;

 public:
  void Evaluate(const TermRow<T>& given, T* terms) const override {
    const TermRow<T> row = given;
    ForEachVector<T>(row.count, [&](int64_t j, auto count) __attribute__((always_inline)) {
      hn::Store(Terms::Term(ArgumentAt(row, j, count)), Tag<T>(), terms + j);
    });
  }

  void Weigh(const TermRow<T>& given, const T* products, T* terms, T* weights,
             Vec<T>& moment) const override {
    const Tag<T> d;
    const TermRow<T> row = given;
    Vec<T> moments = hn::Zero(d);
    ForEachVector<T>(row.count, [&](int64_t j, auto count) __attribute__((always_inline)) {
      const Vec<T> t = ArgumentAt(row, j, count), product = LoadUpTo(d, products + j, count);
      const Vec<T> term = hn::IfThenZeroElse(IsLeftOut(row, j, count), Terms::Term(t));
      const Vec<T> weight = hn::IfThenZeroElse(product == hn::Zero(d), product * Terms::Weight(t));
      const Vec<T> lever = kInLogs ? hn::Load(d, row.distances + j) : t;
      const Vec<T> turned = Terms::kFormula == Formula::kEuclidean ? weight * t : weight;
      moments = hn::IfThenElse(weight == hn::Zero(d), moments, hn::MulAdd(turned, lever, moments));
      hn::Store(term, d, terms + j);
      hn::Store(weight, d, weights + j);
    });
    moment += moments;
  }

 private:
  template <class Count>
  static HWY_INLINE Vec<T> ArgumentAt(const TermRow<T>& row, int64_t j, Count count) {
    const Tag<T> d;
    if constexpr (kInLogs) return hn::Set(d, -row.own_offset) - ExponentAt(row, j, count);
    return hn::Load(d, row.distances + j) * hn::Set(d, row.factor);
  }
};

template <int kColumns, class T>
HWY_INLINE void AddSomeProducts(const T* const* terms, int count, Rows<T> columns, T* totals,
                                T* errors) {
  const Tag<T> d;
  constexpr int kSums = kColumns * kStripRows;
  Vec<T> tile[kSums];
#pragma GCC unroll 24
  for (Vec<T>& sum : tile) sum = hn::Zero(d);
  ForEachVector<T>(count, [&](int64_t j, auto lanes) __attribute__((always_inline)) {
    Vec<T> values[kColumns];
#pragma GCC unroll 4
    for (int c = 0; c < kColumns; ++c) values[c] = InRegister(LoadUpTo(d, columns[c] + j, lanes));
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i) {
      const Vec<T> term = InRegister(LoadUpTo(d, terms[i] + j, lanes));
#pragma GCC unroll 4
      for (int c = 0; c < kColumns; ++c)
        tile[c * kStripRows + i] = hn::MulAdd(term, values[c], tile[c * kStripRows + i]);
    }
  });
  // An array that is passed on would be stored at each step above.
  Vec<T> partial[kSums];
#pragma GCC unroll 24
  for (int t = 0; t < kSums; ++t) partial[t] = InRegister(tile[t]);
  ForEachVector<T>(kSums, [&](int64_t t, auto lanes) {
    Vec<T> total = LoadUpTo(d, totals + t, lanes), error = LoadUpTo(d, errors + t, lanes);
    math::AddCompensated(CombinePartialSums<T, true>(partial + t, lanes), total, error);
    StoreUpTo(total, d, totals + t, lanes);
    StoreUpTo(error, d, errors + t, lanes);
  });
}

}  // namespace

template <class T>
std::unique_ptr<const TermKernels<T>> TermKernels<T>::Make(Reduction reduction) {
  return math::VisitReduction(reduction,
                              []<class Terms>(Terms) -> std::unique_ptr<const TermKernels> {
                                return std::make_unique<KernelsOf<T, Terms>>();
                              });
}

template <class T>
T PeakOf(const TermRow<T>& row) {
  const Tag<T> d;
  Vec<T> peak = hn::Neg(hn::Inf(d)), other = peak;
  ForEachVector<T>(row.count, [&](int64_t j, auto count) __attribute__((always_inline)) {
    // Two maxima take turns, so that neither waits for the last step.
    peak = std::exchange(
        other, hn::MaskedMaxOr(peak, hn::FirstN(d, count), ExponentAt(row, j, count), peak));
  });
  return hn::ReduceMax(d, hn::Max(peak, other));
}

template <class T>
void AddProducts(Rows<T> terms, int rows, int count, Rows<T> columns, int64_t width, T* totals,
                 T* errors) {
  const T* strip[kStripRows];
  for (int i = 0; i < kStripRows; ++i) strip[i] = terms[std::min(i, rows - 1)];
  for (int64_t c = 0; c < width;) {
    const auto add = [&](auto some) __attribute__((always_inline)) {
      AddSomeProducts<some>(strip, count, Rows<T>{columns[c], columns.stride},
                            totals + c * kStripRows, errors + c * kStripRows);
      c += some;
    };
    if (width - c >= kPanelVectors) {
      add(std::integral_constant<int, kPanelVectors>());
      Worked(int64_t{kPanelVectors} * kStripRows * count);
    } else if (width - c >= 2) {
      add(std::integral_constant<int, 2>());
    } else {
      add(std::integral_constant<int, 1>());
    }
  }
}

template <class T>
void MultiplyValues(const T* own, int64_t own_stride, Rows<T> columns, int64_t width, int count,
                    T* products) {
  const Tag<T> d;
  constexpr int kVectors = 8;
  static_assert(kGradientBlock % (kVectors * kLanes<T>) == 0);
  for (int j = 0; j < count; j += kVectors * kLanes<T>) {
    Vec<T> sums[kVectors];
#pragma GCC unroll 8
    for (Vec<T>& sum : sums) sum = hn::Zero(d);
    for (int64_t c = 0; c < width; ++c) {
      const Vec<T> value = hn::Set(d, own[c * own_stride]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(value, hn::LoadU(d, columns[c] + j + v * kLanes<T>), sums[v]);
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hn::Store(sums[v], d, products + j + v * kLanes<T>);
  }
  if (width * count > kWorkPerReport) Worked(width * count);
}

template class TermKernels<float>;
template class TermKernels<double>;
template float PeakOf(const TermRow<float>&);
template double PeakOf(const TermRow<double>&);
template void AddProducts(Rows<float>, int, int, Rows<float>, int64_t, float*, float*);
template void AddProducts(Rows<double>, int, int, Rows<double>, int64_t, double*, double*);
template void MultiplyValues(const float*, int64_t, Rows<float>, int64_t, int, float*);
template void MultiplyValues(const double*, int64_t, Rows<double>, int64_t, int, double*);

}  // namespace calipers::cpu::CALIPERS_ISA

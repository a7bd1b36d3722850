#include "cpu/reduce/term_kernels.h"

#include "cpu/pairs/micro/single_pairs.h"
#include "math/reductions.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// One vector of the other side's offsets. Lanes past the points are left out too.
template <class T>
struct Offsets {
  template <class Count>
  HWY_INLINE Offsets(const T* from, Count count)
      : values(hn::IfThenElse(hn::FirstN(Tag<T>(), count), LoadUpTo(Tag<T>(), from, count),
                              hn::Neg(hn::Inf(Tag<T>())))),
        present(hn::Not(values == hn::Neg(hn::Inf(Tag<T>())))) {}

  Vec<T> values;
  hn::Mask<Tag<T>> present;  // A NaN is present, though `!=` is false for it on some targets.
};

// Calls body(place, t) for each vector of pairs. An exponential needs most registers for its
// constants, so a plain loop that does little else is faster than one over several rows.
template <class T, class Body>
HWY_INLINE void ForEachArgument(const TermStrip<T> strip, const Body& body) {
  const Tag<T> d;
  const Vec<T> factor = hn::Set(d, strip.factor);
  for (int i = 0; i < strip.rows; ++i) {
    const Vec<T> shift = hn::Set(d, strip.shifts[i]);
    const int64_t first = i * strip.numbers.stride;
    for (int64_t at = first; at < first + strip.count; at += kLanes<T>)
      body(at, hn::MulAdd(hn::Load(d, strip.numbers.data + at), factor, shift));
  }
}

template <class T, class Terms>
class TermKernelsOf final : public TermKernels<T> {
 public:
  void Evaluate(const TermStrip<T>& strip, T* terms, T* weights) const override {
    const Tag<T> d;
    if (weights == nullptr) {
      return ForEachArgument(strip, [=](int64_t at, Vec<T> t) CALIPERS_INLINE_LAMBDA {
        hn::Store(Terms::Term(t), d, terms + at);
      });
    }
    ForEachArgument(strip, [=](int64_t at, Vec<T> t) CALIPERS_INLINE_LAMBDA {
      const Vec<T> term = Terms::Term(t), weight = Terms::Weight(t);
      hn::Store(term, d, terms + at);
      hn::Store(weight, d, weights + at);
    });
  }
};

// Where a strip lacks rows, its last one stands in for them.
template <class T>
HWY_INLINE std::array<int64_t, kStripRows> RowStartsOf(const TermStrip<T>& strip) {
  std::array<int64_t, kStripRows> starts;
  for (int i = 0; i < kStripRows; ++i)
    starts[i] = std::min(i, strip.rows - 1) * strip.numbers.stride;
  return starts;
}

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
                                return std::make_unique<TermKernelsOf<T, Terms>>();
                              });
}

template <class T>
std::array<T, kStripRows> FindExponents(TermStrip<T>& strip, const T* offsets, T* exponents) {
  const Tag<T> d;
  const auto starts = RowStartsOf(strip);
  const T* const distances = std::exchange(strip.numbers.data, exponents);
  const Vec<T> factor = hn::Set(d, std::exchange(strip.factor, T{-1}));
  Vec<T> largest[kStripRows];
  for (Vec<T>& lanes : largest) lanes = hn::Neg(hn::Inf(d));
  ForEachVector<T>(strip.count, [&](int64_t j, auto count) CALIPERS_INLINE_LAMBDA {
    const Offsets<T> others(offsets + j, count);
    Vec<T> found[kStripRows];
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i)
      found[i] = hn::NegMulAdd(hn::Load(d, distances + starts[i] + j), factor, others.values);
    if (HWY_UNLIKELY(!hn::AllTrue(d, others.present))) {  // Their distances may be NaN.
#pragma GCC unroll 6
      for (Vec<T>& exponent : found)
        exponent = hn::IfThenElse(others.present, exponent, others.values);
    }
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i) {
      hn::Store(found[i], d, exponents + starts[i] + j);
      largest[i] = hn::Max(found[i], largest[i]);
    }
  });
  std::array<T, kStripRows> peaks;
#pragma GCC unroll 6
  for (int i = 0; i < kStripRows; ++i) peaks[i] = hn::ReduceMax(d, largest[i]);
  return peaks;
}

template <class T>
void FindPulls(const TermStrip<T>& strip, const StripValues<T>& values, const T* offsets, T* terms,
               T* weights) {
  const Tag<T> d;
  const auto [own, others, width] = values;
  const int rows = strip.rows;
  const int64_t stride = strip.numbers.stride;
  ForEachVector<T>(strip.count, [&](int64_t j, auto count) CALIPERS_INLINE_LAMBDA {
    Vec<T> products[kStripRows];
#pragma GCC unroll 6
    for (Vec<T>& product : products) product = hn::Zero(d);
    for (int64_t c = 0; c < width; ++c) {
      const Vec<T> other = hn::LoadU(d, others[c] + j);
#pragma GCC unroll 6
      for (int i = 0; i < kStripRows; ++i)
        products[i] = hn::MulAdd(hn::Set(d, own[c][i]), other, products[i]);
    }
    const auto present = Offsets<T>(offsets + j, count).present;
    if (HWY_UNLIKELY(!hn::AllTrue(d, present))) {
#pragma GCC unroll 6
      for (Vec<T>& product : products) product = hn::IfThenElseZero(present, product);
      for (T* term = terms + j; term < terms + rows * stride; term += stride)
        hn::Store(hn::IfThenElseZero(present, hn::Load(d, term)), d, term);
    }
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i) {
      if (i == rows) break;
      T* const weight = weights + i * stride + j;
      hn::Store(hn::IfThenZeroElse(products[i] == hn::Zero(d), products[i] * hn::Load(d, weight)),
                d, weight);
    }
  });
  if (width * strip.count > kWorkPerReport) Worked(kStripRows * width * strip.count);
}

template <class T>
T SumMoments(const TermStrip<T>& strip, const T* pulls, bool squares) {
  const Tag<T> d;
  Vec<T> sum = hn::Zero(d);
  ForEachArgument(strip, [&](int64_t at, Vec<T> t) CALIPERS_INLINE_LAMBDA {
    const Vec<T> pull = hn::Load(d, pulls + at);
    sum += hn::IfThenZeroElse(pull == hn::Zero(d), (squares ? pull * t : pull) * t);
  });
  return hn::ReduceSum(d, sum);
}

template <class T>
void AddProducts(Rows<T> terms, int rows, int count, Rows<T> columns, int64_t width, T* totals,
                 T* errors) {
  const T* strip[kStripRows];
  for (int i = 0; i < kStripRows; ++i) strip[i] = terms[std::min(i, rows - 1)];
  int64_t c = 0;
  while (c < width) {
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
void AddMirroredProducts(Rows<T> terms, int rows, int count, const T* values, T* sums) {
  const Tag<T> d;
  ForEachVector<T>(count, [&](int64_t j, auto lanes) {
    Vec<T> sum = hn::Zero(d);
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i) {
      if (i < rows) sum = hn::MulAdd(LoadUpTo(d, terms[i] + j, lanes), hn::Set(d, values[i]), sum);
    }
    StoreUpTo(LoadUpTo(d, sums + j, lanes) + sum, d, sums + j, lanes);
  });
}

template class TermKernels<float>;
template class TermKernels<double>;
template std::array<float, kStripRows> FindExponents(TermStrip<float>&, const float*, float*);
template std::array<double, kStripRows> FindExponents(TermStrip<double>&, const double*, double*);
template void FindPulls(const TermStrip<float>&, const StripValues<float>&, const float*, float*,
                        float*);
template void FindPulls(const TermStrip<double>&, const StripValues<double>&, const double*,
                        double*, double*);
template float SumMoments(const TermStrip<float>&, const float*, bool);
template double SumMoments(const TermStrip<double>&, const double*, bool);
template void AddProducts(Rows<float>, int, int, Rows<float>, int64_t, float*, float*);
template void AddProducts(Rows<double>, int, int, Rows<double>, int64_t, double*, double*);
template void AddMirroredProducts(Rows<float>, int, int, const float*, float*);
template void AddMirroredProducts(Rows<double>, int, int, const double*, double*);

}  // namespace calipers::cpu::CALIPERS_ISA

#include "cpu/reduce/term_kernels.h"

#include "cpu/pairs/micro/single_pairs.h"
#include "math/reductions.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// One vector of the other side's points, as all rows of a strip see it.
template <class T>
struct Others {
  template <class Count>
  HWY_INLINE Others(const TermStrip<T>& strip, int64_t j, Count count)
      : offsets(hn::IfThenElse(hn::FirstN(Tag<T>(), count),
                               LoadUpTo(Tag<T>(), strip.offsets + j, count),
                               hn::Neg(hn::Inf(Tag<T>())))),
        present(offsets != hn::Neg(hn::Inf(Tag<T>()))) {}

  // This is minus infinity for a point that is left out, even if its distance is NaN.
  HWY_INLINE Vec<T> Exponents(Vec<T> distances, T factor) const {
    return hn::IfThenElse(present, hn::NegMulAdd(distances, hn::Set(Tag<T>(), factor), offsets),
                          offsets);
  }

  Vec<T> offsets;
  hn::Mask<Tag<T>> present;
};

// Calls store(place, compute(row, place, others)) for each vector of pairs. An exponential is a
// long chain of steps, so the rows of a whole strip are computed before any is stored, and their
// chains overlap.
template <class T, class Compute, class Store>
HWY_INLINE void ForEachInStrip(const TermStrip<T>& strip, const Compute& compute,
                               const Store& store) {
  const int64_t stride = strip.distances.stride;
  const auto run =
      [&]<int kRows>(int first, std::integral_constant<int, kRows>) __attribute__((always_inline)) {
        ForEachVector<T>(strip.count, [&](int64_t j, auto count) __attribute__((always_inline)) {
          const Others<T> others(strip, j, count);
          decltype(compute(0, 0, others)) results[kRows];
#pragma GCC unroll 6
          for (int i = 0; i < kRows; ++i)
            results[i] = compute(first + i, (first + i) * stride + j, others);
#pragma GCC unroll 6
          for (int i = 0; i < kRows; ++i) store((first + i) * stride + j, results[i]);
        });
      };
  if (strip.rows == kStripRows) return run(0, std::integral_constant<int, kStripRows>());
  for (int i = 0; i < strip.rows; ++i) run(i, std::integral_constant<int, 1>());
}

template <class T, class Terms>
class TermKernelsOf final : public TermKernels<T> {
  static constexpr bool kInLogs = std::is_same_v<Terms, math::LogSumExp>;

 public:
  void Evaluate(const TermStrip<T>& given, T* terms) const override {
    const Tag<T> d;
    const TermStrip<T> strip = given;
    ForEachInStrip(
        strip,
        [&](int i, int64_t at, const Others<T>& others) __attribute__((always_inline)) {
          const Vec<T> distance = hn::Load(d, strip.distances.data + at);
          return Terms::Term(ArgumentOf(strip, i, distance, others));
        },
        [&](int64_t at, Vec<T> term)
            __attribute__((always_inline)) { hn::Store(term, d, terms + at); });
  }

  T Weigh(const TermStrip<T>& given, T* terms, T* pulls) const override {
    const Tag<T> d;
    const TermStrip<T> strip = given;
    Vec<T> moment = hn::Zero(d);
    ForEachInStrip(
        strip,
        [&](int i, int64_t at, const Others<T>& others) __attribute__((always_inline)) {
          const Vec<T> distance = hn::Load(d, strip.distances.data + at),
                       product = hn::Load(d, pulls + at);
          const Vec<T> t = ArgumentOf(strip, i, distance, others);
          const Vec<T> pull = hn::IfThenElseZero(hn::And(others.present, product != hn::Zero(d)),
                                                 product * Terms::Weight(t));
          const Vec<T> turned = Terms::kFormula == Formula::kEuclidean ? pull * t : pull;
          moment += hn::IfThenElseZero(pull != hn::Zero(d), turned * (kInLogs ? distance : t));
          return Weighed{hn::IfThenElseZero(others.present, Terms::Term(t)), pull};
        },
        [&](int64_t at, Weighed weighed) __attribute__((always_inline)) {
          hn::Store(weighed.term, d, terms + at);
          hn::Store(weighed.pull, d, pulls + at);
        });
    return hn::ReduceSum(d, moment);
  }

 private:
  struct Weighed {
    Vec<T> term, pull;
  };

  static HWY_INLINE Vec<T> ArgumentOf(const TermStrip<T>& strip, int i, Vec<T> distance,
                                      const Others<T>& others) {
    const Tag<T> d;
    if constexpr (!kInLogs) return distance * hn::Set(d, strip.factor);
    return hn::Set(d, -strip.own_offsets[i]) - others.Exponents(distance, strip.factor);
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
                                return std::make_unique<TermKernelsOf<T, Terms>>();
                              });
}

template <class T>
std::array<T, kStripRows> PeaksOf(const TermStrip<T>& strip) {
  const Tag<T> d;
  Vec<T> lanes[kStripRows];
  const T* rows[kStripRows];
  for (int i = 0; i < kStripRows; ++i) {
    lanes[i] = hn::Neg(hn::Inf(d));
    rows[i] = strip.distances[std::min(i, strip.rows - 1)];
  }
  ForEachVector<T>(strip.count, [&](int64_t j, auto count) __attribute__((always_inline)) {
    const Others<T> others(strip, j, count);
#pragma GCC unroll 6
    for (int i = 0; i < kStripRows; ++i)
      lanes[i] = hn::Max(others.Exponents(hn::Load(d, rows[i] + j), strip.factor), lanes[i]);
  });
  std::array<T, kStripRows> peaks;
#pragma GCC unroll 6
  for (int i = 0; i < kStripRows; ++i) peaks[i] = hn::ReduceMax(d, lanes[i]);
  return peaks;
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
template std::array<float, kStripRows> PeaksOf(const TermStrip<float>&);
template std::array<double, kStripRows> PeaksOf(const TermStrip<double>&);
template void AddProducts(Rows<float>, int, int, Rows<float>, int64_t, float*, float*);
template void AddProducts(Rows<double>, int, int, Rows<double>, int64_t, double*, double*);
template void AddMirroredProducts(Rows<float>, int, int, const float*, float*);
template void AddMirroredProducts(Rows<double>, int, int, const double*, double*);
template void MultiplyValues(const float*, int64_t, Rows<float>, int64_t, int, float*);
template void MultiplyValues(const double*, int64_t, Rows<double>, int64_t, int, double*);

}  // namespace calipers::cpu::CALIPERS_ISA

#include "cpu/pairs/codes.h"

#include "cpu/pairs/micro/single_pairs.h"
#include "cpu/pairs/row_kind.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using V = Vec<float>;
using Integers = Vec<int32_t>;
constexpr int kFloatLanes = kLanes<float>;

constexpr float kLargestCode = 127;
// Between these, a row's largest coordinate keeps all that is computed from it in the normal range.
// A smaller row is rounded to zero, and a larger one gets no codes.
constexpr float kLeastCoded = 0x1p-40F;
constexpr float kMostCoded = 0x1p50F;
// The squares of a row's errors lose less than this by underflow.
constexpr float kLostSquares = 0x1p-110F;

// The lanes past `count` are zero.
template <class T, class Count>
HWY_INLINE V LoadCentred(const T* row, const T* centre, Count count) {
  const Tag<T> d;
  if constexpr (std::is_same_v<T, float>) {
    return LoadUpTo(d, row, count) - hn::LoadU(d, centre);
  } else {
    const hn::Rebind<float, Tag<T>> half;
    const auto part = [&](int first) {
      if (count <= first) return hn::Zero(half);
      const Vec<T> values = count >= first + kLanes<T> ? hn::LoadU(d, row + first)
                                                       : hn::LoadN(d, row + first, count - first);
      return hn::DemoteTo(half, values - hn::LoadU(d, centre + first));
    };
    return hn::Combine(Tag<float>(), part(kLanes<T>), part(0));
  }
}

// Calls body(column, first, second) with two vectors of a row less the centre.
template <class T, class Body>
HWY_INLINE void ForEachCentred(const T* row, const T* centre, int64_t depth, const Body& body) {
  const auto load = [&](int64_t k, auto count) __attribute__((always_inline)) {
    return LoadCentred(row + k, centre + k, count);
  };
  int64_t k = 0;
  for (; k + 2 * kFloatLanes <= depth; k += 2 * kFloatLanes) {
    body(k, load(k, kFullVector<float>), load(k + kFloatLanes, kFullVector<float>));
  }
  if (k + kFloatLanes < depth) {
    body(k, load(k, kFullVector<float>), load(k + kFloatLanes, depth - k - kFloatLanes));
  } else if (k < depth) {
    body(k, load(k, depth - k), hn::Zero(Tag<float>()));
  }
}

// Adding this rounds to a whole number, which is left in the low bits.
HWY_INLINE V Rounder() { return hn::Set(Tag<float>(), 0x1.8p23F); }

HWY_INLINE Vec<int16_t> CodesOf(V first, V second) {
  const Tag<int16_t> shorts;
  return EvenLanes(hn::BitCast(shorts, first), hn::BitCast(shorts, second));
}

template <bool kRaised>
HWY_INLINE void StoreCodes(Vec<int16_t> codes, int8_t* to) {
  const hn::Rebind<int8_t, Tag<int16_t>> bytes;
  const auto narrow = hn::DemoteTo(bytes, codes);
  hn::StoreU(kRaised ? hn::Xor(narrow, hn::Set(bytes, -CodeLayout::kRaise)) : narrow, bytes, to);
}

// The next rows arrive while these are coded, two vectors of columns at a time.
template <class T>
HWY_INLINE void PrefetchColumns(const Matrix points, int row, int64_t column) {
  const std::byte* const first = points.Shifted(row * points.row_stride + column).data;
  for (int64_t at = 0; at < 2 * kFloatLanes * int64_t{sizeof(T)}; at += kCacheLine)
    __builtin_prefetch(first + at, 0, 2);
}

template <bool kAdditive, class Lanes>
HWY_INLINE Lanes CombineEach(const Lanes (&vectors)[kFloatLanes]) {
  return ReduceEach<float>([&](int n) { return vectors[n]; },
                           [](Lanes left, Lanes right) {
                             if constexpr (kAdditive)
                               return EvenLanes(left, right) + OddLanes(left, right);
                             return hn::Max(EvenLanes(left, right), OddLanes(left, right));
                           });
}

}  // namespace

template <class T>
Coder<T>::Coder(const Pairs& pairs, Arena& arena)
    : depth_(pairs.depth),
      stride_(RoundUp(depth_, 2 * kFloatLanes) / 4),
      layout_(pairs),
      of_products_(pairs.traits.sums_products),
      of_gaps_(pairs.traits.sums_gaps),
      packer_(pairs, kFloatLanes, arena),
      fetched_(arena.Take<T>(kFloatLanes * depth_)),
      ungrouped_(arena.Take<float>(kFloatLanes * stride_)) {}

template <class T>
void Coder<T>::CodeRows(const Matrix& points, int rows, const CodeOrigin<T>& origin, float* codes,
                        const RowFacts& facts, int32_t* sums) const {
  for (int i = 0; i < rows; i += kFloatLanes, codes += kFloatLanes * stride_) {
    const int count = std::min(rows - i, kFloatLanes);
    if (of_gaps_) {
      CodeSomeForGaps(points.From(i), count, origin, codes, facts.From(i));
    } else {
      CodeSome<true>(points.From(i), count, origin.centre, codes, facts.From(i), sums + i);
    }
  }
}

template <class T>
void Coder<T>::CodeGroups(const Matrix& points, int rows, const CodeOrigin<T>& origin,
                          float* groups) const {
  std::fill(groups + layout_.PlaceOf(rows & -CodeLayout::kGroupRows),
            groups + layout_.SizeOfRows(rows), 0.0F);
  for (int j = 0; j < rows; j += kFloatLanes) {
    const int count = std::min(rows - j, kFloatLanes);
    const auto group = [&]<class Word>(Word* place) {
      constexpr int kWords = std::is_same_v<Word, double> ? 2 : 1;
      CopyBlock(Matrix::Of(reinterpret_cast<Word*>(ungrouped_), stride_ / kWords).Transposed(),
                Matrix::Of(place, CodeLayout::kGroupRows), layout_.words / kWords, count);
    };
    const RowFacts facts = layout_.FactsAt(groups + layout_.PlaceOf(j));
    if (of_gaps_) {
      CodeSomeForGaps(points.From(j), count, origin, ungrouped_, facts);
      group(reinterpret_cast<double*>(groups + layout_.PlaceOfTwoWords(j)));
    } else {
      CodeSome<false>(points.From(j), count, origin.centre, ungrouped_, facts, nullptr);
      group(groups + layout_.PlaceOf(j));
    }
  }
}

template <class T>
void Coder<T>::CodeSomeForGaps(const Matrix& points, int rows, const CodeOrigin<T>& origin,
                               float* codes, const RowFacts& facts) const {
  const Tag<float> d;
  const bool in_range = origin.reach >= kLeastCoded && origin.reach <= kMostCoded;
  const V reach = hn::Set(d, in_range ? static_cast<float>(origin.reach) : 0);
  const V step = reach * hn::Set(d, 1 / kLargestCode);
  const V stretch = in_range ? hn::Set(d, kLargestCode) / reach : hn::Zero(d);
  const Rows<T> values = packer_.Fetch(points, 0, rows, depth_, fetched_, depth_);
  const Matrix source = points;
  V partial_errors[kFloatLanes];
  std::fill(partial_errors + rows, partial_errors + kFloatLanes, hn::Zero(d));
  for (int i = 0; i < rows; ++i) {
    auto* const out = reinterpret_cast<int8_t*>(codes + i * stride_);
    V errors = hn::Zero(d);
    const auto round = [&](V value) __attribute__((always_inline)) {
      const V held = hn::Clamp(value, hn::Neg(reach), reach);
      const V rounded = hn::MulAdd(held, stretch, Rounder());
      // The product is a NaN for a value that is not finite, and else 0.
      const V error = hn::Abs(hn::NegMulAdd(rounded - Rounder(), step, held));
      return std::pair(rounded, hn::MulAdd(value, hn::Zero(d), error));
    };
    ForEachCentred(values[i], origin.centre, depth_,
                   [&](int64_t k, V first, V second) __attribute__((always_inline)) {
                     const auto [a, a_error] = round(first);
                     const auto [b, b_error] = round(second);
                     errors += a_error + b_error;
                     StoreCodes<true>(CodesOf(a, b), out + k);
                     PrefetchColumns<T>(source, i + kFloatLanes, k);
                   });
    partial_errors[i] = errors;
  }
  // The factor covers the sum, and the steps' share the roundings of centring and of the bound.
  const V error = hn::MulAdd(CombineEach<true>(partial_errors), hn::Set(d, 1.001F),
                             step * hn::Set(d, 0x1p-12F * static_cast<float>(depth_)));
  hn::StoreU(step, d, facts.steps);
  hn::StoreU(hn::Zero(d), d, facts.errors);
  hn::StoreU(hn::Neg(error), d, facts.sizes);
  ForEachTrue(d, hn::IsNaN(error), [&](int i) {
    facts.sizes[i] = SizeWithoutCodes(Matrix::Of(const_cast<T*>(values[i]), 0));
  });
  Worked(kWorkPerCopiedValue * rows * depth_);
}

template <class T>
template <bool kOfX>
void Coder<T>::CodeSome(const Matrix& points, int rows, const T* centre, float* codes,
                        const RowFacts& facts, int32_t* sums) const {
  const Tag<float> d;
  const Tag<int32_t> integers;
  const Tag<int16_t> shorts;
  const int64_t depth = depth_, stride = stride_;
  packer_.Prepare(points, rows);
  const Rows<T> values = packer_.Fetch(points, 0, rows, depth, fetched_, depth);

  // Sizes are compared as integers, among which a NaN is the largest.
  const auto size_of = [&](V v) __attribute__((always_inline)) {
    const Integers size = hn::BitCast(integers, hn::Abs(v));
    if constexpr (!(kOfX && kAddsIn16Bits)) return size;
    return hn::Max(size, hn::BitCast(integers, hn::Abs(v + hn::Reverse2(d, v))));
  };
  Integers partial[kFloatLanes], partial_sums[kFloatLanes];
  V partial_errors[kFloatLanes];
  for (int i = rows; i < kFloatLanes; ++i) {
    partial[i] = partial_sums[i] = hn::Zero(integers);
    partial_errors[i] = hn::Zero(d);
  }
  for (int i = 0; i < rows; ++i) {
    Integers most = hn::Zero(integers);
    ForEachCentred(values[i], centre, depth,
                   [&](int64_t /*k*/, V first, V second) __attribute__((always_inline)) {
                     most = hn::Max(most, hn::Max(size_of(first), size_of(second)));
                   });
    partial[i] = most;
  }
  const V largest = hn::BitCast(d, CombineEach<false>(partial));
  const auto in_range = largest <= hn::Set(d, kMostCoded);
  const auto coded = hn::And(in_range, largest >= hn::Set(d, kLeastCoded));
  const V step = hn::IfThenElseZero(coded, largest * hn::Set(d, 1 / kLargestCode));
  HWY_ALIGN float stretches[kFloatLanes];
  hn::Store(hn::IfThenElseZero(coded, hn::Set(d, kLargestCode) / largest), d, stretches);
  hn::StoreU(step, d, facts.steps);

  const Matrix source = points;
  for (int i = 0; i < rows; ++i) {
    const V stretch = hn::Set(d, stretches[i]), own_step = hn::Set(d, facts.steps[i]);
    auto* const out = reinterpret_cast<int8_t*>(codes + i * stride);
    Integers squares = hn::Zero(integers), sum = squares;
    V errors = hn::Zero(d);
    ForEachCentred(
        values[i], centre, depth, [&](int64_t k, V first, V second) __attribute__((always_inline)) {
          const V rounder = Rounder();
          const V a = hn::MulAdd(first, stretch, rounder), b = hn::MulAdd(second, stretch, rounder);
          const V a_error = hn::NegMulAdd(a - rounder, own_step, first);
          const V b_error = hn::NegMulAdd(b - rounder, own_step, second);
          errors += hn::MulAdd(a_error, a_error, b_error * b_error);
          const auto both = CodesOf(a, b);
          squares += hn::WidenMulPairwiseAdd(integers, both, both);
          if constexpr (kOfX) sum += hn::WidenMulPairwiseAdd(integers, both, hn::Set(shorts, 1));
          StoreCodes<!kOfX>(both, out + k);
          PrefetchColumns<T>(source, i + kFloatLanes, k);
        });
    partial[i] = squares;
    partial_sums[i] = sum;
    partial_errors[i] = errors;
  }
  if constexpr (kOfX) hn::StoreU(CombineEach<true>(partial_sums), integers, sums);
  const V square = hn::ConvertTo(d, CombineEach<true>(partial)) * step * step;
  const V length = hn::Sqrt(square);
  // The factor covers the sum of the squares, and the length's share the roundings of centring and
  // of each coordinate's error.
  const V error = hn::MulAdd(hn::Sqrt(CombineEach<true>(partial_errors) + hn::Set(d, kLostSquares)),
                             hn::Set(d, 1.001F), length * hn::Set(d, 0x1p-21F));
  hn::StoreU(hn::IfThenElseZero(in_range, error), d, facts.errors);
  hn::StoreU(of_products_ ? length : square, d, facts.sizes);
  ForEachTrue(d, hn::Not(in_range), [&](int i) {
    facts.sizes[i] = SizeWithoutCodes(Matrix::Of(const_cast<T*>(values[i]), 0));
  });
  Worked(kWorkPerCopiedValue * rows * depth);
}

template <class T>
float Coder<T>::SizeWithoutCodes(const Matrix& row) const {
  using Limits = std::numeric_limits<float>;
  const RowKind kind = KindOfRow<T>(row, depth_, nullptr);
  if (of_products_) return kind.has_nan ? -Limits::infinity() : Limits::infinity();
  // This outweighs the size of any coded row, and yet leaves an infinite one infinite.
  return kind.has_nan || kind.has_infinity ? Limits::infinity() : Limits::lowest() / 4;
}

template class Coder<float>;
template class Coder<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

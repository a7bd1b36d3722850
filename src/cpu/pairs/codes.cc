#include "cpu/pairs/codes.h"

#include "cpu/pairs/micro/single_pairs.h"
#include "cpu/pairs/row_kind.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using V = Vec<float>;
using Integers = Vec<int32_t>;
constexpr int kWidth = kLanes<float>;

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
  for (; k + 2 * kWidth <= depth; k += 2 * kWidth) {
    body(k, load(k, kFullVector<float>), load(k + kWidth, kFullVector<float>));
  }
  if (k + kWidth < depth) {
    body(k, load(k, kFullVector<float>), load(k + kWidth, depth - k - kWidth));
  } else if (k < depth) {
    body(k, load(k, depth - k), hn::Zero(Tag<float>()));
  }
}

template <bool kAdditive, class Lanes>
HWY_INLINE Lanes CombineEach(const Lanes (&vectors)[kWidth]) {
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
      stride_(RoundUp(depth_, 2 * kWidth) / 4),
      of_products_(pairs.traits.sums_products),
      packer_(pairs, kWidth, arena),
      fetched_(arena.Take<T>(kWidth * depth_)),
      ungrouped_(arena.Take<float>(kWidth * stride_)) {}

template <class T>
void Coder<T>::CodeRows(const Matrix& points, int rows, const T* centre, float* codes,
                        const RowFacts& facts, int32_t* sums) const {
  for (int i = 0; i < rows; i += kWidth) {
    CodeSome<true>(points.From(i), std::min(rows - i, kWidth), centre, codes + i * stride_,
                   facts.From(i), sums + i);
  }
}

template <class T>
void Coder<T>::CodeGroups(const Matrix& points, int rows, const T* centre, float* groups) const {
  const CodeLayout layout(depth_);
  std::fill(groups + layout.PlaceOf(rows & -CodeLayout::kGroupRows),
            groups + layout.SizeOfRows(rows), 0.0F);
  for (int j = 0; j < rows; j += kWidth) {
    const int count = std::min(rows - j, kWidth);
    float* const place = groups + layout.PlaceOf(j);
    CodeSome<false>(points.From(j), count, centre, ungrouped_, layout.FactsAt(place), nullptr);
    CopyBlock(Matrix::Of(ungrouped_, stride_).Transposed(),
              Matrix::Of(place, CodeLayout::kGroupRows), layout.words, count);
  }
}

template <class T>
template <bool kOfX>
void Coder<T>::CodeSome(const Matrix& points, int rows, const T* centre, float* codes,
                        const RowFacts& facts, int32_t* sums) const {
  const Tag<float> d;
  const Tag<int32_t> integers;
  const Tag<int16_t> shorts;
  const hn::Rebind<int8_t, Tag<int16_t>> bytes;
  const int64_t depth = depth_, stride = stride_;
  packer_.Prepare(points, rows);
  const Rows<T> values = packer_.Fetch(points, 0, rows, depth, fetched_, depth);

  // Sizes are compared as integers, among which a NaN is the largest.
  const auto size_of = [&](V v) __attribute__((always_inline)) {
    const Integers size = hn::BitCast(integers, hn::Abs(v));
    if constexpr (!(kOfX && kAddsIn16Bits)) return size;
    return hn::Max(size, hn::BitCast(integers, hn::Abs(v + hn::Reverse2(d, v))));
  };
  Integers partial[kWidth], partial_sums[kWidth];
  V partial_errors[kWidth];
  for (int i = rows; i < kWidth; ++i) {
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
  HWY_ALIGN float stretches[kWidth];
  hn::Store(hn::IfThenElseZero(coded, hn::Set(d, kLargestCode) / largest), d, stretches);
  hn::StoreU(step, d, facts.steps);

  const int64_t size = SizeOf(points.dtype), row_bytes = points.row_stride * size;
  for (int i = 0; i < rows; ++i) {
    const V stretch = hn::Set(d, stretches[i]), own_step = hn::Set(d, facts.steps[i]);
    const std::byte* const next = points.data + (i + kWidth) * row_bytes;
    auto* const out = reinterpret_cast<int8_t*>(codes + i * stride);
    Integers squares = hn::Zero(integers), sum = squares;
    V errors = hn::Zero(d);
    ForEachCentred(
        values[i], centre, depth, [&](int64_t k, V first, V second) __attribute__((always_inline)) {
          // Adding this rounds to a whole number, which is left in the low bits.
          const V rounder = hn::Set(d, 0x1.8p23F);
          const V a = hn::MulAdd(first, stretch, rounder), b = hn::MulAdd(second, stretch, rounder);
          const V a_error = hn::NegMulAdd(a - rounder, own_step, first);
          const V b_error = hn::NegMulAdd(b - rounder, own_step, second);
          errors += hn::MulAdd(a_error, a_error, b_error * b_error);
          const auto both = EvenLanes(hn::BitCast(shorts, a), hn::BitCast(shorts, b));
          squares += hn::WidenMulPairwiseAdd(integers, both, both);
          if constexpr (kOfX) sum += hn::WidenMulPairwiseAdd(integers, both, hn::Set(shorts, 1));
          const auto narrow = hn::DemoteTo(bytes, both);
          hn::StoreU(kOfX ? narrow : hn::Xor(narrow, hn::Set(bytes, -CodeLayout::kRaise)), bytes,
                     out + k);
          // The next rows arrive while these are coded.
          for (int64_t at = 0; at < 2 * kWidth * int64_t{sizeof(T)}; at += kCacheLine)
            __builtin_prefetch(next + k * size + at, 0, 2);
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

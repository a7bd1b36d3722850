#include "cpu/pairs/integer_form.h"

#include "cpu/pairs/micro/single_pairs.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using V = Vec<float>;
using Sums = Vec<int32_t>;
constexpr int kWidth = kLanes<float>;

// Each row is stretched to this length, so that no code and no sum of products overflows.
constexpr float kLength = 32000;
// A row shorter than this is rounded to zero.
constexpr float kLeastLength = 0x1p-40F;
constexpr float kArithmeticError = 0x1p-19F;

HWY_INLINE Sums AddProducts(Sums sums, V x, V y) {
#if HWY_TARGET <= HWY_AVX3
  // Highway has it only for a target that would leave out Cascade Lake. Suits checks for it.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(y.raw));
  return sums;
#else
  const Tag<int16_t> codes;
  return sums +
         hn::WidenMulPairwiseAdd(Tag<int32_t>(), hn::BitCast(codes, x), hn::BitCast(codes, y));
#endif
}

bool IntegersBeatFloats() {
#if HWY_TARGET <= HWY_AVX3
  return __builtin_cpu_supports("avx512vnni");
#else
  return HWY_ARCH_X86;  // NEON multiplies no more 16-bit integers at a time than floats.
#endif
}

struct IntegerProduct {
  static constexpr int kCost = 1;
  using Sum = Sums;

  HWY_INLINE Sums operator()(Sums sums, V x, V y, int64_t /*column*/) const {
    return AddProducts(sums, x, y);
  }

  HWY_INLINE V Decode(Sums sums, int row, int64_t j) const {
    const Tag<float> d;
    return hn::MulAdd(hn::ConvertTo(d, sums) * hn::Load(d, y_steps + j), hn::Set(d, x_factors[row]),
                      hn::Set(d, x_norms[row]) + hn::LoadU(d, y_norms + j));
  }

  const float* x_factors;
  const float* x_norms;
  const float* y_steps;
  const float* y_norms;
};

// Calls body(column, first, second) with two vectors of a row less the centre.
template <class Body>
HWY_INLINE void ForEachCentred(const float* row, const float* centre, int64_t depth,
                               const Body& body) {
  const Tag<float> d;
  const auto load = [&](int64_t k, auto count) {
    return LoadUpTo(d, row + k, count) - hn::Load(d, centre + k);
  };
  int64_t k = 0;
  for (; k + 2 * kWidth <= depth; k += 2 * kWidth) {
    body(k, load(k, kFullVector<float>), load(k + kWidth, kFullVector<float>));
  }
  if (k + kWidth < depth) {
    body(k, load(k, kFullVector<float>), load(k + kWidth, depth - k - kWidth));
  } else if (k < depth) {
    body(k, load(k, depth - k), hn::Zero(d));
  }
}

template <class T>
HWY_INLINE Vec<T> SumEach(const Vec<T> (&vectors)[kWidth], int count) {
  return ReduceEach<T>([&](int n) { return n < count ? vectors[n] : hn::Zero(Tag<T>()); },
                       MergeSums<true, Vec<T>>);
}

}  // namespace

bool IntegerForm::Suits(const Pairs& pairs) {
  return (pairs.traits.sums_squares || pairs.traits.sums_products) &&
         pairs.dtype != DType::kFloat64 && pairs.depth > 0 && pairs.depth <= kMaxIntegerDepth &&
         IntegersBeatFloats();
}

IntegerForm::CodedRows::CodedRows(Arena& arena, int64_t rows, int64_t stride)
    : codes(arena.Take<float>(rows * stride)),
      steps(arena.Take<float>(RoundUp(rows, kWidth))),
      norms(arena.Take<float>(RoundUp(rows, kWidth))) {}

IntegerForm::IntegerForm(const Pairs& pairs, const Centre<float>& centre, int x_rows, int y_rows,
                         Arena& arena)
    : centre_(centre),
      depth_(static_cast<int>(pairs.depth)),
      coded_depth_(static_cast<int>(CeilDiv(depth_, 2))),
      stride_(static_cast<int>(RoundUp(coded_depth_, kWidth))),
      of_differences_(pairs.traits.of_differences),
      packer_(pairs, kWidth, arena),
      fetched_(arena.Take<float>(kWidth * depth_)),
      unpacked_(arena.Take<float>(kWidth * stride_)),
      x_(arena, x_rows, stride_),
      y_(arena, RoundUp(y_rows, kPanelWidth<float>), coded_depth_) {}

Blur<float> IntegerForm::blur() const {
  // Each column moves by half a step. The rest covers the roundings of centring and stretching.
  const float displacement = 0.51F * std::sqrt(static_cast<float>(depth_)) / kLength;
  return {kArithmeticError, displacement, 1.2F * kLeastLength / displacement};
}

bool IntegerForm::Restart() {
  x_.coded = y_.coded = {};
  // Distances within a cluster spread over about 1 / sqrt(depth) of their size.
  const float moved = 4 * blur().displacement;
  return centre_.Separates(moved * moved * static_cast<float>(depth_) / 8 + 16 * kArithmeticError,
                           0x1p20F * kLeastLength * kLeastLength);
}

void IntegerForm::Encode(const Matrix& x, int x_rows, const Matrix& y, int y_rows) {
  if (const std::pair wanted(x, x_rows); std::exchange(x_.coded, wanted) != wanted) {
    for (int i = 0; i < x_rows; i += kWidth) {
      EncodeRows(x.From(i), std::min(x_rows - i, kWidth), x_.codes + int64_t{i} * stride_,
                 x_.steps + i, x_.norms + i);
    }
  }
  if (const std::pair wanted(y, y_rows); std::exchange(y_.coded, wanted) != wanted) {
    for (int j = 0; j < y_rows; j += kWidth) {
      const int count = std::min(y_rows - j, kWidth);
      EncodeRows(y.From(j), count, unpacked_, y_.steps + j, y_.norms + j);
      const int lane = j % kPanelWidth<float>;
      float* const panel = y_.codes + int64_t{j - lane} * coded_depth_;
      CopyBlock(Matrix::Of(unpacked_, stride_).Transposed(),
                Matrix::Of(panel + lane, kPanelWidth<float>), coded_depth_, count);
    }
  }
}

void IntegerForm::EncodeRows(const Matrix& points, int rows, float* codes, float* steps,
                             float* norms) const {
  const Tag<float> d;
  const float* const centre = centre_.values();
  const int64_t depth = depth_;
  const int64_t stride = stride_;
  packer_.Prepare(points, rows);
  const Rows<float> values = packer_.Fetch(points, 0, rows, depth, fetched_, depth);

  V squares[kWidth];
  for (int i = 0; i < rows; ++i) {
    V even = hn::Zero(d);
    V odd = even;
    ForEachCentred(values[i], centre, depth,
                   [&](int64_t /*k*/, V first, V second) __attribute__((always_inline)) {
                     even = hn::MulAdd(first, first, even);
                     odd = hn::MulAdd(second, second, odd);
                   });
    squares[i] = even + odd;
  }
  const V length = hn::Sqrt(SumEach<float>(squares, rows));
  const auto vanishes = length < hn::Set(d, kLeastLength);
  const V step = hn::IfThenZeroElse(vanishes, length * hn::Set(d, 1 / kLength));
  HWY_ALIGN float stretches[kWidth];
  hn::Store(hn::IfThenZeroElse(vanishes, hn::Set(d, kLength) / length), d, stretches);

  const int64_t size = SizeOf(points.dtype);
  Sums coded_squares[kWidth];
  for (int i = 0; i < rows; ++i) {
    const V stretch = hn::Set(d, stretches[i]);
    const std::byte* const next = points.From(i + kWidth).data;
    Sums sums = hn::Zero(Tag<int32_t>());
    ForEachCentred(
        values[i], centre, depth, [&](int64_t k, V first, V second) __attribute__((always_inline)) {
          const V coded =
              hn::BitCast(d, hn::OrderedDemote2To(Tag<int16_t>(), hn::NearestInt(first * stretch),
                                                  hn::NearestInt(second * stretch)));
          // The next rows arrive while these are coded.
          __builtin_prefetch(next + k * size, 0, 2);
          __builtin_prefetch(next + (k + kWidth) * size, 0, 2);
          hn::Store(coded, d, codes + i * stride + k / 2);
          sums = AddProducts(sums, coded, coded);
        });
    coded_squares[i] = sums;
  }
  // Norms err on the high side, so that no estimate is negative.
  const V coded_norm = hn::ConvertTo(d, SumEach<int32_t>(coded_squares, rows));
  hn::Store(coded_norm * step * step * hn::Set(d, 1 + kArithmeticError / 2), d, norms);
  hn::Store(step, d, steps);
}

void IntegerForm::EstimateStrip(int row, int rows, float* sums, int64_t stride) const {
  static constexpr std::array<float, kWideBlockRowBytes / sizeof(float)> kNoNorms = {};
  float factors[kStripRows];
  float norms[kStripRows];
  for (int i = 0; i < kStripRows; ++i) {
    factors[i] = (of_differences_ ? -2.0F : 1.0F) * x_.steps[row + std::min(i, rows - 1)];
    norms[i] = of_differences_ ? x_.norms[row + std::min(i, rows - 1)] : 0;
  }
  const Rows<float> x = {x_.codes + int64_t{row} * stride_, stride_};
  SumStrip(IntegerProduct{factors, norms, y_.steps, of_differences_ ? y_.norms : kNoNorms.data()},
           StripTask<float>{x, rows, y_.codes, 0, y_.coded.second, coded_depth_, sums, stride,
                            false, nullptr});
}

}  // namespace calipers::cpu::CALIPERS_ISA

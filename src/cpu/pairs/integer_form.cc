#include "cpu/pairs/integer_form.h"

#include <cstring>

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using V = Vec<float>;
using Sums = Vec<int32_t>;
constexpr int kSumLanes = kLanes<float>;
constexpr int kRowsPerCodeGroup = CodeLayout::kGroupRows;

enum class Sum : uint8_t { kSquares, kProducts, kGaps };

// The roundings of a bound on D^2 stay under this share of |x|^2 + |y|^2.
constexpr float kErrorOfSquares = 0x1p-19F;
// Those of a bound on x . y, with the error of the measured one, stay under this share of |x| |y|,
// and what either loses to underflow stays under the next.
constexpr float kErrorOfProducts = 0x1p-16F;
constexpr float kLostProducts = 0x1p-85F;
// Below this share, the roundings of the errors' part of a bound would not be covered.
constexpr float kLeastShare = 0x1p-16F;

// On x86 one factor is unsigned, and the raise of y is taken off in the value that a sum starts
// from.
constexpr bool kMultipliesRaised = HWY_ARCH_X86;

// Adds four products of codes to each lane.
HWY_INLINE Sums AddProducts(Sums sums, V x, V raised_y) {
#if HWY_TARGET <= HWY_AVX3
  // Highway has it only for a target that would leave out Cascade Lake. IntegersRun checks for it.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(raised_y.raw), "v"(x.raw));
  return sums;
#else
  const Tag<int32_t> d;
  const Tag<int16_t> shorts;
  const Tag<int8_t> codes;
  const auto own = hn::BitCast(codes, x);
  const auto raised = hn::BitCast(Tag<uint8_t>(), raised_y);
  if constexpr (Coder<float>::kAddsIn16Bits) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(shorts, raised, own);
    return InRegister(sums + hn::WidenMulPairwiseAdd(d, pairs, hn::Set(shorts, 1)));
  } else if constexpr (kMultipliesRaised) {
    return hn::SumOfMulQuadAccumulate(d, raised, own, sums);
  } else {
    const auto other = hn::Xor(hn::BitCast(codes, raised), hn::Set(codes, -CodeLayout::kRaise));
    return hn::SumOfMulQuadAccumulate(d, other, own, sums);
  }
#endif
}

// A bound is factor (step of y) (sum of the codes) + constant + the two weighted facts of y.
// Only for inner products do the rows of x have different weights.
template <class T>
struct StripOfCodes {
  const float* codes[kStripRows];
  int32_t starts[kStripRows];
  float factors[kStripRows], constants[kStripRows];
  float size_weights[kStripRows], error_weights[kStripRows];
  Key<T> cutoffs[kStripRows];
};

// Returns the least of the keys in each lane.
template <bool kOfProducts, class T>
HWY_INLINE Vec<Key<T>> StoreKeys(V bound, T* keys) {
  const Tag<T> d;
  const auto store = [&](Vec<T> wide, T* to) {
    if constexpr (kOfProducts) wide = hn::BitCast(d, math::OrderedBits(wide));
    hn::Store(wide, d, to);
    return hn::BitCast(Tag<Key<T>>(), wide);
  };
  if constexpr (!kOfProducts) bound = math::Lanes<V>::Larger(bound, hn::Zero(Tag<float>()));
  if constexpr (std::is_same_v<T, float>) {
    return store(bound, keys);
  } else {
    return hn::Min(store(hn::PromoteLowerTo(d, bound), keys),
                   store(hn::PromoteUpperTo(d, bound), keys + kLanes<T>));
  }
}

// Few rows wait for memory, which serves codes fastest in their order. A full strip takes long
// enough over each word for the hardware to keep up.
template <int kRows>
HWY_INLINE void PrefetchWord(const CodeLayout& layout, const float* panel, int64_t word) {
  constexpr int kGroups = CeilDiv(kPanelWidth<float>, kRowsPerCodeGroup);
  if constexpr (kRows == kStripRows) return;
  const int64_t ahead = std::max<int64_t>(layout.PlaceOf(kGroups * kRowsPerCodeGroup),
                                          kPrefetchBytes / sizeof(float));
#pragma GCC unroll 4
  for (int g = 0; g < kGroups; ++g)
    __builtin_prefetch(panel + ahead + (word * kGroups + g) * kRowsPerCodeGroup);
}

// These two sum some rows of x with a panel. `first` is its first row within its group.
template <int kRows, class T>
HWY_INLINE void SumProducts(const StripOfCodes<T>& x, const CodeLayout& layout, const float* group,
                            int first, Sums (&tile)[kRows][kPanelVectors]) {
  const Tag<float> d;
#pragma GCC unroll 24
  for (int t = 0; t < kRows * kPanelVectors; ++t)
    tile[t / kPanelVectors][t % kPanelVectors] =
        hn::Set(Tag<int32_t>(), x.starts[t / kPanelVectors]);
  int64_t word = 0;
  do {
    PrefetchWord<kRows>(layout, group, word);
    V y[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v)
      y[v] = hn::LoadU(d, group + first + layout.PlaceOf(v * kSumLanes) + word * kRowsPerCodeGroup);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const V own = hn::Set(d, x.codes[i][word]);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) tile[i][v] = AddProducts(tile[i][v], own, y[v]);
    }
  } while (++word < layout.words);
}

// A lane sums eight gaps in 64 bits, so the registers hold half a panel at a time.
template <int kRows, class T>
HWY_INLINE void SumGaps(const StripOfCodes<T>& x, const CodeLayout& layout, const float* group,
                        int first, Sums (&tile)[kRows][kPanelVectors]) {
  const Tag<uint64_t> d;
  const Tag<uint8_t> codes;
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const float* const start =
        group + 2 * first + layout.PlaceOfTwoWords(half * kPanelWidth<double>);
    Vec<uint64_t> wide[kRows][kPanelVectors];
#pragma GCC unroll 24
    for (int t = 0; t < kRows * kPanelVectors; ++t)
      wide[t / kPanelVectors][t % kPanelVectors] = hn::Zero(d);
    int64_t word = 0;
    do {
      PrefetchWord<kRows>(layout, group, (half * layout.words + word) / 2);
      Vec<uint8_t> y[kPanelVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        const float* const words = start + layout.PlaceOfTwoWords(v * kLanes<double>);
        y[v] = hn::LoadU(codes, reinterpret_cast<const uint8_t*>(words + word * kRowsPerCodeGroup));
      }
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        uint64_t eight;
        std::memcpy(&eight, x.codes[i] + word, sizeof eight);
        const auto own = hn::BitCast(codes, hn::Set(d, eight));
#pragma GCC unroll 4
        for (int v = 0; v < kPanelVectors; ++v)
          wide[i][v] = InRegister(wide[i][v] + hn::SumsOf8AbsDiff(own, y[v]));
      }
    } while ((word += 2) < layout.words);
#pragma GCC unroll 12
    for (int t = 0; t < kRows * kPanelVectors; t += 2) {
      const int i = t / kPanelVectors, v = t % kPanelVectors;
      tile[i][(half * kPanelVectors + v) / 2] = EvenLanes(
          hn::BitCast(Tag<int32_t>(), wide[i][v]), hn::BitCast(Tag<int32_t>(), wide[i][v + 1]));
    }
  }
}

template <int kRows, Sum kSum, class T>
HWY_NOINLINE void BoundStrip(const StripOfCodes<T>& x, const CodeLayout layout, float* groups,
                             int y_rows, EstimatedStrip<T>& strip) {
  constexpr bool kOfProducts = kSum == Sum::kProducts;
  T* const values = strip.values;
  const int64_t stride = strip.stride;
  const Tag<float> d;
  for (int j = 0; j < y_rows; j += kPanelWidth<float>) {
    const int first = kPanelWidth<float> < kRowsPerCodeGroup ? j % kRowsPerCodeGroup : 0;
    float* const group = groups + layout.PlaceOf(j - first);
    const auto place_of = [&](int v) { return group + first + layout.PlaceOf(v * kSumLanes); };
    Sums tile[kRows][kPanelVectors];
    if constexpr (kSum == Sum::kGaps) {
      SumGaps(x, layout, group, first, tile);
    } else {
      SumProducts(x, layout, group, first, tile);
    }
    for (int fact = 0; fact < CodeLayout::kFacts; ++fact)
      PrefetchWord<kRows>(layout, group, layout.words + fact);
    V steps[kPanelVectors], shared[kPanelVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      const RowFacts y = layout.FactsAt(place_of(v));
      const V error = hn::LoadU(d, y.errors);
      steps[v] = hn::LoadU(d, y.steps);
      shared[v] = hn::MulAdd(error * error, hn::Set(d, x.error_weights[0]),
                             hn::LoadU(d, y.sizes) * hn::Set(d, x.size_weights[0]));
    }
    const Stretches stretch = Stretches{1} << static_cast<unsigned>(j) / kStretchRows;
    T* keys = values + j;
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i, Advance(keys, stride)) {
      const V factor = hn::Set(d, x.factors[i]), constant = hn::Set(d, x.constants[i]);
      Vec<Key<T>> least;
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        V rest = constant + shared[v];
        if constexpr (kOfProducts) {
          const RowFacts y = layout.FactsAt(place_of(v));
          rest = hn::MulAdd(hn::LoadU(d, y.sizes), hn::Set(d, x.size_weights[i]), constant);
          rest = hn::MulAdd(hn::LoadU(d, y.errors), hn::Set(d, x.error_weights[i]), rest);
        }
        const auto stored = StoreKeys<kOfProducts>(
            hn::MulAdd(hn::ConvertTo(d, tile[i][v]) * steps[v], factor, rest),
            keys + v * kSumLanes);
        least = v == 0 ? stored : hn::Min(least, stored);
      }
      const Tag<Key<T>> bits;
      strip.near[i] |=
          stretch & -Stretches{!hn::AllFalse(bits, least < hn::Set(bits, x.cutoffs[i]))};
    }
  }
}

template <Sum kSum, class T>
void BoundAnyStrip(const StripOfCodes<T>& x, CodeLayout layout, float* groups, int y_rows,
                   EstimatedStrip<T>& strip) {
  if (strip.rows <= 2) return BoundStrip<2, kSum>(x, layout, groups, y_rows, strip);
  BoundStrip<kStripRows, kSum>(x, layout, groups, y_rows, strip);
}

}  // namespace

bool IntegersRun() {
#if HWY_TARGET <= HWY_AVX3
  return __builtin_cpu_supports("avx512vnni");
#else
  return true;
#endif
}

bool IntegersBeatFloats() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return HWY_ARCH_X86;
#endif
}

template <class T>
IntegerForm<T>::IntegerForm(const Pairs& pairs, const Tiling& tiling, bool reads_codes,
                            Arena& arena)
    : pairs_(pairs),
      layout_(pairs),
      coder_(pairs, arena),
      x_codes_(arena.Take<float>(tiling.x_rows * coder_.stride())),
      x_sums_(arena.Take<int32_t>(RoundUp(tiling.x_rows, kSumLanes))),
      own_groups_(arena.Take<float>(reads_codes ? 0 : layout_.SizeOfRows(tiling.y_rows))) {
  for (float** facts : {&x_facts_.steps, &x_facts_.errors, &x_facts_.sizes})
    *facts = arena.Take<float>(RoundUp(tiling.x_rows, kSumLanes));
  if (!reads_codes) own_centre_.emplace(pairs, arena);
}

template <class T>
void IntegerForm<T>::SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n,
                               std::byte* coded_y) {
  x_ = x;
  y_ = y;
  block_ = {};
  if (coded_y) {
    origin_ = coded_y_.emplace(coded_y, pairs_).template origin<T>();
  } else if (m > 0 && n > 0) {
    own_centre_->Choose(x, m, y, n);
    origin_ = {own_centre_->values(), own_centre_->Reach()};
  }
}

template <class T>
void IntegerForm<T>::StartBlock(const Block& block) {
  const auto differ = [](const Piece& a, const Piece& b) {
    return a.row != b.row || a.rows != b.rows;
  };
  if (differ(block.x, block_.x))
    coder_.CodeRows(x_.From(block.x.row), block.x.rows, origin_, x_codes_, x_facts_, x_sums_);
  groups_ = coded_y_ ? coded_y_->groups(block.y.row) : own_groups_;
  if (!coded_y_ && differ(block.y, block_.y))
    coder_.CodeGroups(y_.From(block.y.row), block.y.rows, origin_, groups_);
  block_ = block;
}

template <class T>
EstimatedStrip<T> IntegerForm<T>::Estimate(const Strip<T>& strip, const Key<T>* cutoffs) const {
  const bool of_products = pairs_.traits.sums_products, of_gaps = pairs_.traits.sums_gaps;
  const float size_weight = (1 - share_) * (1 - kErrorOfSquares), error_weight = -2 / share_;
  StripOfCodes<T> x;
  for (int i = 0; i < kStripRows; ++i) {
    const int row = strip.row + std::min(i, strip.rows - 1);
    const float step = x_facts_.steps[row], error = x_facts_.errors[row],
                size = x_facts_.sizes[row];
    x.cutoffs[i] = cutoffs && i < strip.rows ? cutoffs[row] : 0;
    x.codes[i] = x_codes_ + row * coder_.stride();
    // The sum of a row without codes means nothing, and may wrap.
    x.starts[i] =
        kMultipliesRaised && !of_gaps
            ? static_cast<int32_t>(static_cast<uint32_t>(x_sums_[row]) * -CodeLayout::kRaise)
            : 0;
    if (of_products) {
      const bool coded = std::isfinite(size);
      const float length = coded ? size + error : 1;
      x.factors[i] = -step;
      x.constants[i] = coded ? -kLostProducts : -size;
      x.size_weights[i] = -(error + kErrorOfProducts * length);
      x.error_weights[i] = -(1 + 2 * kErrorOfProducts) * length;
    } else if (of_gaps) {
      x.factors[i] = x.size_weights[i] = 1;
      x.constants[i] = size;
      x.error_weights[i] = 0;
    } else {
      x.factors[i] = -2 * (1 - share_) * step;
      x.constants[i] = size_weight * size + error_weight * (error * error);
      x.size_weights[i] = size_weight;
      x.error_weights[i] = error_weight;
    }
  }
  EstimatedStrip<T> estimated = {strip};
  const auto bound = of_products ? BoundAnyStrip<Sum::kProducts, T>
                     : of_gaps   ? BoundAnyStrip<Sum::kGaps, T>
                                 : BoundAnyStrip<Sum::kSquares, T>;
  bound(x, layout_, groups_, block_.y.rows, estimated);
  return estimated;
}

template <class T>
void IntegerForm<T>::AimAt(const Key<T>* cutoffs) {
  if (!pairs_.traits.sums_squares) return;
  // A neighbour is about as long as the larger of its query and its distance, and its error is the
  // share of that which is usual in y. A few rows of each side tell enough.
  const RowFacts y = layout_.FactsAt(groups_);
  const auto mean = [](int count, float otherwise, const auto& share_of) {
    float total = 0;
    int counted = 0;
    for (int i = 0; i < std::min(count, CodeLayout::kGroupRows); ++i) {
      const float share = share_of(i);
      if (!(share > 0 && share < 1)) continue;
      total += std::sqrt(share);
      ++counted;
    }
    return counted == 0 ? otherwise : total / static_cast<float>(counted);
  };
  const float y_share =
      mean(block_.y.rows, 0, [&](int j) { return y.errors[j] * y.errors[j] / y.sizes[j]; });
  const float share = mean(block_.x.rows, share_, [&](int i) {
    const auto sum = static_cast<float>(hwy::BitCastScalar<T>(cutoffs[i]));
    const float error = x_facts_.errors[i];
    return 2 * (error * error + y_share * y_share * std::max(x_facts_.sizes[i], sum / 2)) / sum;
  });
  share_ = std::clamp(share, kLeastShare, 0.5F);
}

template class IntegerForm<float>;
template class IntegerForm<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

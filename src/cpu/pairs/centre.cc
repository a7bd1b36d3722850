#include "cpu/pairs/centre.h"

#include "core/monitor.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

constexpr int kSampleStride = kChunkDepth;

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
Centre<T>::Centre(const Pairs& pairs, Arena& arena)
    : depth_(pairs.depth),
      moves_(pairs.traits.of_differences),
      packer_(pairs, 2 * kCentreSamples, arena),
      values_(arena.Take<T>(RoundUp(depth_, kLanes<T>))),
      samples_(arena.Take<T>(int64_t{2} * kCentreSamples * kSampleStride)) {}

template <class T>
void Centre<T>::Choose(const Matrix& x, int64_t m, const Matrix& y, int64_t n) {
  const Tag<T> d;
  T* const x_samples = samples_ + kCentreSamples * kSampleStride;
  const auto row_of = [&](int s) {
    if (s < kCentreSamples) return y.From((n - 1) * s / (kCentreSamples - 1));
    // Squares scatter the partners, so that sorted rows meet near ones as well as far ones.
    return x.From(std::min(m * ((s * s + s + 1) % kCentreSamples) / kCentreSamples + 1, m - 1));
  };
  squares_ = norms_ = reaches_ = {};
  for (int64_t k = 0; k < depth_; k += kChunkDepth) {
    const int depth = static_cast<int>(std::min<int64_t>(depth_ - k, kChunkDepth));
    if (depth % kLanes<T> != 0) std::fill_n(samples_, 2 * kCentreSamples * kSampleStride, T{0});
    for (int s = 0; s < 2 * kCentreSamples; ++s) {
      if (k == 0) packer_.Prepare(row_of(s), 1, s);
      packer_.Copy(row_of(s).From(0, k), s, 1, depth, samples_ + s * kSampleStride, 0);
    }
    Worked(kWorkPerCopiedValue * kCentreSamples * depth);
    for (int c = 0; c < depth; c += kLanes<T>) {
      hn::Store(moves_ ? MedianOfSamples(samples_ + c, kSampleStride) : hn::Zero(d), d,
                values_ + k + c);
    }
    for (int s = 0; s < kCentreSamples; ++s) {
      Vec<T> square = hn::Zero(d);
      Vec<T> norm = square, reach = square;
      for (int c = 0; c < depth; c += kLanes<T>) {
        const Vec<T> centre = hn::Load(d, values_ + k + c);
        const Vec<T> a = hn::Load(d, x_samples + s * kSampleStride + c) - centre;
        const Vec<T> b = hn::Load(d, samples_ + s * kSampleStride + c) - centre;
        square = hn::MulAdd(a - b, a - b, square);
        norm += hn::MulAdd(a, a, b * b);
        reach = hn::MaskedMaxOr(reach, hn::IsFinite(b), reach, hn::Abs(b));
      }
      reaches_[s] = std::max(reaches_[s], hn::ReduceMax(d, reach));
      squares_[s] += hn::ReduceSum(d, square);
      norms_[s] += hn::ReduceSum(d, norm);
    }
  }
}

template <class T>
bool Centre<T>::Separates(T share, T least) const {
  int close = 0;
  for (int s = 0; s < kCentreSamples; ++s) close += !(squares_[s] > share * norms_[s] + least);
  return close * kPairsPerRepair <= kCentreSamples;
}

template <class T>
T Centre<T>::Reach() const {
  auto reaches = reaches_;
  const auto quartile = reaches.begin() + kCentreSamples * 3 / 4;
  std::ranges::nth_element(reaches, quartile);
  return *quartile;
}

template class Centre<float>;
template class Centre<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

// The innermost loops for points of few columns. Lanes hold a packet of points, and each other
// point is broadcast. The sums are added in the order of a single pair's, so they are the very ones
// that MetricKernels::Measure finishes, and nothing has to be measured twice.
#pragma once

#include "cpu/pairs/micro/single_pairs.h"

namespace calipers::cpu::CALIPERS_ISA {

// Points that lie column by column.
template <class T>
struct Columns {
  const T* operator[](int k) const { return data + k * stride; }
  Columns From(int64_t point) const { return {data + point, stride, depth}; }
  Matrix AsRows() const { return Matrix::Of(const_cast<T*>(data), stride).Transposed(); }

  const T* data;
  int64_t stride;
  int depth;
};

// Calls body(depth), where depth is a constant if it is one that is worth unrolling for.
template <class Terms, class Body>
HWY_INLINE auto WithDepth(int depth, const Body& body) {
  if constexpr (Terms::kTraits.cost == 1) {
    if (depth == 3) return body(std::integral_constant<int, 3>());
    if (depth == 2) return body(std::integral_constant<int, 2>());
  }
  return body(depth);
}

// Joins those of kCount partial sums from kFirst on that are below `ways`, as ReduceEach would.
template <bool kAdditive, int kFirst, int kCount, class Partial>
HWY_INLINE auto JoinWays(int ways, const Partial& partial) {
  if constexpr (kCount == 1) {
    return partial(kFirst);
  } else {
    constexpr int kHalf = kCount / 2;
    const auto left = JoinWays<kAdditive, kFirst, kHalf>(ways, partial);
    if (kFirst + kHalf >= ways) return left;
    return math::Combine<kAdditive>(left,
                                    JoinWays<kAdditive, kFirst + kHalf, kHalf>(ways, partial));
  }
}

// x(k) and y(k) give one column.
template <class Terms, class Depth, class X, class Y>
HWY_INLINE auto SumAsSinglePair(const Terms& terms, Depth depth, const X& x, const Y& y) {
  using V = decltype(x(0));
  constexpr int kWidth = kLanes<hn::TFromV<V>>;
  constexpr bool kAdditive = Terms::kTraits.additive;
  const int ways = SumsInOrder<Terms>(depth) ? 1 : std::min<int>(depth, kWidth);
  const auto sum_way = [&](int way) CALIPERS_INLINE_LAMBDA {
    V sum = terms.Step(hn::Zero(hn::DFromV<V>()), x(way), y(way));
    for (int k = way + ways; HWY_UNLIKELY(k < depth); k += ways) sum = terms.Step(sum, x(k), y(k));
    return sum;
  };
  if constexpr (Terms::kTraits.cost == 1) return JoinWays<kAdditive, 0, kWidth>(ways, sum_way);
  V partial[kWidth];  // A longer step is not worth a copy of its code for each way.
  int way = 0;
  do partial[way] = sum_way(way);
  while (++way < ways);
  return JoinWays<kAdditive, 0, kWidth>(ways, [&](int n) { return partial[n]; });
}

// Sums a packet with each of some points. Lists the points whose sum is within the cutoff of any
// lane, with a vector of sums for each, and returns their number. Three more points may be read.
template <class T, class Terms>
int ScreenPacket(const Terms terms, const Columns<T> packet, const Columns<T> points, int count,
                 const T* cutoffs, int* listed, T* sums) {
  const Tag<T> d;
  const Vec<T> cutoff = hn::Load(d, cutoffs);
  const auto sum_of = [&](auto depth, const auto& x, int j) __attribute__((always_inline)) {
    return SumAsSinglePair(terms, depth, x, [&](int k) { return hn::Set(d, points[k][j]); });
  };
  return WithDepth<Terms>(packet.depth, [&]<class Depth>(Depth depth) {
    int hits = 0;
    if constexpr (!std::is_integral_v<Depth>) {
      Vec<T> x[Depth::value];
      for (int k = 0; k < depth; ++k) x[k] = hn::LoadU(d, packet[k]);
      for (int j = 0; j < count; ++j) {
        const Vec<T> sum = sum_of(depth, [&](int k) { return x[k]; }, j);
        hn::Store(sum, d, sums + hits * kLanes<T>);
        listed[hits] = j;
        hits += !hn::AllFalse(d, sum <= cutoff);
      }
    } else {
      // Plain sums are cheaper, and the cutoffs allow for their order.
      constexpr int kPoints = Terms::kTraits.cost < kHeavyCost ? 4 : 1;
      for (int j = 0; j < count; j += kPoints) {
        Vec<T> tile[kPoints];
        for (Vec<T>& sum : tile) sum = hn::Zero(d);
        for (int k = 0; k < depth; ++k) {
          const Vec<T> x = hn::LoadU(d, packet[k]);
#pragma GCC unroll 4
          for (int n = 0; n < kPoints; ++n)
            tile[n] = terms.Step(tile[n], x, hn::Set(d, points[k][j + n]));
        }
#pragma GCC unroll 4
        for (int n = 0; n < kPoints; ++n) {
          listed[hits] = j + n;
          hits += !hn::AllFalse(d, tile[n] <= cutoff) & (j + n < count);
        }
      }
      for (int hit = 0; hit < hits; ++hit) {
        hn::Store(sum_of(
                      depth, [&](int k) { return hn::LoadU(d, packet[k]); }, listed[hit]),
                  d, sums + hit * kLanes<T>);
      }
    }
    return hits;
  });
}

// Sums whole packets of points with one point. A packet whose sums all exceed the cutoff may have
// them in another order.
template <class T, class Terms>
void SumPackets(const Terms terms, const Columns<T> points, int count, const Columns<T> point,
                T cutoff, T* sums) {
  const Tag<T> d;
  WithDepth<Terms>(points.depth, [&]<class Depth>(Depth depth) __attribute__((always_inline)) {
    const bool screens = std::is_integral_v<Depth> && cutoff < std::numeric_limits<T>::infinity();
    for (int j = 0; j < count; j += kLanes<T>) {
      const auto x = [&](int k) { return hn::LoadU(d, points[k] + j); };
      const auto y = [&](int k) { return hn::Set(d, *point[k]); };
      Vec<T> sum = hn::Zero(d);
      for (int k = 0; screens && k < depth; ++k) sum = terms.Step(sum, x(k), y(k));
      if (!screens || !hn::AllFalse(d, sum <= hn::Set(d, cutoff)))
        sum = SumAsSinglePair(terms, depth, x, y);
      hn::Store(sum, d, sums + j);
    }
  });
}

// Sums a packet with the nearest points of two boxes, each of which is its lows and then its highs.
// Under a norm, no point in a box has a smaller sum.
template <class T, class Terms>
void SumToBoxes(const Terms terms, const Columns<T> packet, const T* boxes, T* sums) {
  const Tag<T> d;
  WithDepth<Terms>(packet.depth, [&](auto depth) {
    Vec<T> bounds[2] = {hn::Zero(d), hn::Zero(d)};
    for (int k = 0; k < depth; ++k) {
      const Vec<T> x = hn::LoadU(d, packet[k]);
#pragma GCC unroll 2
      for (int box = 0; box < 2; ++box) {
        const T* const low = boxes + 2 * box * depth + k;
        bounds[box] =
            terms.Step(bounds[box], x, hn::Clamp(x, hn::Set(d, *low), hn::Set(d, low[depth])));
      }
    }
    for (int box = 0; box < 2; ++box) hn::Store(bounds[box], d, sums + box * kLanes<T>);
  });
}

}  // namespace calipers::cpu::CALIPERS_ISA

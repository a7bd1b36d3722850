// Sorts one query's neighbours by (order of distance, index). No two of them have the same index.
#pragma once

#include "core/arithmetic.h"
#include "core/monitor.h"
#include "cpu/pairs/tuning.h"

namespace calipers::cpu::CALIPERS_ISA {

// A whole vector may be read past the end of either array.
template <class K>
struct Hits {
  Hits From(int64_t first) const { return {orders + first, indices + first}; }

  void CopyTo(const Hits& to, int64_t count) const {
    const Tag<K> d;
    ForEachVector<K>(count, [&](int64_t i, auto lanes) {
      StoreUpTo(hn::LoadU(d, orders + i), d, to.orders + i, lanes);
      StoreUpTo(hn::LoadU(d, indices + i), d, to.indices + i, lanes);
    });
  }

  K* orders;
  K* indices;
};

// Not every instruction set compares unsigned lanes. Signed ones with the top bit flipped have the
// same order.
template <class V>
HWY_INLINE auto AsSigned(V keys) {
  const hn::RebindToSigned<hn::DFromV<V>> d;
  return hn::Xor(hn::BitCast(d, keys), hn::SignBit(d));
}

template <class V, class Mask>
HWY_INLINE V PlusOneWhere(Mask mask, V values) {
  const hn::DFromV<V> d;
  if constexpr (HWY_TARGET <= HWY_AVX3) return hn::MaskedAddOr(values, mask, values, hn::Set(d, 1));
  return values - hn::VecFromMask(d, mask);
}

template <class V>
HWY_INLINE auto Precedes(V order, V index, V other_order, V other_index) {
  return hn::Or(order < other_order, hn::And(order == other_order, index < other_index));
}

// Up to here, counting each hit's predecessors in lanes beats splitting the list.
template <class K>
inline constexpr int kMostRanked = (HWY_TARGET <= HWY_AVX3 ? 6 : 12) * kLanes<K>;

// Returns false if two hits got one rank, which only kBreaksTies rules out. The hits are AsSigned,
// and padded to a multiple of four with orders that precede nothing.
template <bool kBreaksTies, class S>
HWY_INLINE bool RankHits(const Hits<S>& hits, int count, S* ranks) {
  const Tag<S> d;
  Vec<S> total = hn::Zero(d);
  for (int first = 0; first < count; first += kLanes<S>) {
    const Vec<S> order = hn::Load(d, hits.orders + first),
                 index = hn::Load(d, hits.indices + first);
    Vec<S> parts[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (int64_t i = 0; i < count; i += 4) {
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) {
        const Vec<S> other = hn::Set(d, hits.orders[i + n]);
        parts[n] = PlusOneWhere(kBreaksTies
                                    ? Precedes(other, hn::Set(d, hits.indices[i + n]), order, index)
                                    : other < order,
                                parts[n]);
      }
    }
    const Vec<S> rank = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    hn::Store(rank, d, ranks + first);
    total += hn::IfThenElseZero(hn::FirstN(d, count - first), rank);
  }
  return hn::ReduceSum(d, total) == count * (count - 1) / 2;
}

// Sorts up to kMostRanked hits.
template <class K>
HWY_INLINE void SortByRanks(const Hits<K> hits, int count) {
  using S = hwy::MakeSigned<K>;
  const Tag<K> d;
  const Tag<S> signs;
  HWY_ALIGN S orders[kMostRanked<K>], indices[kMostRanked<K>], ranks[kMostRanked<K>];
  for (int i = 0; i < RoundUp(count, 4); i += kLanes<K>) {
    const auto load = [&](const K* keys) {
      const Vec<K> last = hn::Set(d, std::numeric_limits<K>::max());
      return AsSigned(i < count
                          ? hn::IfThenElse(hn::FirstN(d, count - i), hn::LoadU(d, keys + i), last)
                          : last);
    };
    hn::Store(load(hits.orders), signs, orders + i);
    hn::Store(load(hits.indices), signs, indices + i);
  }
  // Where there are ties at all, as on a lattice, the first hits are likely to have some.
  const Vec<S> first = hn::Load(signs, orders);
  const bool tied = hn::CountTrue(signs, hn::Or(first == hn::Set(signs, orders[0]),
                                                first == hn::Set(signs, orders[1]))) > 2;
  if (tied || !RankHits<false, S>({orders, indices}, count, ranks))
    RankHits<true, S>({orders, indices}, count, ranks);
  for (int i = 0; i < count; ++i) {
    hits.orders[ranks[i]] = static_cast<K>(orders[i]) ^ hwy::SignMask<S>();
    hits.indices[ranks[i]] = static_cast<K>(indices[i]) ^ hwy::SignMask<S>();
  }
}

// Drops most of the hits that are not among the first `wanted`, and counts the rest. The lanes'
// least orders belong to different hits, so any `wanted` of them bound those. There are at least as
// many hits as lanes, and at least as many lanes as are wanted.
template <class K>
HWY_INLINE int64_t DropFarHits(const Hits<K> hits, int64_t count, int64_t wanted) {
  const Tag<K> d;
  Vec<K> least = hn::LoadU(d, hits.orders);
  for (int64_t i = kLanes<K>; i + kLanes<K> <= count; i += kLanes<K>)
    least = hn::Min(least, hn::LoadU(d, hits.orders + i));
  Vec<K> smaller = hn::Zero(d);
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes<K>; ++lane) {
    const Vec<K> other = hn::TableLookupLanes(least, hn::IndicesFromVec(d, hn::Set(d, lane)));
    smaller = PlusOneWhere(other < least, smaller);
  }
  const Vec<K> bound = hn::MaxOfLanes(d, hn::IfThenElseZero(smaller < hn::Set(d, wanted), least));
  int64_t kept = 0;
  ForEachVector<K>(count, [&](int64_t i, auto lanes) {
    const Vec<K> order = hn::LoadU(d, hits.orders + i), index = hn::LoadU(d, hits.indices + i);
    const auto near = hn::And(hn::FirstN(d, lanes), order <= bound);
    StoreUpTo(hn::Compress(order, near), d, hits.orders + kept, lanes);
    StoreUpTo(hn::Compress(index, near), d, hits.indices + kept, lanes);
    kept += hn::CountTrue(d, near);
  });
  return kept;
}

// Puts the first `wanted` of `count` hits in order, at the front, and may lose the
// others. `scratch` is as long as `hits`.
template <class K>
void SortHits(Hits<K> hits, int64_t count, int64_t wanted, Hits<K> scratch) {
  const Tag<K> d;
  if (wanted < kLanes<K> && count >= 2 * kLanes<K> + wanted && count <= kWorkPerReport)
    count = DropFarHits(hits, count, wanted);
  while (count > kMostRanked<K>) {
    // The pivot is the median of three, at places that no order in the data is likely to match.
    const auto hit_at = [&](int64_t share) {
      const int64_t at = count * share / 61;
      return std::pair(hits.orders[at], hits.indices[at]);
    };
    const auto a = hit_at(13), b = hit_at(29), c = hit_at(47);
    const auto pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    int64_t nearer = 0, farther = 0;
    ForEachVector<K>(count, [&](int64_t i, auto lanes) {
      const Vec<K> order = hn::LoadU(d, hits.orders + i), index = hn::LoadU(d, hits.indices + i);
      const auto real = hn::FirstN(d, lanes);
      const auto before =
          hn::And(real, Precedes(order, index, hn::Set(d, pivot.first), hn::Set(d, pivot.second)));
      const auto append = [&](auto chosen, const Hits<K>& to, int64_t& size) {
        StoreUpTo(hn::Compress(order, chosen), d, to.orders + size, lanes);
        StoreUpTo(hn::Compress(index, chosen), d, to.indices + size, lanes);
        size += hn::CountTrue(d, chosen);
      };
      append(before, hits, nearer);
      append(hn::AndNot(before, real), scratch, farther);
    });
    Worked(kPairWork * count);
    scratch.CopyTo(hits.From(nearer), farther);
    // Recursing into the shorter part bounds the depth.
    if (nearer < wanted && nearer < farther) {
      SortHits(hits, nearer, nearer, scratch);
      hits = hits.From(nearer);
      wanted -= nearer;
      count = farther;
    } else {
      if (nearer < wanted) SortHits(hits.From(nearer), farther, wanted - nearer, scratch);
      count = nearer;
    }
  }
  if (count > 1) SortByRanks(hits, static_cast<int>(count));
}

}  // namespace calipers::cpu::CALIPERS_ISA

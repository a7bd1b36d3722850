// Sorts one query's neighbours by (order of distance, index). No two of them have the same index.
#pragma once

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

template <class V>
HWY_INLINE auto Precedes(V order, V index, V other_order, V other_index) {
  return hn::Or(order < other_order, hn::And(order == other_order, index < other_index));
}

// Up to here, counting each hit's predecessors in lanes beats splitting the list.
template <class K>
inline constexpr int kMostRanked = 6 * kLanes<K>;

// Returns false if two hits got one rank, which only kBreaksTies rules out.
template <bool kBreaksTies, class K>
HWY_INLINE bool RankHits(const Hits<K>& hits, int count, K* ranks) {
  const Tag<K> d;
  const Vec<K> one = hn::Set(d, 1);
  Vec<K> total = hn::Zero(d);
  for (int first = 0; first < count; first += kLanes<K>) {
    const Vec<K> order = hn::LoadU(d, hits.orders + first),
                 index = hn::LoadU(d, hits.indices + first);
    const auto add = [&](Vec<K> rank, int i) {
      const Vec<K> other = hn::Set(d, hits.orders[i]);
      const auto before =
          kBreaksTies ? Precedes(other, hn::Set(d, hits.indices[i]), order, index) : other < order;
      return hn::MaskedAddOr(rank, before, rank, one);
    };
    Vec<K> parts[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    int i = 0;
    for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) parts[n] = add(parts[n], i + n);
    }
    for (; i < count; ++i) parts[0] = add(parts[0], i);
    const Vec<K> rank = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    hn::Store(rank, d, ranks + first);
    total += hn::IfThenElseZero(hn::FirstN(d, count - first), rank);
  }
  return hn::ReduceSum(d, total) == static_cast<K>(count * (count - 1) / 2);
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
    smaller = hn::MaskedAddOr(smaller, other < least, smaller, hn::Set(d, 1));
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
  if (count < 2) return;
  HWY_ALIGN K ranks[kMostRanked<K>];
  // Where there are ties at all, as on a lattice, the first hits are likely to have some.
  const Vec<K> first = hn::LoadU(d, hits.orders);
  const auto equal =
      hn::Or(first == hn::Set(d, hits.orders[0]), first == hn::Set(d, hits.orders[1]));
  const bool tied = hn::CountTrue(d, hn::And(hn::FirstN(d, count), equal)) > 2;
  if (tied || !RankHits<false>(hits, count, ranks)) RankHits<true>(hits, count, ranks);
  hits.CopyTo(scratch, count);
  for (int i = 0; i < count; ++i) {
    hits.orders[ranks[i]] = scratch.orders[i];
    hits.indices[ranks[i]] = scratch.indices[i];
  }
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The k nearest points so far of each query of a packet, sorted. A point enters the lists of all
// lanes at once, with no branch on where it lands.
#pragma once

#include <cstring>

#include "core/workspace.h"
#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PacketLists {
 public:
  // Distances are not negative, so their bits order as these integers do.
  using Row = Tree<T>::Row;

  static constexpr Row kNoRow = std::numeric_limits<Row>::max();

  PacketLists(int64_t k, Arena& arena) : k_(k), ranks_(arena.Take<Rank>(k)) {}

  void Reset() const { std::fill_n(ranks_, k_, Empty()); }

  Vec<T> Bounds() const { return hn::BitCast(Tag<T>(), ranks_[k_ - 1].distance); }
  bool full() const { return false; }

  // A point is seldom wanted by more than a few lanes. So each lane queues its own points, and one
  // insertion takes a different point for each.
  template <class HitAt>
  HWY_INLINE bool Take(int count, const HitAt& hit_at) const {
    const Tag<Row> d;
    Rank last = ranks_[k_ - 1];
    const auto wanted_by = [&](int hit, Rank& offered) __attribute__((always_inline)) {
      const PacketHit<T> given = hit_at(hit);
      offered = {hn::BitCast(d, given.distances), hn::Set(d, given.row)};
      return hn::And(hn::RebindMask(d, given.lanes), Precedes(offered, last));
    };
    Rank offered;
    if (k_ == 1) {
      const Vec<Row> before = last.row;
      for (int hit = 0; hit < count; ++hit) {
        const auto wanted = wanted_by(hit, offered);
        last = Choose(wanted, offered, last);
      }
      *ranks_ = last;
      return !hn::AllTrue(d, last.row == before);
    }
    bool taken = false;
    for (int hit = 0; hit < count;) {
      Rank queue[kQueued];
      std::fill_n(queue, kQueued, Empty());
      Vec<Row> lengths = hn::Zero(d);
      do {
        const auto wanted = wanted_by(hit, offered);
#pragma GCC unroll 8
        for (int place = kQueued - 1; place >= 0; --place) {
          queue[place] = Choose(wanted, place == 0 ? offered : queue[place - 1], queue[place]);
        }
        lengths = hn::MaskedAddOr(lengths, wanted, lengths, hn::Set(d, 1));
      } while (++hit < count && hn::AllFalse(d, lengths == hn::Set(d, kQueued)));
      const Row longest = hn::ReduceMax(d, lengths);
      taken |= longest > 0;
      HWY_ALIGN Rank queued[kQueued];
      std::copy_n(queue, kQueued, queued);
      for (int place = 0; place < longest; ++place) Insert(queued[place]);
      last = ranks_[k_ - 1];
    }
    return taken;
  }

  // Gives one lane's neighbours, and returns how many it has.
  int64_t Read(int lane, T* distances, int64_t* indices) const {
    const auto* values = reinterpret_cast<const std::byte*>(ranks_) + lane * sizeof(T);
    int64_t count = 0;
    for (int64_t rank = 0; rank < k_; ++rank, values += sizeof(Rank)) {
      Row row;
      std::memcpy(distances + rank, values, sizeof(T));
      std::memcpy(&row, values + sizeof(Vec<Row>), sizeof row);
      indices[rank] = row;
      count += row != kNoRow;
    }
    return count;
  }

 private:
  static constexpr int kQueued = kHas32Registers ? 6 : 3;
  static constexpr int kRanksPerCheck = 16;

  struct Rank {
    Vec<Row> distance, row;
  };

  // Even an infinitely far point comes before this.
  static Rank Empty() {
    return {hn::BitCast(Tag<Row>(), hn::Inf(Tag<T>())), hn::Set(Tag<Row>(), kNoRow)};
  }

  static HWY_INLINE auto Precedes(const Rank& a, const Rank& b) {
    return hn::MaskedSubOr(a.distance, a.row < b.row, a.distance, hn::Set(Tag<Row>(), 1)) <
           b.distance;
  }

  static HWY_INLINE Rank Choose(hn::Mask<Tag<Row>> mask, const Rank& yes, const Rank& no) {
    return {hn::IfThenElse(mask, yes.distance, no.distance), hn::IfThenElse(mask, yes.row, no.row)};
  }

  HWY_INLINE void Insert(const Rank offered) const {
    Rank* const first = ranks_;
    Rank* place = first + k_ - 1;
    Rank held = *place;
    auto enters = Precedes(offered, held);
    do {
      for (Rank* const last = place - std::min<int64_t>(place - first, kRanksPerCheck);
           place > last; --place) {
        const Rank before = place[-1];
        const auto moves = Precedes(offered, before);
        *place = Choose(moves, before, Choose(enters, offered, held));
        held = before;
        enters = moves;
      }
      // Whether any lane still moves cannot be predicted, so that is seldom asked.
    } while (place > first && !hn::AllFalse(Tag<Row>(), enters));
    *place = Choose(enters, offered, held);
  }

  int64_t k_;
  Rank* ranks_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

// The k nearest points so far of each query of a packet, sorted. A point enters the lists of all
// lanes at once, with no branch on where it lands.
#pragma once

#include "core/workspace.h"
#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PacketLists {
 public:
  // Distances are not negative, so their bits order as these integers do.
  using Row = typename Tree<T>::Row;

  static constexpr Row kNoRow = std::numeric_limits<Row>::max();

  PacketLists(int64_t k, Arena& arena) : k_(k), ranks_(arena.Take<Rank>(k)) {}

  void Reset() const { std::fill_n(ranks_, k_, Empty()); }

  Vec<T> Bounds() const { return hn::BitCast(Tag<T>(), ranks_[k_ - 1].distance); }
  bool full() const { return false; }

  HWY_INLINE bool Offer(Vec<T> distances, Row row, hn::Mask<Tag<T>> lanes) const {
    const Tag<Row> d;
    const Vec<Row> one = hn::Set(d, 1);
    const Rank offered = {hn::BitCast(d, hn::IfThenElse(lanes, distances, hn::NaN(Tag<T>()))),
                          hn::Set(d, row)};
    const auto precedes = [&](const Rank& held) {
      return hn::MaskedSubOr(offered.distance, offered.row < held.row, offered.distance, one) <
             held.distance;
    };
    const auto choose = [](auto mask, const Rank& yes, const Rank& no) {
      return Rank{hn::IfThenElse(mask, yes.distance, no.distance),
                  hn::IfThenElse(mask, yes.row, no.row)};
    };
    Rank* place = ranks_ + k_ - 1;
    Rank held = *place;
    auto enters = precedes(held);
    const bool taken = !hn::AllFalse(d, enters);
    for (Rank* const first = ranks_; place > first;) {
      // Asking whether any lane still moves is a branch that cannot be predicted, so it is seldom
      // asked.
      if (hn::AllFalse(d, enters)) return taken;
      for (Rank* const last = std::max(place - kRanksPerCheck, first); place > last; --place) {
        const Rank before = place[-1];
        const auto moves = precedes(before);
        *place = choose(moves, before, choose(enters, offered, held));
        held = before;
        enters = moves;
      }
    }
    *place = choose(enters, offered, held);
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
  static constexpr int kRanksPerCheck = 16;

  struct Rank {
    Vec<Row> distance, row;
  };

  // Even an infinitely far point comes before this.
  static Rank Empty() {
    return {hn::BitCast(Tag<Row>(), hn::Inf(Tag<T>())), hn::Set(Tag<Row>(), kNoRow)};
  }

  int64_t k_;
  Rank* ranks_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

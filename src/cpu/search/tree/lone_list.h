// The k nearest points so far of one query. It gathers points as they come, and is sorted and cut
// back to k now and then. A full list that fits one vector takes a few points by insertion.
#pragma once

#include "cpu/search/select.h"
#include "cpu/search/sort.h"
#include "cpu/search/tree/tree.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class LoneList {
 public:
  using K = Key<T>;

  LoneList(int64_t k, Arena& arena) : k_(k) {
    for (K** values : {&hits_.orders, &hits_.indices, &scratch_.orders, &scratch_.indices}) {
      *values = arena.Take<K>(2 * k + kMostMetWhole + kLanes<K>);
    }
  }

  void Reset() {
    count_ = 0;
    limit_ = k_;
    bound_ = std::numeric_limits<T>::infinity();
  }

  T Bound() const { return bound_; }
  bool full() const { return false; }

  // Distances are not negative, so their own bits keep their order.
  HWY_INLINE bool Take(int count, const T* distances, const Tree<T>::Row* rows) {
    const Tag<K> d;
    if (k_ == 1) {
      KeepNearest(count, distances, rows);
    } else if (fits_vector() && count_ == k_ && count <= kMostInserted) {
      Insert(count, distances, rows);
    } else {
      for (int n = 0; n < count; n += kLanes<K>) {
        hn::StoreU(hn::BitCast(d, hn::LoadU(Tag<T>(), distances + n)), d,
                   hits_.orders + count_ + n);
        hn::StoreU(hn::LoadU(d, reinterpret_cast<const K*>(rows) + n), d,
                   hits_.indices + count_ + n);
      }
      count_ += count;
      if (count_ < limit_) return false;
      SortHits(hits_, count_, k_, scratch_);
      count_ = k_;
      if (!fits_vector()) limit_ = k_ + k_ / 2;
    }
    bound_ = hwy::BitCastScalar<T>(hits_.orders[k_ - 1]);
    return true;
  }

  // Gives the neighbours, and returns how many there are.
  int64_t Read(int /*lane*/, T* distances, int64_t* indices) const {
    const int64_t count = std::min(count_, k_);
    if (count_ != k_) SortHits(hits_, count_, count, scratch_);
    ForEachVector<T>(count, [&](int64_t n, auto lanes) {
      StoreUpTo(hn::BitCast(Tag<T>(), hn::Load(Tag<K>(), hits_.orders + n)), Tag<T>(),
                distances + n, lanes);
    });
    std::copy_n(hits_.indices, count, indices);
    return count;
  }

 private:
  bool fits_vector() const { return k_ <= kLanes<K>; }

  HWY_INLINE void KeepNearest(int count, const T* distances, const Tree<T>::Row* rows) {
    const Tag<K> d;
    const Vec<K> last = hn::Set(d, kLastKey<T>);
    Vec<K> orders = count_ == 0 ? last : hn::Set(d, *hits_.orders);
    Vec<K> indices = count_ == 0 ? last : hn::Set(d, *hits_.indices);
    for (int n = 0; n < count; n += kLanes<K>) {
      const Vec<K> order = hn::BitCast(d, hn::LoadU(Tag<T>(), distances + n));
      const Vec<K> index = hn::LoadU(d, reinterpret_cast<const K*>(rows) + n);
      const auto wins = hn::And(hn::FirstN(d, count - n), Precedes(order, index, orders, indices));
      orders = hn::IfThenElse(wins, order, orders);
      indices = hn::IfThenElse(wins, index, indices);
    }
    const Vec<K> least = hn::MinOfLanes(d, orders);
    hn::Store(least, d, hits_.orders);
    hn::Store(hn::MinOfLanes(d, hn::IfThenElse(orders == least, indices, last)), d, hits_.indices);
    count_ = 1;
  }

  // The lanes past the k-th hold anything, as points only ever move toward them.
  HWY_INLINE void Insert(int count, const T* distances, const Tree<T>::Row* rows) {
    const Tag<K> d;
    Vec<K> orders = hn::Load(d, hits_.orders), indices = hn::Load(d, hits_.indices);
    for (int n = 0; n < count; ++n) {
      const Vec<K> order = hn::Set(d, KeyOf(distances[n])), index = hn::Set(d, rows[n]);
      const auto later = Precedes(order, index, orders, indices);
      // The first of the later lanes takes the point, and the others their neighbour's.
      const auto moved = [&](Vec<K> offered, Vec<K> held) {
        return hn::IfThenElse(later, hn::Slide1Up(d, hn::IfThenElse(later, held, offered)), held);
      };
      const auto first = hn::And(later, hn::FirstN(d, 1));
      orders = hn::IfThenElse(first, order, moved(order, orders));
      indices = hn::IfThenElse(first, index, moved(index, indices));
    }
    hn::Store(orders, d, hits_.orders);
    hn::Store(indices, d, hits_.indices);
  }

  int64_t k_;
  Hits<K> hits_, scratch_;
  int64_t count_ = 0, limit_ = 0;
  T bound_ = 0;
};

}  // namespace calipers::cpu::CALIPERS_ISA

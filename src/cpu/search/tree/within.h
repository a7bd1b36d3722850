// The radius search in a tree.
#pragma once

#include "cpu/search/hit_log.h"
#include "cpu/search/tree/queries.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class WithinInTree {
 public:
  WithinInTree(RadiusLists<T>& lists, T radius, const MetricKernels<T>& kernels, Arena& arena)
      : walker(lists.job().pairs, lists.job().k, kernels, arena),
        lists_(lists),
        radius_(radius),
        log_(lists, radius, kLanes<T>, arena) {}

  void SearchPacket(const Tree<T>& queries, int64_t first, int count) {
    const Tag<T> d;
    const int64_t first_query = lists_.QueryOf(batch, 0);
    log_.Collect(
        {0, count}, [&](int64_t lane) { return first_query + queries.RowAt(first + lane); },
        [&](Range lanes) {
          walker.Walk(hn::AndNot(hn::FirstN(d, lanes.begin), hn::FirstN(d, lanes.end)), *this);
        });
  }

  template <class ForEach>
  void ListKnown(int64_t row, T known, const ForEach& for_each) {
    log_.Collect(
        {0, 1}, [&](int64_t /*lane*/) { return lists_.QueryOf(batch, row); },
        [&](Range /*lanes*/) {
          if (!(known <= radius_)) return;
          int64_t found = 0;
          for_each([&](T distance, int64_t j) {
            log_.Add(0, OrderOf(distance, false), j);
            return distance == known && ++found < lists_.job().k;
          });
        });
  }

  // These three make it the walker's collector.
  Vec<T> Bounds() const { return DistanceOf<T>(hn::Load(Tag<Key<T>>(), log_.bounds()), false); }
  bool full() const { return log_.full(); }
  template <class HitAt>
  HWY_INLINE bool Take(int count, const HitAt& hit_at) {
    bool taken = false;
    for (int hit = 0; hit < count; ++hit) {
      const auto [distances, row, lanes] = hit_at(hit);
      taken |= log_.AddToLanes(math::OrderedBits(distances), row, hn::RebindMask(Tag<Key<T>>(), lanes));
    }
    return taken;
  }

  Walker<T> walker;
  int64_t batch = -1;

 private:
  RadiusLists<T>& lists_;
  T radius_;
  HitLog<T> log_;
};

template <class T>
void SearchRadiusInTree(Driver& driver, RadiusLists<T>& lists, T radius,
                        const MetricKernels<T>& kernels) {
  const Forests<T> forests(driver, lists.job());
  SearchInPackets(driver, lists.job(), forests.x, forests.y, kernels,
                  [&](Arena& arena) { return WithinInTree<T>(lists, radius, kernels, arena); });
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The radius search in a tree.
#pragma once

#include "cpu/search/hit_log.h"
#include "cpu/search/tree/queries.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T, class Walker>
class WithinInTree {
 public:
  WithinInTree(const NeighbourJob& job, const MetricKernels<T>& kernels, RadiusLists<T>& lists,
               T radius, Arena& arena)
      : walker(job, kernels, arena),
        lists_(lists),
        radius_(radius),
        log_(lists, radius, Walker::kQueries, arena) {}

  void StartBatch(int64_t batch) { first_query_ = lists_.QueryOf(batch, 0); }

  void Search(int64_t first, int count) {
    log_.Collect(
        {0, count}, [&](int64_t lane) { return first_query_ + walker.RowOfQuery(first + lane); },
        [&](Range lanes) { walker.Walk(first, lanes, *this); });
  }

  template <class ForEach>
  void ListKnown(int64_t row, T known, const ForEach& for_each) {
    log_.Collect(
        {0, 1}, [&](int64_t /*lane*/) { return first_query_ + row; },
        [&](Range /*lanes*/) {
          if (!(known <= radius_)) return;
          int64_t found = 0;
          for_each([&](T distance, int64_t j) {
            log_.Add(0, OrderOf(distance, false), j);
            return distance == known && ++found < lists_.job().k;
          });
        });
  }

  // The rest makes it the collector of either walker.
  Vec<T> Bounds() const { return DistanceOf<T>(hn::Load(Tag<Key<T>>(), log_.bounds()), false); }
  T Bound() const { return hn::GetLane(Bounds()); }
  bool full() const { return log_.full(); }

  template <class HitAt>
  HWY_INLINE bool Take(int count, const HitAt& hit_at) {
    return log_.AddToLanes(count, hit_at);
  }

  HWY_INLINE bool Take(int count, const T* distances, const Tree<T>::Row* rows) {
    const Key<T> before = *log_.bounds();
    for (int n = 0; n < count; ++n) log_.Add(0, KeyOf(distances[n]) | hwy::SignMask<T>(), rows[n]);
    return *log_.bounds() != before;
  }

  Walker walker;

 private:
  RadiusLists<T>& lists_;
  T radius_;
  HitLog<T> log_;
  int64_t first_query_ = 0;
};

template <class T>
void SearchRadiusInTree(Driver& driver, RadiusLists<T>& lists, T radius, const TreeWalk& walk,
                        const MetricKernels<T>& kernels) {
  const RadiusJob& job = lists.job();
  const Forests<T> forests(driver, job);
  if (walk.in_packets)
    return WalkQueries<WithinInTree<T, PacketWalker<T>>>(driver, job, walk, forests.x, forests.y,
                                                         kernels, lists, radius);
  WalkQueries<WithinInTree<T, LoneWalker<T>>>(driver, job, walk, forests.x, forests.y, kernels,
                                              lists, radius);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// knn and Chamfer in a tree.
#pragma once

#include "cpu/search/results.h"
#include "cpu/search/tree/lone_list.h"
#include "cpu/search/tree/packet_lists.h"
#include "cpu/search/tree/queries.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T, class Walker, class Lists>
class NearestInTree {
 public:
  NearestInTree(const NeighbourJob& job, const MetricKernels<T>& kernels, const Pointers& data,
                Arena& arena)
      : walker(job, kernels, arena),
        job_(job),
        data_(data),
        lists_(job.k, arena),
        found_{arena.Take<T>(job.k), arena.Take<int64_t>(job.k)} {}

  void StartBatch(int64_t batch) { writer_.emplace(data_, job_.pairs, *job_.of_x, batch, job_.k); }

  void Search(int64_t first, int count) {
    // The queries' rows are scattered, so their lists are asked for before the walk.
    for (int lane = 0; lane < count; ++lane) writer_->Prefetch(walker.RowOfQuery(first + lane));
    lists_.Reset();
    walker.Walk(first, {0, count}, lists_);
    for (int lane = 0; lane < count; ++lane) {
      const int64_t row = walker.RowOfQuery(first + lane);
      const Nearest<T> list = writer_->PlainListOf(row).value_or(found_);
      int64_t found = lists_.Read(lane, list.distances, list.indices);
      if (HWY_UNLIKELY(found < job_.k)) {
        walker.ForEachNanPoint(row, [&](int64_t j) {
          return Append(list, found, std::numeric_limits<T>::quiet_NaN(), j);
        });
        MarkMissing(list, found);
      }
      if (list.indices == found_.indices) writer_->Write(row, 1, list);
    }
  }

  template <class ForEach>
  void ListKnown(int64_t row, T /*known*/, const ForEach& for_each) const {
    int64_t found = 0;
    for_each([&](T distance, int64_t j) { return Append(found_, found, distance, j); });
    MarkMissing(found_, found);
    writer_->Write(row, 1, found_);
  }

  Walker walker;

 private:
  // Returns whether there is room for more.
  bool Append(const Nearest<T>& list, int64_t& found, T distance, int64_t index) const {
    list.distances[found] = distance;
    list.indices[found] = index;
    return ++found < job_.k;
  }

  void MarkMissing(const Nearest<T>& list, int64_t found) const {
    while (found < job_.k) Append(list, found, std::numeric_limits<T>::infinity(), -1);
  }

  const NeighbourJob& job_;
  const Pointers& data_;
  Lists lists_;
  Nearest<T> found_;
  std::optional<ListWriter<T>> writer_;
};

template <class T>
void SearchNearestInTree(Driver& driver, const NeighbourJob& job, const TreeRoute& route,
                         const MetricKernels<T>& kernels) {
  const Forests<T> forests(driver, job);
  const auto search = [&](const NeighbourJob& one_way, const TreeWalk& walk,
                          const Forest<T>& queries, const Forest<T>& points) {
    if (walk.in_packets) {
      return WalkQueries<NearestInTree<T, PacketWalker<T>, PacketLists<T>>>(
          driver, one_way, walk, queries, points, kernels, driver.data());
    }
    WalkQueries<NearestInTree<T, LoneWalker<T>, LoneList<T>>>(driver, one_way, walk, queries,
                                                              points, kernels, driver.data());
  };
  search(job, route.of_x, forests.x, forests.y);
  if (job.of_y) search(job.Swapped(), route.of_y, forests.y, forests.x);
}

}  // namespace calipers::cpu::CALIPERS_ISA

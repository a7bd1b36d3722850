// knn and Chamfer in a tree.
#pragma once

#include "cpu/search/results.h"
#include "cpu/search/tree/packet_lists.h"
#include "cpu/search/tree/queries.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class NearestInTree {
 public:
  NearestInTree(const NeighbourJob& job, const MetricKernels<T>& kernels, const Pointers& data,
                Arena& arena)
      : walker(job.pairs, job.k, kernels, arena),
        job_(job),
        data_(data),
        lists_(job.k, arena),
        found_{arena.Take<T>(job.k), arena.Take<int64_t>(job.k)} {}

  void SearchPacket(const Tree<T>& queries, int64_t first, int count) {
    const ListWriter<T> writer(data_, job_.pairs, *job_.of_x, batch, job_.k);
    // The queries' rows are scattered, so their lists are asked for before the walk.
    for (int lane = 0; lane < count; ++lane) writer.Prefetch(queries.RowAt(first + lane));
    lists_.Reset();
    walker.Walk(hn::FirstN(Tag<T>(), count), lists_);
    for (int lane = 0; lane < count; ++lane) {
      const int64_t row = queries.RowAt(first + lane);
      const Nearest<T> list = writer.PlainListOf(row).value_or(found_);
      int64_t found = lists_.Read(lane, list.distances, list.indices);
      if (HWY_UNLIKELY(found < job_.k)) {
        walker.ForEachNanPoint(row, [&](int64_t j) {
          return Append(list, found, std::numeric_limits<T>::quiet_NaN(), j);
        });
        MarkMissing(list, found);
      }
      if (list.indices == found_.indices) writer.Write(row, 1, list);
    }
  }

  template <class ForEach>
  void ListKnown(int64_t row, T /*known*/, const ForEach& for_each) const {
    int64_t found = 0;
    for_each([&](T distance, int64_t j) { return Append(found_, found, distance, j); });
    MarkMissing(found_, found);
    ListWriter<T>(data_, job_.pairs, *job_.of_x, batch, job_.k).Write(row, 1, found_);
  }

  Walker<T> walker;
  int64_t batch = -1;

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
  PacketLists<T> lists_;
  Nearest<T> found_;
};

template <class T>
void SearchNearestInTree(Driver& driver, const NeighbourJob& job, const MetricKernels<T>& kernels) {
  const Forests<T> forests(driver, job);
  const auto search = [&](const NeighbourJob& one_way, const Forest<T>& queries,
                          const Forest<T>& points) {
    SearchInPackets(driver, one_way, queries, points, kernels, [&](Arena& arena) {
      return NearestInTree<T>(one_way, kernels, driver.data(), arena);
    });
  };
  search(job, forests.x, forests.y);
  if (job.of_y) search(job.Swapped(), forests.y, forests.x);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// The search for point clouds. With very few columns a point's neighbours lie in a small box around
// it, so a group of close queries needs to meet only the points in a box around them.
#pragma once

#include "cpu/search/group_searcher.h"
#include "cpu/search/lengths.h"

namespace calipers::cpu::CALIPERS_ISA {

// The clouds of all batches of a job's x.
template <class T>
class Clouds {
 public:
  Clouds(const NeighbourJob& job, Driver& driver)
      : job_(job),
        data_(driver.data()),
        size_(Cloud<T>::StrideOf(job.pairs.x.rows) * job.pairs.depth),
        members_per_batch_(job.of_x ? Cloud<T>::kIntegersPerMember * job.pairs.x.rows : 0),
        columns_(driver.arena().Take<T>(job.pairs.batches() * size_)),
        members_(driver.arena().Take<int32_t>(job.pairs.batches() * members_per_batch_)) {}

  // Larger groups scan the other set less often, and smaller ones meet fewer of its points.
  Pieces Groups() const {
    const int64_t queries = job_.of_x ? job_.pairs.x.rows : 0;
    const auto size = static_cast<int64_t>(kGroupPerRoot * std::sqrt(static_cast<double>(queries)));
    return {queries, std::clamp<int64_t>(RoundUp(size, kStripRows), kLeastGroup, kMostBlockRows)};
  }

  void Build(int64_t batch) const {
    const Cloud<T> cloud = Of(batch);
    cloud.Load(Matrix::Of(data_, job_.pairs, job_.pairs.x.points, batch));
    if (job_.of_x) cloud.Group(Groups().size);
  }

  void Search(const Piece& group, const Clouds& others, GroupSearcher<T>& searcher) const {
    const Cloud<T> own = Of(group.batch);
    const ListWriter<T> writer(data_, job_.pairs, *job_.of_x, group.batch, job_.k);
    const int64_t end = group.row + group.rows;
    for (int64_t row = std::max(group.row, own.count()); row < end; ++row) writer.WriteMissing(row);
    if (group.row >= own.count()) return;
    searcher.Run(own, group.row, static_cast<int>(std::min(end, own.count()) - group.row),
                 others.Of(group.batch),
                 Matrix::Of(data_, job_.pairs, job_.pairs.y.points, group.batch), writer);
  }

 private:
  Cloud<T> Of(int64_t batch) const {
    const Pairs& pairs = job_.pairs;
    return {columns_ + batch * size_, members_ + batch * members_per_batch_, pairs.x.rows,
            LengthOf(data_, pairs, job_.x_lengths, batch, pairs.x), static_cast<int>(pairs.depth)};
  }

  const NeighbourJob& job_;
  const Pointers& data_;
  int64_t size_;
  int64_t members_per_batch_;
  T* columns_;
  int32_t* members_;
};

template <class T>
void SearchInBoxes(Driver& driver, const NeighbourJob& job, const MetricKernels<T>& kernels) {
  const Pairs& pairs = job.pairs;
  const NeighbourJob swapped = job.Swapped();
  const Clouds<T> x(job, driver), y(swapped, driver);
  const double work =
      kWorkPerNeighbour * static_cast<double>(pairs.batches() * (pairs.x.rows + pairs.y.rows));
  driver.Run({work, 2 * pairs.batches()},
             [&](int64_t task) { (task % 2 == 0 ? x : y).Build(task / 2); });

  const Pieces x_groups = x.Groups(), y_groups = y.Groups();
  const int64_t x_tasks = pairs.batches() * x_groups.per_batch();
  const auto most = static_cast<int>(std::max(x_groups.size, y_groups.size));
  driver.Run(
      {work * static_cast<double>(job.k), x_tasks + pairs.batches() * y_groups.per_batch()},
      [&](Arena& arena) { return GroupSearcher<T>(job, kernels, most, arena); },
      [&](GroupSearcher<T>& searcher, int64_t task) {
        if (task < x_tasks) return x.Search(x_groups[task], y, searcher);
        y.Search(y_groups[task - x_tasks], x, searcher);
      });
  driver.Count(Way::kBoxes, pairs.count());
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Searches for a group of close queries among the points in a box around them. Those keep their
// order, and with it the rule for ties.
#pragma once

#include "cpu/search/cloud.h"
#include "cpu/search/results.h"
#include "cpu/search/screen.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class GroupSearcher {
 public:
  GroupSearcher(const NeighbourJob& job, const MetricKernels<T>& kernels, int group, Arena& arena)
      : job_(job),
        depth_(static_cast<int>(job.pairs.depth)),
        k_(job.k + (job.exclude_self ? 1 : 0)),
        screen_(kernels, job.pairs, kTiling, k_, false, group, 0, arena),
        query_rows_(arena.Take<Row>(group)),
        queries_(arena.Take<Point<T>>(group)),
        selected_rows_(arena.Take<Row>(kMostSelected + Cloud<T>::kScanned)),
        selected_(arena.Take<Point<T>>(kMostSelected)) {}

  // Searches for `count` members of `own`. `others` is `candidates` as the caller holds them.
  void Run(const Cloud<T>& own, int64_t first, int count, const Cloud<T>& candidates,
           const Matrix& others, const ListWriter<T>& writer) {
    for (int i = 0; i < count; ++i) query_rows_[i] = own.RowOfMember(first + i);
    own.Gather(query_rows_, count, queries_);
    Box<T> box = FirstBox(count, own, candidates);
    // The second box holds all that the first search left in doubt, unless that is unbounded.
    for (int round = 0; count > 0; ++round) {
      const int64_t most = std::min<int64_t>(kMostSelected, candidates.count() / 2);
      const int64_t selected = round > 1 ? most + 1 : candidates.Select(box, most, selected_rows_);
      Worked(candidates.count());
      const bool all = selected > most || selected < k_;
      if (!all) candidates.Gather(selected_rows_, selected, selected_);
      const Nearest<T> found =
          all ? Search(count, others, candidates.count())
              : Search(count, Matrix::Of(selected_->data(), kShallowDepth), selected);
      count = all ? Deliver<true>(count, found, box, writer)
                  : Deliver<false>(count, found, box, writer);
    }
  }

 private:
  using Row = typename Cloud<T>::Row;

  static constexpr Tiling kTiling = {Form::kDirect, kMostBlockRows, kWideBlockRowBytes / sizeof(T),
                                     false};

  // This guesses that the neighbours are as far as they would be if both sets were spread alike.
  Box<T> FirstBox(int count, const Cloud<T>& own, const Cloud<T>& candidates) const {
    Box<T> box;
    for (int i = 0; i < count; ++i) box.Include(queries_[i]);
    T side = 0;
    for (int k = 0; k < depth_; ++k) side += box.Side(k) / static_cast<T>(depth_);
    const double within =
        static_cast<double>(count * candidates.count()) / static_cast<double>(own.count());
    const double share = static_cast<double>(k_ + kSpareNeighbours) / within;
    box.Widen(side * static_cast<T>(kMarginShare * std::pow(share, 1.0 / depth_)), depth_);
    return box;
  }

  // Writes the lists that no point outside the box could enter. Keeps the other queries, gives them
  // a box that would do, and returns their number.
  template <bool kOfAll>
  HWY_NOINLINE int Deliver(int count, Nearest<T> found, Box<T>& box, const ListWriter<T> writer) {
    const Box<T> searched = std::exchange(box, {});
    const int64_t k = k_;
    int doubts = 0;
    for (int i = 0; i < count; ++i) {
      const Nearest<T> list = {found.distances + i * k, found.indices + i * k};
      const T reach = ReachOf(list.distances[k - 1]);
      if (kOfAll || searched.Holds(queries_[i], reach)) {
        if constexpr (!kOfAll) {
          for (int64_t n = 0; n < k; ++n) list.indices[n] = selected_rows_[list.indices[n]];
        }
        if (job_.exclude_self) Remove(query_rows_[i], list);
        writer.Write(query_rows_[i], 1, list);
      } else {
        box.Include(queries_[i], reach);
        queries_[doubts] = queries_[i];
        query_rows_[doubts++] = query_rows_[i];
      }
    }
    box.Widen(0, depth_);
    return doubts;
  }

  // No coordinate differs by more than the p-norm, so a point farther than this along some axis
  // measures farther than `distance`, whatever the roundings. It is NaN if that cannot be said.
  T ReachOf(T distance) const {
    using Limits = std::numeric_limits<T>;
    if (!(distance < Limits::max() / 2)) return Limits::quiet_NaN();
    const T padded = distance * T{1.001} + 2 * Limits::min();
    return job_.pairs.traits.norm_degree == 2 ? std::sqrt(padded) : padded;
  }

  Nearest<T> Search(int count, const Matrix& points, int64_t rows) {
    screen_.SetPoints(Matrix::Of(queries_->data(), kShallowDepth), count, points, rows);
    screen_.Scan({0, 0, count}, count, {0, rows});
    return screen_.ConcludeX(count);
  }

  void Remove(int64_t row, Nearest<T> list) const {
    for (int64_t n = std::find(list.indices, list.indices + k_, row) - list.indices; n + 1 < k_;
         ++n) {
      list.distances[n] = list.distances[n + 1];
      list.indices[n] = list.indices[n + 1];
    }
  }

  const NeighbourJob& job_;
  int depth_;
  int64_t k_;  // It counts the point itself, if that is to be left out.
  Screen<T> screen_;
  Row* query_rows_;
  Point<T>* queries_;
  Row* selected_rows_;
  Point<T>* selected_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

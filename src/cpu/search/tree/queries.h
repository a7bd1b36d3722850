// Hands the queries of a search to workers, in packets that lie close together. The queries get a
// tree of their own for that, in whose order they are taken.
#pragma once

#include "cpu/pairs/blocks.h"
#include "cpu/search/index.h"
#include "cpu/search/known_answers.h"
#include "cpu/search/tree/cost.h"
#include "cpu/search/tree/forest.h"
#include "cpu/search/tree/walker.h"

namespace calipers::cpu::CALIPERS_ISA {

// Builds the trees of both sides, as far as an index does not have them.
template <class T>
struct Forests {
  Forests(Driver& driver, const NeighbourJob& job)
      : x(job.pairs, job.pairs.x, job.x_lengths, driver),
        y(job.pairs, job.pairs.y, job.y_lengths, driver,
          job.index ? std::optional(driver.only_counts() ? nullptr
                                                         : BodyOfIndex(driver.data()[*job.index]))
                    : std::nullopt) {
    if (job.index) driver.Count(Way::kIndex, job.pairs.count());
    const bool repeats = !driver.only_counts() && x.Repeats(y);
    if (repeats) x.ShareTreesOf(y);
    // The larger tree starts first, as its first splits cannot be shared.
    const Forest<T>* wanted[2] = {&y, &x};
    const std::span<const Forest<T>*> built =
        std::span(wanted).first(repeats ? 1 : 2).subspan(job.index ? 1 : 0);
    if (built.size() == 2 && x.points() > y.points()) std::swap(wanted[0], wanted[1]);
    if (!built.empty()) BuildForests<T>(driver, built);
  }

  Forest<T> x, y;
};

// make(arena) builds a searcher. That has a `walker`, the `batch` that it is in, and
//
//   SearchPacket(queries, first, count)   for finite queries, which the walker has loaded
//   ListKnown(row, known, for_each)       where for_each(take) is as ForEachKnownNeighbour
template <class T, class Make>
void SearchInPackets(Driver& driver, const NeighbourJob& job, const Forest<T>& queries,
                     const Forest<T>& points, const MetricKernels<T>& kernels, const Make& make) {
  const Pairs& pairs = job.pairs;
  const double work = WorkOfTreeQuery<T>(job);
  const auto packets =
      static_cast<int64_t>(std::clamp(kWorkPerBlock / work / kLanes<T>, 1.0, 64.0));
  const Pieces pieces = {pairs.x.rows, packets * kLanes<T>};
  driver.Run({work * static_cast<double>(pairs.batches() * pairs.x.rows),
              pairs.batches() * pieces.per_batch()},
             make, [&](auto& searcher, int64_t task) {
               const auto [batch, begin, count] = pieces[task];
               const Tree<T> tree = queries.OfBatch(batch);
               const Candidates candidates(driver.data(), job, batch);
               if (std::exchange(searcher.batch, batch) != batch)
                 searcher.walker.SetTrees(tree, points.OfBatch(batch), candidates);
               const auto& root = tree.root();
               const int64_t end = begin + count,
                             finite_end = std::clamp<int64_t>(root.finite.end, begin, end);
               for (int64_t first = begin; first < finite_end; first += kLanes<T>) {
                 const auto lanes =
                     static_cast<int>(std::min<int64_t>(finite_end - first, kLanes<T>));
                 searcher.walker.LoadPacket(first, lanes);
                 searcher.SearchPacket(tree, first, lanes);
               }
               for (int64_t position = finite_end; position < end; ++position) {
                 const bool padding = position >= root.count;
                 const int64_t row = padding ? position : tree.RowAt(position);
                 const T known = position < root.first_nan ? std::numeric_limits<T>::infinity()
                                                           : std::numeric_limits<T>::quiet_NaN();
                 searcher.ListKnown(row, known, [&](const auto& take) {
                   if (!padding)
                     ForEachKnownNeighbour(kernels, searcher.walker.origin(), candidates, row,
                                           known, take);
                 });
                 Count(Way::kKnown, padding ? 0 : candidates.y_length);
               }
             });
}

}  // namespace calipers::cpu::CALIPERS_ISA

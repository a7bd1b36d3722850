// Hands the queries of a search to workers, so that those which lie close together come together.
// The queries get a tree of their own for that, in whose order they are taken.
#pragma once

#include "cpu/pairs/blocks.h"
#include "cpu/search/index.h"
#include "cpu/search/known_answers.h"
#include "cpu/search/tree/cost.h"
#include "cpu/search/tree/forest.h"
#include "cpu/search/tree/lone_walker.h"
#include "cpu/search/tree/packet_walker.h"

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
    if (!job.of_y) x.most_leaf = kMostQueryLeaf;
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

// Searcher(job, kernels, extras..., arena) has a `walker`, and
//
//   StartBatch(batch)
//   Search(first, count)              takes as many finite queries as its walker does, by their
//   positions ListKnown(row, known, for_each)   takes any other, where for_each(take) is as
//   ForEachKnownNeighbour
template <class Searcher, class T, class... Extras>
void WalkQueries(Driver& driver, const NeighbourJob& job, const TreeWalk& walk,
                 const Forest<T>& queries, const Forest<T>& points, const MetricKernels<T>& kernels,
                 Extras&... extras) {
  struct Worker {
    Searcher searcher;
    int64_t batch = -1;
  };
  constexpr int kOwnQueries = decltype(Searcher::walker)::kQueries;
  const Pairs& pairs = job.pairs;
  const auto walks =
      static_cast<int64_t>(std::max(kWorkPerBlock / walk.work_of_query / kOwnQueries, 1.0));
  const Pieces pieces = {pairs.x.rows, walks * kOwnQueries};
  const auto run = [&](Worker& worker, int64_t task) {
    Searcher& searcher = worker.searcher;
    const auto [batch, begin, count] = pieces[task];
    const Tree<T> tree = queries.OfBatch(batch);
    const Candidates candidates(driver.data(), job, batch);
    if (std::exchange(worker.batch, batch) != batch) {
      searcher.walker.SetTrees(tree, points.OfBatch(batch), candidates);
      searcher.StartBatch(batch);
    }
    const auto& root = tree.root();
    const int64_t end = begin + count,
                  finite_end = std::clamp<int64_t>(root.finite.end, begin, end);
    for (int64_t first = begin; first < finite_end; first += kOwnQueries) {
      searcher.Search(first, static_cast<int>(std::min<int64_t>(finite_end - first, kOwnQueries)));
    }
    for (int64_t position = finite_end; position < end; ++position) {
      const bool padding = position >= root.count;
      const int64_t row = padding ? position : tree.RowAt(position);
      const T known = position < root.first_nan ? std::numeric_limits<T>::infinity()
                                                : std::numeric_limits<T>::quiet_NaN();
      searcher.ListKnown(row, known, [&](const auto& take) {
        if (!padding)
          ForEachKnownNeighbour(kernels, pairs.traits, searcher.walker.origin(), candidates, row,
                                known, take);
      });
      Count(Way::kKnown, padding ? 0 : candidates.y_length);
    }
  };
  driver.Run(
      {walk.work_of_query * static_cast<double>(pairs.batches() * pairs.x.rows),
       pairs.batches() * pieces.per_batch()},
      [&](Arena& arena) { return Worker{Searcher(job, kernels, extras..., arena)}; }, run);
}

}  // namespace calipers::cpu::CALIPERS_ISA

// Points without columns are all equally far apart, so a query's neighbours are simply the first
// rows that it may find. Such points take no memory, and there can be any number of them.
#pragma once

#include "cpu/search/radius_lists.h"
#include "cpu/search/results.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
T DistanceWithoutColumns(const Traits& traits) {
  return traits.normalises ? std::numeric_limits<T>::quiet_NaN() : 0;
}

// Calls take(batch, row, count, list) for each query, where list(to) writes its `count` neighbours.
template <class Take>
void ForEachQueryWithoutColumns(Driver& driver, const NeighbourJob& job, int64_t most,
                                const Take& take) {
  int64_t* const first_rows = driver.arena().Take<int64_t>(most + 1);
  for (int64_t batch = 0; !driver.only_counts() && batch < job.pairs.batches(); ++batch) {
    const Candidates candidates(driver.data(), job, batch);
    int64_t listed = 0;  // One more than `most` leaves enough for a query that is among them.
    for (int64_t j = 0; j < candidates.y_length && listed <= most; ++j) {
      if (!candidates.IsMasked(j)) first_rows[listed++] = j;
      if (j % kPairsPerReport == 0) Worked(kPairsPerReport);
    }
    for (int64_t i = 0; i < job.pairs.x.rows; ++i) {
      const int64_t own = candidates.OwnPointOf(i);
      const bool is_listed = std::binary_search(first_rows, first_rows + listed, own);
      const int64_t count = i < candidates.x_length ? std::min(listed - is_listed, most) : 0;
      take(batch, i, count, [&](auto* to) {
        for (int64_t n = 0; n < count; ++n)
          to[n] = first_rows[n + (is_listed && first_rows[n] >= own)];
        Worked(kPairWork * count);
      });
      Worked(kWorkPerDeliveredValue);
    }
  }
  driver.Count(Way::kKnown, job.pairs.count());
}

template <class T>
void SearchNearestWithoutColumns(Driver& driver, const NeighbourJob& job,
                                 const NeighbourLayout& out) {
  const Traits& traits = job.pairs.traits;
  const Nearest<T> found = {driver.arena().Take<T>(job.k), driver.arena().Take<int64_t>(job.k)};
  ForEachQueryWithoutColumns(
      driver, job, job.k, [&](int64_t batch, int64_t row, int64_t count, auto list) {
        list(found.indices);
        Fill(found.distances, count, DistanceWithoutColumns<T>(traits));
        Fill(found.distances + count, job.k - count, math::Farthest<T>(traits.largest_first));
        Fill(found.indices + count, job.k - count, -1);
        ListWriter<T>(driver.data(), job.pairs, out, batch, job.k).Write(row, 1, found);
      });
}

template <class T>
void SearchRadiusWithoutColumns(Driver& driver, RadiusLists<T>& lists, T radius) {
  using K = Key<T>;
  const RadiusJob& job = lists.job();
  const bool largest_first = job.pairs.traits.largest_first;
  const K order = OrderOf(DistanceWithoutColumns<T>(job.pairs.traits), largest_first);
  const int64_t most = order <= OrderOf(radius, largest_first) ? job.k : 0;
  const Hits<K> hits = {driver.arena().Take<K>(most + kLanes<K>),
                        driver.arena().Take<K>(most + kLanes<K>)};
  driver.Once([&] { Fill(hits.orders, most, order); });
  ForEachQueryWithoutColumns(driver, job, most,
                             [&](int64_t batch, int64_t row, int64_t count, auto list) {
                               const int64_t place = lists.Reserve(count);
                               if (!lists.only_counts()) list(hits.indices);
                               lists.Put(lists.QueryOf(batch, row), hits, count, place);
                             });
}

}  // namespace calipers::cpu::CALIPERS_ISA

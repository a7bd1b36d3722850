// Where the lists of a radius search go. Filling writes each to its place. Counting does not know
// the places until it ends, so if it is to write the lists too, it spools them in the workspace
// first.
#pragma once

#include <numeric>

#include "cpu/pairs/blocks.h"
#include "cpu/pairs/driver.h"
#include "cpu/pairs/flat_lists.h"
#include "cpu/search/candidates.h"
#include "cpu/search/select.h"
#include "cpu/search/sort.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class RadiusLists {
 public:
  using K = Key<T>;

  RadiusLists(const RadiusJob& job, Driver& driver)
      : job_(job),
        pairs_(job.pairs),
        data_(driver.data()),
        queries_(pairs_.batches() * pairs_.x.rows),
        offsets_(static_cast<int64_t*>(data_[job.lists.offsets.operand])),
        only_counts_(job.counts && job.lists.capacity == 0) {
    if (job.counts && !only_counts_) {
      for (K** spool : {&spool_.orders, &spool_.indices})
        *spool = driver.arena().Take<K>(job.lists.capacity + kLanes<K>);
      places_ = driver.arena().Take<int64_t>(queries_);
    }
    driver.Once([&] {
      if (!job.counts) CheckOffsets(data_, pairs_, job.lists);
    });
  }

  const RadiusJob& job() const { return job_; }

  // Once the lists are known not to fit, their lengths are all that is wanted.
  bool only_counts() const { return only_counts_.load(std::memory_order_relaxed); }

  int64_t QueryOf(int64_t batch, int64_t row) const {
    return pairs_.BatchOffset(job_.lists.offsets, batch) + row;
  }

  // Gives the place in the spool for some lists of this many entries in all.
  int64_t Reserve(int64_t entries) {
    if (!job_.counts || entries == 0) return 0;
    const int64_t place = spooled_.fetch_add(entries);
    if (place + entries > job_.lists.capacity) Overflow();
    return place;
  }

  // Says that a list is longer than all the outputs together.
  void Overflow() {
    only_counts_ = true;
    if (!job_.counts) mismatch_ = true;
  }

  void PutCount(int64_t query, int64_t count) {
    if (job_.counts) {
      offsets_[query + 1] = count;
    } else if (offsets_[query + 1] - offsets_[query] != count) {
      mismatch_ = true;
    }
  }

  void Put(int64_t query, const Hits<K>& hits, int64_t count, int64_t place) {
    PutCount(query, count);
    if (count == 0 || only_counts()) return;
    if (!job_.counts)
      return Write(hits, offsets_[query], std::min(count, offsets_[query + 1] - offsets_[query]));
    places_[query] = place;
    hits.CopyTo(spool_.From(place), count);
  }

  void Finish(Driver& driver) const {
    driver.Once([&] {
      Require(!mismatch_, Status::kBadValue, "offsets does not hold the counts of this search");
      if (!job_.counts) return;
      offsets_[0] = 0;
      std::partial_sum(offsets_, offsets_ + queries_ + 1, offsets_);
    });
    if (!job_.counts || only_counts()) return;
    const Pieces pieces = {queries_, kPairsPerReport};
    driver.Run(
        {kWorkPerDeliveredValue * static_cast<double>(spooled_ + queries_), pieces.per_batch()},
        [&](int64_t task) {
          const auto [batch, first, count] = pieces[task];
          for (int64_t query = first; query < first + count; ++query) {
            const int64_t length = offsets_[query + 1] - offsets_[query];
            if (length > 0) Write(spool_.From(places_[query]), offsets_[query], length);
          }
        });
  }

 private:
  void Write(const Hits<K>& hits, int64_t offset, int64_t count) const {
    const Tag<T> d;
    const Matrix out =
        Matrix{static_cast<std::byte*>(data_[job_.distances]), pairs_.dtype, 0, 1}.Shifted(offset);
    ForEachVector<T>(count, [&, in_place = out.Holds<T>()](int64_t i, auto lanes) {
      const Vec<T> distances =
          DistanceOf<T>(hn::LoadU(Tag<K>(), hits.orders + i), pairs_.traits.largest_first);
      if (in_place) return StoreUpTo(distances, d, out.As<T>() + i, lanes);
      HWY_ALIGN T wide[kLanes<T>];
      hn::Store(distances, d, wide);
      CopyBlock(Matrix::Of(wide, 0), out.Shifted(i), 1, lanes);
    });
    std::copy_n(hits.indices, count, static_cast<int64_t*>(data_[job_.indices]) + offset);
  }

  const RadiusJob& job_;
  const Pairs& pairs_;
  const Pointers& data_;
  int64_t queries_;
  int64_t* offsets_;
  Hits<K> spool_{};
  int64_t* places_ = nullptr;
  std::atomic<int64_t> spooled_ = 0;
  std::atomic<bool> only_counts_, mismatch_ = false;
};

}  // namespace calipers::cpu::CALIPERS_ISA

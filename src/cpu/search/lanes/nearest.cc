// A panel of queries meets every point, and keeps only the least key of each group of points. The
// point with the least key of all is measured, and its distance leaves few groups to look at again.

#include "cpu/search/lanes/nearest.h"

#include "cpu/search/lanes/fine_coder.h"
#include "cpu/search/repeats.h"
#include "cpu/search/results.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

using Keys = Vec<int32_t>;
constexpr int kGroupRows = FineGroups::kRows;
constexpr int kQueries = kPanelWidth<float>;

// Adds two products of codes to each lane.
HWY_INLINE Keys AddProducts(Keys sums, Keys x, Keys y) {
#if HWY_TARGET <= HWY_AVX3
  // As in the integer form, IntegersRun checks for this instruction.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(x.raw), "v"(y.raw));
  return sums;
#else
  const Tag<int16_t> codes;
  return InRegister(
      sums + hn::WidenMulPairwiseAdd(Tag<int32_t>(), hn::BitCast(codes, x), hn::BitCast(codes, y)));
#endif
}

// A key is the point's half square less its product with the query. With the query's half square
// it makes half of their squared distance, in steps, or up to 1 less.
//
// This writes kQueries least keys for each group, and the first row of each query's best group.
// `words` is a constant where that lets the queries stay in registers.
template <class Words>
HWY_NOINLINE void FindLeastKeys(const int32_t* queries, const int32_t* points, Words words,
                                int rows, int32_t* minima, int32_t* best_rows) {
  constexpr int kPoints = 4;
  const Tag<int32_t> d;
  const int64_t group_size = (words + 1) * kGroupRows;
  HWY_ALIGN int32_t best[kQueries];
  std::fill_n(best, kQueries, FineGroups::kHidden);
  std::fill_n(best_rows, kQueries, 0);
  for (int row = 0; row < rows; row += kGroupRows, points += group_size, minima += kQueries) {
    Keys least[kPanelVectors];
    std::fill_n(least, kPanelVectors, hn::Set(d, FineGroups::kHidden));
#pragma GCC unroll 1
    for (int j = 0; j < kGroupRows; j += kPoints) {
      Keys tile[kPoints][kPanelVectors];
#pragma GCC unroll 4
      for (int n = 0; n < kPoints; ++n)
        std::fill_n(tile[n], kPanelVectors, hn::Set(d, points[words * kGroupRows + j + n]));
      int word = 0;
      do {
        Keys x[kPanelVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kPanelVectors; ++v)
          x[v] = hn::Load(d, queries + v * group_size + word * kGroupRows);
#pragma GCC unroll 4
        for (int n = 0; n < kPoints; ++n) {
          const Keys y = hn::Set(d, points[word * kGroupRows + j + n]);
#pragma GCC unroll 4
          for (int v = 0; v < kPanelVectors; ++v) tile[n][v] = AddProducts(tile[n][v], x[v], y);
        }
      } while (++word < words);
#pragma GCC unroll 4
      for (int v = 0; v < kPanelVectors; ++v) {
        least[v] = hn::Min(
            least[v], hn::Min(hn::Min(tile[0][v], tile[1][v]), hn::Min(tile[2][v], tile[3][v])));
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kPanelVectors; ++v) {
      const int lane = v * kGroupRows;
      const Keys before = hn::Load(d, best + lane);
      hn::Store(least[v], d, minima + lane);
      hn::Store(hn::Min(least[v], before), d, best + lane);
      hn::Store(hn::IfThenElse(least[v] < before, hn::Set(d, row), hn::Load(d, best_rows + lane)),
                d, best_rows + lane);
    }
  }
}

template <class T>
class LaneSearcher {
 public:
  // A task has at most `most_queries`.
  LaneSearcher(const NeighbourJob& job, const MetricKernels<T>& kernels, const Pointers& data,
               int64_t most_queries, Arena& arena)
      : job_(job),
        kernels_(kernels),
        data_(data),
        span_rows_(CeilDiv(job.pairs.y.rows, CeilDiv(job.pairs.y.rows, kLaneSpanRows))),
        coder_(job.pairs, arena),
        queries_(kQueries, job.pairs.depth, arena),
        points_(span_rows_, job.pairs.depth, arena),
        minima_(arena.Take<int32_t>(CeilDiv(span_rows_, kGroupRows) * kQueries)),
        repeats_(job.pairs, span_rows_, arena),
        scratch_(arena.Take<T>(RowPair<T>::ScratchSize(job.pairs.depth))),
        best_{arena.Take<T>(most_queries), arena.Take<int64_t>(most_queries)},
        rivals_per_query_(NanosecondsOfLane(span_rows_, job.pairs.depth) / kNanosecondsPerRival) {}

  // Returns false if it refuses the data.
  bool Search(const Piece& x) {
    const Candidates all(data_, job_, x.batch);
    const auto real = static_cast<int>(std::clamp<int64_t>(all.x_length - x.row, 0, x.rows));
    std::fill_n(best_.distances, x.rows, std::numeric_limits<T>::infinity());
    std::fill_n(best_.indices, x.rows, -1);
    for (int64_t row = 0; real > 0 && row < all.y_length; row += span_rows_) {
      const bool coded = std::exchange(span_, {x.batch, row}) == std::pair(x.batch, row);
      if (!coded && !CodeSpan(all.Among({row, std::min(row + span_rows_, all.y_length)})))
        return false;
      for (int first = 0; first < real; first += kQueries) {
        const int count = std::min(real - first, kQueries);
        while (!SearchPanel(x.row + first, count)) {
          if (!HideRepeats()) return false;
        }
        KeepNearer(first, count, row);
      }
    }
    ListWriter<T>(data_, job_.pairs, *job_.of_x, x.batch, 1).Write(x.row, x.rows, best_);
    return true;
  }

 private:
  bool CodeSpan(const Candidates& candidates) {
    candidates_ = candidates;
    const int64_t n = candidates.y_length;
    if (!coder_.Fit(candidates.x, candidates.x_length, candidates.y, n)) return false;
    for (int64_t row = 0; row < n; row += kQueries)
      coder_.Code(candidates.y.From(row), n - row, false, points_, row);
    for (int64_t row = 0; candidates.mask && row < n; ++row) {
      if (candidates.IsMasked(row)) points_.Hide(row);
    }
    spare_rivals_ = FirstSpareRivals();
    hid_repeats_ = false;
    return true;
  }

  // Takes the results of a panel among the span that starts at `base`.
  void KeepNearer(int first, int count, int64_t base) {
    T* const distances = best_.distances + first;
    int64_t* const indices = best_.indices + first;
    for (int i = 0; i < count; ++i) {
      const bool nearer =
          indices[i] < 0 || OrderOf(distances_[i], false) < OrderOf(distances[i], false);
      if (!nearer || indices_[i] < 0) continue;
      distances[i] = distances_[i];
      indices[i] = base + indices_[i];
    }
  }

  // A query far outside the box may have every point for a rival.
  double FirstSpareRivals() const {
    return kQueries * rivals_per_query_ + static_cast<double>(span_rows_);
  }

  // Equal points are the commonest cause of many rivals. Returns false if they are gone already.
  bool HideRepeats() {
    if (std::exchange(hid_repeats_, true)) return false;
    repeats_.Reset(candidates_.y, 1, scratch_);
    const Pieces pieces = {candidates_.y_length, RowSet::kMostRows};
    for (int64_t number = 0; number < pieces.per_batch(); ++number) {
      const Piece y = pieces[number];
      RowSet rows(candidates_, y);
      repeats_.RemoveRepeats(rows, y.row);
      for (int j = 0; j < y.rows; ++j) {
        if (!rows.Has(j)) points_.Hide(y.row + j);
      }
    }
    spare_rivals_ = FirstSpareRivals();
    return true;
  }

  bool SearchPanel(int64_t first, int real) {
    const int64_t n = candidates_.y_length, depth = job_.pairs.depth;
    origin_ = {candidates_.x.From(first), candidates_.y, depth, nullptr, scratch_};
    coder_.Code(origin_.x, real, true, queries_, 0);
    const auto find = [&](auto words) {
      FindLeastKeys(queries_.values, points_.values, words, static_cast<int>(n), minima_,
                    best_rows_);
    };
    queries_.words == 2 ? find(std::integral_constant<int, 2>()) : find(queries_.words);
    Count(Way::kQueryLanes, real * n);
    Worked(kQueries * (n * queries_.words + static_cast<int64_t>(kWorkPerNeighbour)));
    spare_rivals_ += real * rivals_per_query_;
    return MeasureLeaders(first, real) && MeasureRivals();
  }

  HWY_INLINE Keys KeysOf(int query, int first_row) const {
    const Tag<int32_t> d;
    const int32_t* const x = queries_.At(query);
    const int32_t* const y = points_.At(first_row);
    Keys keys = hn::Load(d, y + points_.words * kGroupRows);
    for (int at = 0; at < points_.words * kGroupRows; at += kGroupRows)
      keys = AddProducts(keys, hn::Set(d, x[at]), hn::Load(d, y + at));
    return keys;
  }

  // Gives each query a result, and the largest key of a point that could be as near.
  bool MeasureLeaders(int64_t first, int real) {
    const Tag<int32_t> d;
    searching_ = 0;
    for (int query = 0; query < real; ++query) {
      if (HWY_UNLIKELY(*queries_.HalfSquareAt(query) == FineGroups::kHidden)) {
        if (!AnswerKnown(first, query)) return false;
        continue;
      }
      const int row = best_rows_[query];
      // The leader's own group is kept whole, and so need not be found among the others.
      const int32_t least =
          std::exchange(minima_[row / kGroupRows * kQueries + query], FineGroups::kHidden);
      if (least == FineGroups::kHidden) return false;
      const Keys keys = KeysOf(query, row);
      hn::Store(keys, d, own_keys_[query]);
      owners_[searching_] = query;
      rows_[searching_++] =
          row + static_cast<int>(hn::FindKnownFirstTrue(d, keys == hn::Set(d, least)));
    }
    kernels_.Measure(origin_, {owners_, rows_, searching_}, measured_);
    HWY_ALIGN T sums[kQueries] = {};
    for (int n = 0; n < searching_; ++n) {
      // The hidden points could tie with a leader that is infinitely far.
      if (!std::isfinite(measured_[n])) return false;
      const int64_t query = searchers_[n] = owners_[n];
      sums[query] = distances_[query] = measured_[n];
      indices_[query] = rows_[n];
    }
    const hn::Rebind<int32_t, Tag<T>> integers;
    for (int query = 0; query < kQueries; query += kLanes<T>) {
      kernels_.SumsBeyond(sums + query, sums + query);
      const auto own = hn::LoadU(integers, queries_.HalfSquareAt(query));
      hn::StoreU(hn::IfThenElse(own == hn::Set(integers, FineGroups::kHidden),
                                hn::Set(integers, std::numeric_limits<int32_t>::min()),
                                coder_.HalfSquareWithin(hn::Load(Tag<T>(), sums + query)) - own),
                 integers, bounds_ + query);
    }
    return true;
  }

  bool AnswerKnown(int64_t first, int query) {
    const std::optional<T> known = KnownDistance<T>(
        job_.pairs.traits, KindOfRow(origin_.x.From(query), origin_.depth, scratch_));
    if (!known) return false;
    indices_[query] = -1;
    ForEachKnownNeighbour(kernels_, job_.pairs.traits, origin_.From(-first, 0), candidates_,
                          first + query, *known, [&](T distance, int64_t j) {
                            distances_[query] = distance;
                            indices_[query] = j;
                            return false;
                          });
    Count(Way::kKnown, candidates_.y_length);
    return true;
  }

  // Returns false once there have been more rivals than the fine codes are worth.
  bool MeasureRivals() {
    const Tag<int32_t> d;
    const auto within = [&](int query, Keys keys) {
      return BitsOf(d, keys <= hn::Set(d, bounds_[query]));
    };
    for (const int query : std::span(searchers_, searching_)) {
      const int row = best_rows_[query];
      const uint64_t leader = uint64_t{1} << (indices_[query] - row);
      if (const uint64_t rivals = within(query, hn::Load(d, own_keys_[query])) & ~leader)
        List(query, row, rivals);
    }
    const int32_t* minima = minima_;
    for (int row = 0; row < candidates_.y_length && spare_rivals_ >= 0;
         row += kGroupRows, minima += kQueries) {
      uint64_t queries = 0;
#pragma GCC unroll 4
      for (int lane = 0; lane < kQueries; lane += kGroupRows)
        queries |= BitsOf(d, hn::Load(d, minima + lane) <= hn::Load(d, bounds_ + lane)) << lane;
      ForEachBit(queries, [&](int query) {
        // A later point cannot beat a distance of 0.
        if (distances_[query] > 0 || row < indices_[query])
          List(query, row, within(query, KeysOf(query, row)));
      });
    }
    MeasureListed();
    return spare_rivals_ >= 0;
  }

  HWY_INLINE void List(int query, int first_row, uint64_t rivals) {
    std::fill_n(owners_ + listed_, kGroupRows, query);
    listed_ += ListBits(rivals, first_row, rows_ + listed_);
    if (listed_ >= kQueries) MeasureListed();
  }

  HWY_NOINLINE void MeasureListed() {
    const int count = std::exchange(listed_, 0);
    kernels_.Measure(origin_, {owners_, rows_, count}, measured_);
    for (int n = 0; n < count; ++n) {
      T& distance = distances_[owners_[n]];
      int64_t& index = indices_[owners_[n]];
      const bool wins =
          (measured_[n] < distance) | ((measured_[n] == distance) & (rows_[n] < index));
      distance = std::min(distance, measured_[n]);
      index += (rows_[n] - index) & -int64_t{wins};
    }
    spare_rivals_ -= count;
  }

  const NeighbourJob& job_;
  const MetricKernels<T>& kernels_;
  const Pointers& data_;
  int64_t span_rows_;
  FineCoder<T> coder_;
  FineGroups queries_, points_;
  int32_t* minima_;
  Repeats<T> repeats_;
  T* scratch_;
  Nearest<T> best_;          // These are for each query of the task.
  double rivals_per_query_;  // Measuring so many would double a query's time.

  // These are for the span of y that is coded, which is named by its batch and first row.
  std::pair<int64_t, int64_t> span_ = {-1, 0};
  Candidates candidates_;
  double spare_rivals_ = 0;
  bool hid_repeats_ = false;

  // These are for each query of a panel.
  RowPair<T> origin_{};
  T distances_[kQueries];
  int64_t indices_[kQueries];
  HWY_ALIGN int32_t best_rows_[kQueries];
  HWY_ALIGN int32_t bounds_[kQueries];
  HWY_ALIGN int32_t own_keys_[kQueries][kGroupRows];
  int searchers_[kQueries];  // These are the queries that have codes.
  int searching_ = 0;

  // These are for the pairs that wait to be measured.
  static constexpr int kMostListed = kQueries + kGroupRows + kOverrunPadding;
  int64_t owners_[kMostListed], rows_[kMostListed];
  T measured_[kMostListed];
  int listed_ = 0;
};

}  // namespace

template <class T>
bool SearchInQueryLanes(Driver& driver, const NeighbourJob& job, const MetricKernels<T>& kernels) {
  const Pairs& pairs = job.pairs;
  const LaneShares shares(pairs, driver.threads());
  const Pieces x = shares.x;
  std::atomic<bool> refused = false;
  driver.Run(
      {shares.nanoseconds * kWorkPerNanosecond, pairs.batches() * x.per_batch()},
      [&](Arena& arena) { return LaneSearcher<T>(job, kernels, driver.data(), x.size, arena); },
      [&](LaneSearcher<T>& searcher, int64_t task) {
        if (!refused && !searcher.Search(x[task])) refused = true;
      });
  if (refused) driver.Count(Way::kRefused, pairs.count());
  return !refused && !driver.only_counts();
}

template bool SearchInQueryLanes(Driver&, const NeighbourJob&, const MetricKernels<float>&);
template bool SearchInQueryLanes(Driver&, const NeighbourJob&, const MetricKernels<double>&);

}  // namespace calipers::cpu::CALIPERS_ISA

// The radius search that meets every pair. It measures those whose keys could lie within the
// radius.
#pragma once

#include "cpu/search/cutoffs.h"
#include "cpu/search/hit_log.h"
#include "cpu/search/route.h"
#include "cpu/search/row_set.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class RadiusScanner {
 public:
  RadiusScanner(RadiusLists<T>& lists, T radius, const SearchRoute& route,
                const MetricKernels<T>& kernels, const Pointers& data, Arena& arena)
      : job_(lists.job()),
        lists_(lists),
        route_(route),
        kernels_(kernels),
        data_(data),
        radius_order_(OrderOf(radius, job_.pairs.traits.largest_first)),
        tiles_(*this, kernels, route.tiling, route.finer, route.reads_codes, job_.pairs, arena),
        cutoffs_(kernels, job_.pairs, route.tiling.x_rows, arena),
        log_(lists, radius, route.tiling.x_rows, arena),
        x_rows_(arena.Take<int64_t>(kMostBundle + route.tiling.y_rows)),
        y_rows_(arena.Take<int64_t>(kMostBundle + route.tiling.y_rows + kOverrunPadding)),
        distances_(arena.Take<T>(kMostBundle + route.tiling.y_rows)) {}

  void Run(const Piece& x) {
    if (x.batch != batch_) {
      batch_ = x.batch;
      candidates_ = {data_, job_, batch_};
      tiles_.SetPoints(candidates_.x, candidates_.x_length, candidates_.y, candidates_.y_length,
                       route_.reads_codes ? BodyOfIndex(data_[*job_.index]) : nullptr);
    }
    const Pieces parts = {x.rows, RowsThatFitTheLog(x)};
    for (int64_t number = 0; number < parts.per_batch(); ++number)
      Search({x.batch, x.row + parts[number].row, parts[number].rows});
  }

  // This makes it a consumer of estimates.
  void Take(const EstimatedStrip<T>& strip) {
    for (int i = 0; i < strip.rows; ++i) {
      const int row = strip.row + i;
      if (strip.near[i] == 0) continue;
      const int count = admitted_.Without(candidates_.OwnPointOf(block_.x.row + row) - block_.y.row)
                            .ListUnder(strip.near[i], strip[i], cutoffs_[row], y_rows_ + waiting_);
      if (sampled_) {
        *sampled_ += count;
        continue;
      }
      // Pairs that share their query are measured faster, and others wait to fill a vector.
      if (count >= kLanes<T>) {
        Measure(row, {nullptr, y_rows_ + waiting_, count});
      } else {
        std::fill_n(x_rows_ + waiting_, kLanes<T>, row);
        waiting_ += count;
        if (waiting_ >= kMostBundle - kLanes<T>) MeasureWaiting();
      }
    }
  }

 private:
  using K = Key<T>;

  // A log that overflows has its queries searched again. A few of them and one block foretell that.
  int RowsThatFitTheLog(const Piece& x) {
    const int64_t n = candidates_.y_length;
    if (x.rows * std::min(n, job_.k) < kLoggedHits || x.rows < 4 * kSampledQueries ||
        lists_.only_counts() || x.row + x.rows > candidates_.x_length)
      return x.rows;
    block_ = {{x.batch, x.row, kSampledQueries}, Pieces{n, route_.tiling.y_rows}[0]};
    admitted_ = RowSet(candidates_, block_.y);
    cutoffs_.Reset(kSampledQueries);
    for (int row = 0; row < kSampledQueries; ++row) cutoffs_.Tighten(row, radius_order_);
    sampled_ = 0;
    tiles_.Run(block_, cutoffs_.data());
    const int64_t each =
        *std::exchange(sampled_, std::nullopt) * n / (kSampledQueries * block_.y.rows);
    const int64_t parts = x.rows * std::min(each, job_.k) / kLoggedHits + 1;
    return static_cast<int>(CeilDiv(x.rows, parts));
  }

  void Search(const Piece& x) {
    const int64_t first_query = lists_.QueryOf(x.batch, x.row);
    log_.Collect(
        {0, x.rows}, [&](int64_t slot) { return first_query + slot; },
        [&](Range slots) {
          first_slot_ = static_cast<int>(slots.begin);
          const int64_t row = x.row + slots.begin;
          const auto rows =
              static_cast<int>(std::min(x.row + slots.end, candidates_.x_length) - row);
          if (rows <= 0) return;
          cutoffs_.Reset(rows);
          const Pieces y = {candidates_.y_length, route_.tiling.y_rows};
          for (int64_t number = 0; number < y.per_batch() && !log_.full(); ++number) {
            block_ = {{x.batch, row, rows}, y[number]};
            ScanBlock();
          }
        });
  }

  void ScanBlock() {
    admitted_ = RowSet(candidates_, block_.y);
    if (admitted_.Size() == 0) return Worked(block_.y.rows);
    for (int row = 0; row < block_.x.rows; row += kLanes<T>) {
      const K* const bounds = log_.bounds() + first_slot_ + row;
      cutoffs_.TightenEach(
          row, hn::LoadNOr(hn::Set(Tag<K>(), kLastKey<T>), Tag<K>(), bounds, block_.x.rows - row));
    }
    tiles_.Run(block_, cutoffs_.data());
    if (route_.reads_codes) Count(Way::kIndex, block_.x.rows * block_.y.rows);
    MeasureWaiting();
  }

  void MeasureWaiting() { Measure(0, {x_rows_, y_rows_, std::exchange(waiting_, 0)}); }

  // The pairs count from this row of the block, and from its first row of y.
  void Measure(int row, PairList list) {
    kernels_.Measure(tiles_.Pair(block_.x.row + row, block_.y.row), list, distances_);
    int64_t in_vain = 0;
    for (int64_t n = 0; n < list.count; ++n) {
      const int slot = first_slot_ + (list.x ? static_cast<int>(list.x[n]) : row);
      const K order = OrderOf(distances_[n], job_.pairs.traits.largest_first);
      in_vain += order > log_.bounds()[slot];
      log_.Add(slot, order, block_.y.row + list.y[n]);
    }
    tiles_.MeasuredInVain(in_vain);
  }

  const NeighbourJob& job_;
  RadiusLists<T>& lists_;
  const SearchRoute& route_;
  const MetricKernels<T>& kernels_;
  const Pointers& data_;
  K radius_order_;
  EstimatedTiles<T, RadiusScanner> tiles_;
  Cutoffs<T> cutoffs_;
  HitLog<T> log_;
  // These are for the pairs that wait to be measured.
  int64_t* x_rows_;
  int64_t* y_rows_;
  T* distances_;
  int waiting_ = 0;

  int64_t batch_ = -1;
  Candidates candidates_;
  Block block_{};
  RowSet admitted_;
  std::optional<int64_t> sampled_;  // While this is set, near pairs are only counted.
  int first_slot_ = 0;
};

template <class T>
void SearchRadiusByScan(Driver& driver, RadiusLists<T>& lists, T radius, const SearchRoute& route,
                        const MetricKernels<T>& kernels) {
  const Pairs& pairs = lists.job().pairs;
  const Pieces x = {pairs.x.rows, route.tiling.x_rows};
  driver.Run(
      {WorkOf(pairs), pairs.batches() * x.per_batch()},
      [&](Arena& arena) {
        return RadiusScanner<T>(lists, radius, route, kernels, driver.data(), arena);
      },
      [&](RadiusScanner<T>& scanner, int64_t task) { scanner.Run(x[task]); });
}

}  // namespace calipers::cpu::CALIPERS_ISA

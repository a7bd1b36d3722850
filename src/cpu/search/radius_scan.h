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

  // This makes it a consumer of estimates.
  void Take(const EstimatedStrip<T>& strip) {
    for (int i = 0; i < strip.rows; ++i) {
      const int row = strip.row + i;
      if (!AnyKeyUnder(strip[i], block_.y.rows, cutoffs_[row])) continue;
      RowSet near(admitted_, strip[i], cutoffs_[row]);
      near.Remove(candidates_.OwnPointOf(block_.x.row + row) - block_.y.row);
      const int count = near.List(y_rows_ + waiting_);
      // Pairs that share their query are measured faster, and others wait to fill a vector.
      if (count >= kLanes<T>) {
        Measure(row, {nullptr, y_rows_ + waiting_, count});
      } else {
        std::fill_n(x_rows_ + waiting_, kLanes<T>, row);
        if ((waiting_ += count) >= kMostBundle - kLanes<T>) MeasureWaiting();
      }
    }
  }

 private:
  using K = Key<T>;

  void ScanBlock() {
    admitted_ = RowSet(candidates_, block_.y);
    if (admitted_.Size() == 0) return Worked(block_.y.rows);
    for (int row = 0; row < block_.x.rows; row += kLanes<T>) {
      const K* const bounds = log_.bounds() + first_slot_ + row;
      cutoffs_.TightenEach(
          row, hn::LoadNOr(hn::Set(Tag<K>(), kLastKey<T>), Tag<K>(), bounds, block_.x.rows - row));
    }
    tiles_.Run(block_, cutoffs_.sums());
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

// The radius search that meets every pair. It measures those whose keys could lie within the
// radius.
#pragma once

#include "cpu/search/cutoffs.h"
#include "cpu/search/hit_log.h"
#include "cpu/search/route.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class RadiusScanner {
 public:
  RadiusScanner(RadiusLists<T>& lists, T radius, const Tiling& tiling,
                const MetricKernels<T>& kernels, const Pointers& data, Arena& arena)
      : job_(lists.job()),
        lists_(lists),
        tiling_(tiling),
        kernels_(kernels),
        data_(data),
        tiles_(*this, kernels, tiling, job_.pairs, arena),
        cutoffs_(job_.pairs, tiling.x_rows, arena),
        log_(lists, radius, tiling.x_rows, arena),
        rows_(arena.Take<int64_t>(tiling.y_rows + kLanes<T> + kOverrunPadding)),
        distances_(arena.Take<T>(tiling.y_rows)) {}

  void Run(const Piece& x) {
    if (x.batch != batch_) {
      batch_ = x.batch;
      candidates_ = {data_, job_, batch_};
      tiles_.SetPoints(candidates_.x, candidates_.x_length, candidates_.y, candidates_.y_length);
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
          const Pieces y = {candidates_.y_length, tiling_.y_rows};
          for (int64_t number = 0; number < y.per_batch() && !log_.full(); ++number) {
            block_ = {{x.batch, row, rows}, y[number]};
            tiles_.Run(block_);
          }
        });
  }

  // These three make it a consumer of estimates.
  void AllowForX(int row, int rows, const T* norms, T most_y_norm, const Blur<T>& blur) {
    cutoffs_.Allow(row, rows, norms, most_y_norm, blur);
  }
  void AllowForY(const T* /*norms*/, T /*most_x_norm*/, const Blur<T>& /*blur*/) {}
  void Take(const EstimatedStrip<T>& strip) {
    const Tag<K> d;
    for (int i = 0; i < strip.rows; ++i) {
      const int row = strip.row + i;
      const Vec<K> cutoff = hn::Set(d, CutoffOf(row));
      int64_t count = 0;
      ForEachVector<T>(block_.y.rows, [&](int64_t j, auto lanes) {
        const auto within = hn::And(LoadKeys(strip[i] + j) <= cutoff, hn::FirstN(d, lanes));
        if (!hn::AllFalse(d, within))
          count += ListBits(BitsOf(d, within), block_.y.row + j, rows_ + count);
      });
      if (count > 0) MeasureRow(row, count);
    }
  }

 private:
  using K = Key<T>;

  K CutoffOf(int row) {
    const K bound = log_.bounds()[first_slot_ + row];
    if (!job_.pairs.traits.positive_terms) return bound;
    HWY_ALIGN T sums[kLanes<T>];
    hn::Store(DistanceOf<T>(hn::Set(Tag<K>(), bound), false), Tag<T>(), sums);
    kernels_.SumsBeyond(sums, sums);
    cutoffs_.Tighten(row, KeyOf(sums[0]));
    return cutoffs_[row];
  }

  void MeasureRow(int row, int64_t count) {
    const int64_t i = block_.x.row + row;
    count =
        std::remove_if(rows_, rows_ + count, [&](int64_t j) { return !candidates_.Admit(i, j); }) -
        rows_;
    kernels_.Measure(tiles_.Pair(i, 0), {nullptr, rows_, count}, distances_);
    for (int64_t n = 0; n < count; ++n) {
      log_.Add(first_slot_ + row, OrderOf(distances_[n], job_.pairs.traits.largest_first),
               rows_[n]);
    }
  }

  const NeighbourJob& job_;
  RadiusLists<T>& lists_;
  const Tiling& tiling_;
  const MetricKernels<T>& kernels_;
  const Pointers& data_;
  EstimatedTiles<T, RadiusScanner> tiles_;
  Cutoffs<T> cutoffs_;
  HitLog<T> log_;
  int64_t* rows_;
  T* distances_;

  int64_t batch_ = -1;
  Candidates candidates_;
  Block block_{};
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
        return RadiusScanner<T>(lists, radius, route.tiling, kernels, driver.data(), arena);
      },
      [&](RadiusScanner<T>& scanner, int64_t task) { scanner.Run(x[task]); });
}

}  // namespace calipers::cpu::CALIPERS_ISA

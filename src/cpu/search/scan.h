// The search that meets every pair.
#pragma once

#include "cpu/search/index.h"
#include "cpu/search/results.h"
#include "cpu/search/route.h"
#include "cpu/search/screen.h"

namespace calipers::cpu::CALIPERS_ISA {

// Searches a span of x among a span of y. The results of a side that does not search are null.
template <class T>
class Scanner {
 public:
  Scanner(const NeighbourJob& job, const SearchRoute& route, const MetricKernels<T>& kernels,
          const Pointers& data, Results<T>* of_x, Results<T>* of_y, Arena& arena)
      : job_(job),
        tiling_(route.tiling),
        data_(data),
        index_(route.reads_codes ? data[*job.index] : nullptr),
        of_x_(of_x),
        of_y_(of_y),
        screen_(kernels, job.pairs, route, job.k, of_x ? tiling_.x_rows : 0,
                of_y ? static_cast<int>(route.y_span * tiling_.y_rows) : 0, arena) {}

  void Run(const Piece& x_span, const Piece& y_span) {
    if (x_span.batch != batch_) StartBatch(x_span.batch);
    if (of_y_)
      screen_.StartY(y_span,
                     {x_span.row, std::min(x_span.row + x_span.rows, candidates_.x_length)});
    // Padding is never searched, and its lists stay empty.
    const Range y_rows = {y_span.row, std::min(y_span.row + y_span.rows, candidates_.y_length)};
    const Pieces pieces = {x_span.rows, tiling_.x_rows};
    for (int64_t number = 0; number < pieces.per_batch(); ++number) {
      const Piece x = {batch_, x_span.row + pieces[number].row, pieces[number].rows};
      screen_.Scan(x,
                   static_cast<int>(std::clamp<int64_t>(candidates_.x_length - x.row, 0, x.rows)),
                   y_rows);
      if (of_x_) of_x_->Add(x, screen_.ConcludeX(x.rows));
    }
    if (of_y_) of_y_->Add({batch_, y_span.row, y_span.rows}, screen_.ConcludeY(y_span.rows));
  }

 private:
  void StartBatch(int64_t batch) {
    batch_ = batch;
    candidates_ = {data_, job_, batch};
    screen_.SetPoints(candidates_, index_ ? BodyOfIndex(index_) : nullptr);
  }

  const NeighbourJob& job_;
  const Tiling& tiling_;
  const Pointers& data_;
  void* index_;  // It is null unless its codes are read.
  Results<T>*of_x_, *of_y_;
  Screen<T> screen_;
  int64_t batch_ = -1;
  Candidates candidates_;
};

template <class T>
void SearchByScan(Driver& driver, const NeighbourJob& job, const SearchRoute& route,
                  const MetricKernels<T>& kernels) {
  const Pairs& pairs = job.pairs;
  const Pieces x = {pairs.x.rows, route.x_span * route.tiling.x_rows};
  const Pieces y = {pairs.y.rows, route.y_span * route.tiling.y_rows};
  const int64_t x_parts = x.per_batch(), y_parts = y.per_batch();
  std::optional<Results<T>> of_x, of_y;
  if (job.of_x) of_x.emplace(pairs, pairs.x, *job.of_x, job.k, y_parts > 1, driver);
  if (job.of_y) of_y.emplace(pairs, pairs.y, *job.of_y, job.k, x_parts > 1, driver);
  const int64_t neighbours = pairs.batches() * (job.of_x ? pairs.x : pairs.y).rows * job.k;
  driver.Run(
      {WorkOf(pairs) + kWorkPerNeighbour * static_cast<double>(neighbours),
       pairs.batches() * x_parts * y_parts},
      [&](Arena& arena) {
        return Scanner<T>(job, route, kernels, driver.data(), of_x ? &*of_x : nullptr,
                          of_y ? &*of_y : nullptr, arena);
      },
      [&](Scanner<T>& scanner, int64_t task) {
        const Piece y_span = y[task / x_parts];
        scanner.Run(x[y_span.batch * x_parts + task % x_parts], y_span);
      });
  if (of_x) driver.Once([&] { of_x->Finish(); });
  if (of_y) driver.Once([&] { of_y->Finish(); });
}

}  // namespace calipers::cpu::CALIPERS_ISA

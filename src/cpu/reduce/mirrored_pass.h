// The forward pass of a kernel for a set against itself, which computes each pair once. A track of
// tasks has totals of its own for all rows, and the tracks are added in a fixed order.
#pragma once

#include "cpu/reduce/reducer.h"

namespace calipers::cpu::CALIPERS_ISA {

// This goes by the values, so that a copy of the set gives the same bits as the set itself.
inline bool SidesAreOneSet(const Pointers& data, const Pairs& pairs) {
  for (int64_t batch = 0; batch < pairs.batches(); ++batch) {
    if (!SameBlock(Matrix::Of(data, pairs, pairs.x.points, batch),
                   Matrix::Of(data, pairs, pairs.y.points, batch), pairs.x.rows, pairs.depth)) {
      return false;
    }
  }
  return true;
}

template <class T>
void RunMirroredPass(Driver& driver, const Pass<T>& pass) {
  struct Worker {
    Reducer<T> reducer;
    T* scratch;
  };

  const Arena before = driver.arena();
  const Pointers& data = driver.data();
  const int64_t batches = pass.pairs.batches(), rows = pass.pairs.x.rows, width = pass.job.width;
  const Pieces pieces = {rows, pass.route.tiling.x_rows};
  const int64_t count = pieces.per_batch(), size = CheckedProduct(rows, width);
  const int64_t tracks = std::min(CeilDiv(kMirroredTracks, batches), CeilDiv(count, 2));
  double* const totals = driver.arena().Take<double>(CheckedProduct(batches * tracks, size));
  driver.Count(Way::kMirrored, pass.pairs.count());
  driver.Run(
      {pass.route.work, batches * tracks},
      [&](Arena& arena) {
        return Worker{{pass, false, data, arena}, arena.Take<T>(width * pass.route.tiling.y_rows)};
      },
      [&](Worker& worker, int64_t task) {
        double* const own = totals + task * size;
        std::fill_n(own, size, 0.0);
        // An early piece has many pairs and a late one few, so they are taken in couples.
        const auto run = [&](int64_t number) {
          worker.reducer.RunMirrored(pieces[task / tracks * count + number], own, worker.scratch);
        };
        for (int64_t early = task % tracks, late; early <= (late = count - 1 - early);
             early += tracks) {
          run(early);
          if (late != early) run(late);
        }
      });
  driver.Run(
      {kWorkPerDeliveredValue * static_cast<double>(batches * tracks * size), batches * count},
      [&](Arena& arena) { return arena.Take<T>(pieces.size * width); },
      [&](T* results, int64_t task) {
        const Piece piece = pieces[task];
        for (int64_t at = 0; at < piece.rows * width; ++at) {
          const double* const first =
              totals + piece.batch * tracks * size + at % width * rows + piece.row + at / width;
          double sum = 0;
          for (int64_t track = 0; track < tracks; ++track) sum += first[track * size];
          results[at] = static_cast<T>(sum);
        }
        pass.Deliver(data, piece, results);
      });
  driver.arena() = before;
}

}  // namespace calipers::cpu::CALIPERS_ISA

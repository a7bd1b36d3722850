// Where one set's neighbours go: straight to the outputs if one task sees all of a point's
// candidates, and else merged in the workspace first. Merging takes the smallest of a total order,
// so the order in which tasks finish does not matter.
#pragma once

#include <mutex>

#include "core/neighbour_job.h"
#include "cpu/pairs/driver.h"
#include "cpu/search/shortlists.h"

namespace calipers::cpu::CALIPERS_ISA {

// One batch of the outputs.
template <class T>
class ListWriter {
 public:
  ListWriter(const Pointers& data, const Pairs& pairs, const NeighbourLayout& layout, int64_t batch,
             int64_t k)
      : distances_(Matrix::Of(data, pairs, layout.distances, batch)),
        indices_(IntegersOf(data, pairs, layout.indices, batch)),
        row_stride_(layout.indices.row_stride),
        column_stride_(layout.indices.column_stride),
        k_(k) {}

  HWY_INLINE void Write(int64_t row, int64_t rows, Nearest<T> found) const {
    CopyBlock(Matrix::Of(found.distances, k_), distances_.From(row), rows, k_);
    for (int64_t i = 0; i < rows; ++i) {
      InParts(k_, [&](int64_t begin, int64_t end) {
        for (int64_t j = begin; j < end; ++j) IndexAt(row + i, j) = found.indices[i * k_ + j];
      });
      if (i % kMostBlockRows == kMostBlockRows - 1) Worked(kMostBlockRows * k_ * kPairWork);
    }
  }

  // One row of the outputs, if it can be written in place.
  std::optional<Nearest<T>> PlainListOf(int64_t row) const {
    if (!distances_.Holds<T>() || column_stride_ != 1) return std::nullopt;
    return Nearest<T>{distances_.As<T>() + row * distances_.row_stride, &IndexAt(row, 0)};
  }

  void Prefetch(int64_t row) const {
    const int64_t ranks = std::min<int64_t>(k_, 32);
    PrefetchBlock(distances_.From(row), 1, ranks);
    for (int64_t rank = 0; rank < ranks; rank += kCacheLine / sizeof(int64_t))
      __builtin_prefetch(&IndexAt(row, rank), 1, 2);
  }

 private:
  int64_t& IndexAt(int64_t row, int64_t rank) const {
    return indices_[row * row_stride_ + rank * column_stride_];
  }

  Matrix distances_;
  int64_t* indices_;
  int64_t row_stride_, column_stride_;
  int64_t k_;
};

template <class T>
class Results {
 public:
  Results(const Pairs& pairs, const Side& side, const NeighbourLayout& layout, int64_t k,
          bool merges, Driver& driver)
      : pairs_(pairs),
        layout_(layout),
        data_(driver.data()),
        rows_(side.rows),
        k_(k),
        merges_(merges) {
    if (!merges) return;
    const int64_t size = pairs.batches() * rows_ * k;
    merged_ = {driver.arena().Take<T>(size), driver.arena().Take<int64_t>(size)};
    spare_ = {driver.arena().Take<T>(k), driver.arena().Take<int64_t>(k)};
    driver.Once([&] {
      Fill(merged_.distances, size, math::Farthest<T>(pairs.traits.largest_first));
      Fill(merged_.indices, size, -1);
    });
    driver.Count(Way::kMerged, pairs.count());
  }

  void Add(const Piece& piece, Nearest<T> found) {
    if (!merges_) return WriterOf(piece.batch).Write(piece.row, piece.rows, found);
    const std::lock_guard lock(mutex_);
    for (int i = 0; i < piece.rows; ++i)
      Merge(At(found, i), At(merged_, piece.batch * rows_ + piece.row + i));
  }

  void Finish() const {
    if (!merges_) return;
    for (int64_t batch = 0; batch < pairs_.batches(); ++batch) {
      WriterOf(batch).Write(0, rows_, At(merged_, batch * rows_));
    }
  }

 private:
  Nearest<T> At(Nearest<T> first, int64_t row) const {
    return {first.distances + row * k_, first.indices + row * k_};
  }

  void Merge(Nearest<T> found, Nearest<T> best) {
    const auto order = [&](Nearest<T> list, int64_t i) {
      return std::pair(list.indices[i] < 0
                           ? kLastKey<T>
                           : OrderOf(list.distances[i], pairs_.traits.largest_first),
                       list.indices[i]);
    };
    std::copy_n(best.distances, k_, spare_.distances);
    std::copy_n(best.indices, k_, spare_.indices);
    for (int64_t a = 0, b = 0; a + b < k_;) {
      const int64_t to = a + b;
      const bool takes_found = order(found, a) < order(spare_, b);
      const Nearest<T> from = takes_found ? found : spare_;
      const int64_t at = takes_found ? a++ : b++;
      best.distances[to] = from.distances[at];
      best.indices[to] = from.indices[at];
      if (to % kPairsPerReport == 0) Worked(std::min<int64_t>(k_, kPairsPerReport) * kPairWork);
    }
  }

  ListWriter<T> WriterOf(int64_t batch) const { return {data_, pairs_, layout_, batch, k_}; }

  const Pairs& pairs_;
  const NeighbourLayout& layout_;
  const Pointers& data_;
  int64_t rows_;
  int64_t k_;
  bool merges_;
  Nearest<T> merged_{}, spare_{};
  std::mutex mutex_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

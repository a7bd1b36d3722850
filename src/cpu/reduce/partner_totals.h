// The totals of the other side, where one pass gives the gradients of both.
//
// The pieces of the own side add to a block of them in their order, each just behind the one before
// it. So the bits do not depend on the threads, and no thread needs a copy of the totals.
#pragma once

#include "cpu/reduce/pass.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PartnerTotals {
 public:
  // `pass` is the one that the other side would have taken. A block has `block_rows` of its rows.
  PartnerTotals(const Pass<T>& pass, int block_rows, Driver& driver)
      : pass_(pass), blocks_{std::max<int64_t>(pass.pairs.x.rows, 1), block_rows} {
    const int64_t count = pass.pairs.batches() * blocks_.per_batch();
    block_size_ = CheckedProduct(block_rows, pass.result_columns());
    sums_ = driver.arena().Take<T>(CheckedProduct(count, block_size_));
    errors_ = driver.arena().Take<T>(count * block_size_);
    turns_ = driver.arena().Take<int64_t>(count);
    driver.Run(Load(), [&](int64_t block) {
      for (T* values : {sums_, errors_}) Fill(values + block * block_size_, block_size_, T{0});
      turns_[block] = 0;
    });
  }

  bool wants_gradient() const { return pass_.gradient.has_value(); }
  int64_t sum_columns() const { return pass_.sum_columns(); }

  // These two wait for the block's turn.
  void AddGradients(const Block& block, int64_t column, int width, Rows<T> terms) const {
    const int64_t at = Await(block) + sum_columns() * blocks_.size + column;
    AddCompensatedRows(terms, block.y.rows, width, Matrix::Of(sums_ + at, pass_.pairs.depth),
                       errors_ + at);
  }
  // The sums lie column by column. This passes the turn on.
  void Conclude(const Block& block, Rows<T> sums) const {
    const int64_t at = Await(block);
    AddCompensatedRows(sums, sum_columns(), block.y.rows, Matrix::Of(sums_ + at, blocks_.size),
                       errors_ + at);
    std::atomic_ref(turns_[NumberOf(block.y)]).store(block.x.row + block.x.rows);
  }

  void Deliver(Driver& driver) const {
    struct Worker {
      Units<T> units;
      T* results;
    };
    if (pass_.pairs.x.rows == 0) return;
    driver.Run(
        Load(),
        [&](Arena& arena) { return Worker{{pass_.job, arena}, arena.Take<T>(block_size_)}; },
        [&](Worker& worker, int64_t block) {
          const Piece piece = blocks_[block];
          const auto total = [&](int64_t at) {
            return sums_[block * block_size_ + at] + errors_[block * block_size_ + at];
          };
          worker.units.Read(driver.data(), piece.batch);
          T* result = worker.results;
          for (int64_t i = 0, at = sum_columns() * blocks_.size; i < piece.rows; ++i) {
            for (int64_t c = 0; c < sum_columns(); ++c) *result++ = total(c * blocks_.size + i);
            for (int64_t k = 0; wants_gradient() && k < pass_.pairs.depth; ++k)
              *result++ = worker.units.PointGradient(total(at++), k);
            Worked(kWorkPerDeliveredValue * pass_.result_columns());
          }
          pass_.Deliver(driver.data(), piece, worker.results);
        });
  }

 private:
  Workload Load() const {
    const int64_t count = pass_.pairs.batches() * blocks_.per_batch();
    return {kWorkPerDeliveredValue * static_cast<double>(count * block_size_), count};
  }

  int64_t NumberOf(const Piece& piece) const {
    return piece.batch * blocks_.per_batch() + piece.row / blocks_.size;
  }

  // Returns where the block's totals start: first its sums, and then its gradients.
  int64_t Await(const Block& block) const {
    AwaitTurn(turns_[NumberOf(block.y)], block.x.row);
    return NumberOf(block.y) * block_size_;
  }

  const Pass<T>& pass_;
  Pieces blocks_;
  int64_t block_size_;
  T* sums_;
  T* errors_;
  int64_t* turns_;  // For each block, this is the first own row that has not yet added to it.
};

}  // namespace calipers::cpu::CALIPERS_ISA

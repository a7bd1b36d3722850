// What one pass computes, and where its rows go.
#pragma once

#include "cpu/reduce/route.h"
#include "cpu/reduce/term_kernels.h"
#include "cpu/reduce/weighted_set.h"

namespace calipers::cpu::CALIPERS_ISA {

template <class T>
class PartnerTotals;

// A row of a pass's results has its sums, and then the gradient of its point, as far as each is
// wanted.
template <class T>
struct Pass {
  int64_t sum_columns() const { return sums ? job.width : 0; }
  int64_t result_columns() const { return sum_columns() + (gradient ? pairs.depth : 0); }
  // Only the forward pass of logsumexp gives logarithms.
  bool gives_logs() const { return job.in_logs() && !weigher; }
  T empty_sum() const { return gives_logs() ? -std::numeric_limits<T>::infinity() : 0; }

  // Writes the results of the rows from a position on, and spoils them.
  void Deliver(const Pointers& data, const Piece& piece, T* results) const {
    const WeightedBatch<T> set = own.OfBatch(piece.batch);
    const int64_t stride = result_columns();
    const int run = set.tree ? 1 : piece.rows;
    for (int i = 0; i < piece.rows; i += run, results += run * stride) {
      const int64_t row = set.RowAt(piece.row + i);
      if (sums)
        CopyBlock(Matrix::Of(results, stride), sums->Of(data, pairs, piece.batch).From(row), run,
                  job.width);
      if (gradient) {
        UnpackGradients(pairs, Matrix::Of(data, pairs, pairs.x.points, piece.batch).From(row), run,
                        results + sum_columns(), stride,
                        Matrix::Of(data, pairs, *gradient, piece.batch).From(row));
      }
    }
  }

  const ReductionJob& job;
  const PassRoute& route;
  const MetricKernels<T>& kernels;
  const TermKernels<T>& terms;
  const Weigher<T>* weigher;  // It is null in the forward pass.
  Pairs pairs;                // Their x is the pass's own side.
  const WeightedSet<T>& own;
  const WeightedSet<T>& other;
  std::optional<BatchedMatrix<T>> sums;
  std::optional<MatrixLayout> gradient = std::nullopt;
  bool gives_scale_gradient = false;
  const PartnerTotals<T>* partner = nullptr;  // If it is set, the other side needs no pass.
};

}  // namespace calipers::cpu::CALIPERS_ISA

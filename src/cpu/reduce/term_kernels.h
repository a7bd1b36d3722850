// All the code that depends on a reduction's struct, behind one interface, and the loops that add
// its terms up. They take one row of a block at a time.
#pragma once

#include <memory>

#include "core/reduction_job.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// One point against some of the other side's. Arrays of pairs are aligned, and hold whole vectors.
//
// A term of logsumexp is exp(both offsets - factor distance). A kernel has no use for offsets, but
// under either, a point whose offset is minus infinity is left out.
template <class T>
struct TermRow {
  const T* distances;
  int count;
  T factor;
  const T* offsets;
  T own_offset;
};

template <class T>
class TermKernels {
 public:
  static std::unique_ptr<const TermKernels> Make(Reduction reduction);

  virtual ~TermKernels() = default;

  // `terms` may be the distances themselves. For a kernel this reads no offsets.
  virtual void Evaluate(const TermRow<T>& row, T* terms) const = 0;

  // Also gives each pair its Weight times its `products`, which may be the `weights` themselves. A
  // product of 0 gives 0, whatever the distance. `moment` gains each of those times r^2, or for
  // logsumexp times the distance, of which the gradient of a single scale is made.
  virtual void Weigh(const TermRow<T>& row, const T* products, T* terms, T* weights,
                     Vec<T>& moment) const = 0;
};

// The largest exponent of a row of logsumexp, without its own offset. It may pass over a NaN.
template <class T>
T PeakOf(const TermRow<T>& row);

// Multiplies a strip of terms by some columns of values, and adds the products to compensated
// totals, which have kStripRows entries for each column.
template <class T>
void AddProducts(Rows<T> terms, int rows, int count, Rows<T> columns, int64_t width, T* totals,
                 T* errors);

// Gives the dot product of one point's values with those of each of `count` others. It reads and
// writes up to a whole kGradientBlock of them.
template <class T>
void MultiplyValues(const T* own, int64_t own_stride, Rows<T> columns, int64_t width, int count,
                    T* products);

}  // namespace calipers::cpu::CALIPERS_ISA

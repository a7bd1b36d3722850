// All the code that depends on a reduction's struct, behind one interface, and the loops that add
// its terms up.
#pragma once

#include <array>
#include <memory>

#include "core/reduction_job.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// Some points against some of the other side's. Arrays of pairs are aligned and hold whole vectors,
// and all have the same stride.
//
// A term of logsumexp is exp(both offsets - factor distance). A kernel has no use for offsets, but
// under either, a point of the other side whose offset is minus infinity is left out.
template <class T>
struct TermStrip {
  Rows<T> distances;
  int rows, count;
  T factor;
  const T* offsets;
  std::array<T, kStripRows> own_offsets;
};

template <class T>
class TermKernels {
 public:
  static std::unique_ptr<const TermKernels> Make(Reduction reduction);

  virtual ~TermKernels() = default;

  // `terms` may be the distances themselves. For a kernel this reads no offsets.
  virtual void Evaluate(const TermStrip<T>& strip, T* terms) const = 0;

  // Also multiplies each pair's entry in `pulls` by its Weight, and pads those with zeros. A 0
  // stays 0, whatever the distance. Returns the sum of the pulls times r^2, or for logsumexp times
  // the distance, of which the gradient of a single scale is made.
  virtual T Weigh(const TermStrip<T>& strip, T* terms, T* pulls) const = 0;
};

// The largest exponent of each row of logsumexp, without its own offset. It may pass over a NaN.
template <class T>
std::array<T, kStripRows> PeaksOf(const TermStrip<T>& strip);

// Multiplies a strip of terms by some columns of values, and adds the products to compensated
// totals, which have kStripRows entries for each column.
template <class T>
void AddProducts(Rows<T> terms, int rows, int count, Rows<T> columns, int64_t width, T* totals,
                 T* errors);

// Multiplies the transpose of a strip of terms by one value for each of its rows, and adds the
// products to `count` sums.
template <class T>
void AddMirroredProducts(Rows<T> terms, int rows, int count, const T* values, T* sums);

// Gives the dot product of one point's values with those of each of `count` others. It reads and
// writes up to a whole kGradientBlock of them.
template <class T>
void MultiplyValues(const T* own, int64_t own_stride, Rows<T> columns, int64_t width, int count,
                    T* products);

}  // namespace calipers::cpu::CALIPERS_ISA

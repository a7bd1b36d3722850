// All the code that depends on a reduction's struct, behind one interface, and the loops that add
// its terms up.
#pragma once

#include <array>
#include <memory>

#include "core/reduction_job.h"
#include "cpu/pairs/strided_matrix.h"

namespace calipers::cpu::CALIPERS_ISA {

// A number for each pair of some points with some of the other side's. Arrays of pairs are aligned
// and hold whole vectors, and all have the same stride.
//
// A reduction's formulas take t, which is a pair's number times the factor, plus its row's shift.
template <class T>
struct TermStrip {
  Rows<T> numbers;
  int rows, count;
  T factor;
  std::array<T, kStripRows> shifts{};
};

template <class T>
class TermKernels {
 public:
  static std::unique_ptr<const TermKernels> Make(Reduction reduction);

  virtual ~TermKernels() = default;

  // Gives each pair's Term and, unless `weights` is null, its Weight. `terms` may be the numbers.
  virtual void Evaluate(const TermStrip<T>& strip, T* terms, T* weights) const = 0;
};

// Each point of the other side has an offset, and is left out if that is minus infinity.
//
// For logsumexp, this turns a strip of distances into one of exponents, perhaps in place: the
// offset less the factor times the distance. Returns each row's largest, and may pass over a NaN.
template <class T>
std::array<T, kStripRows> FindExponents(TermStrip<T>& strip, const T* offsets, T* exponents);

// Some columns of values for the rows of a strip, and for the points that they meet.
template <class T>
struct StripValues {
  Rows<T> own, others;
  int64_t width;
};

// Multiplies each weight by the dot product of its pair's values, which makes it a pull. That is 0
// for a product of 0, whatever the weight. A point that is left out gets pulls and terms of 0.
template <class T>
void FindPulls(const TermStrip<T>& strip, const StripValues<T>& values, const T* offsets, T* terms,
               T* weights);

// The sum of the pulls times t, or times t^2. A pull of 0 adds nothing.
template <class T>
T SumMoments(const TermStrip<T>& strip, const T* pulls, bool squares);

// Multiplies a strip of terms by some columns of values, and adds the products to compensated
// totals, which have kStripRows entries for each column.
template <class T>
void AddProducts(Rows<T> terms, int rows, int count, Rows<T> columns, int64_t width, T* totals,
                 T* errors);

// Multiplies the transpose of a strip of terms by one value for each of its rows, and adds the
// products to `count` sums.
template <class T>
void AddMirroredProducts(Rows<T> terms, int rows, int count, const T* values, T* sums);

}  // namespace calipers::cpu::CALIPERS_ISA

// The loop under every distance operator. It sums a block of pairs, a strip of rows at a time, and
// hands each strip to an epilogue while it is in L1. Its scratch does not grow with the sets.
#pragma once

#include <bitset>
#include <optional>

#include "core/interrupt.h"
#include "core/workspace.h"
#include "cpu/distance/directions.h"
#include "cpu/distance/integer_form.h"
#include "cpu/distance/metric_kernels.h"
#include "cpu/distance/product_form.h"

namespace calipers::cpu::CALIPERS_ISA {

enum class Route : uint8_t {
  kPairs,    // Pair by pair, with nothing packed: for tiny calls, and for very few rows of x.
  kDirect,   // Packed panels, and differences.
  kProduct,  // Packed panels, and the product form for the batches whose points allow it.
  kInteger,  // The same with the integer form, whose sums are only estimates.
};

inline const char* NameOf(Route route) {
  constexpr std::array kNames = {"pair by pair", "direct", "product", "integer"};
  return kNames[static_cast<size_t>(route)];
}

struct Tiling {
  Route route;
  int rows, columns;  // The largest block.
  bool keeps_sums;    // The whole block's sums outlive their strips.
};

// Rows [i, i + rows) of x against rows [j, j + columns) of y.
struct Block {
  int64_t i, j;
  int rows, columns;
  bool upper = false;  // Only the pairs on and above the diagonal are needed.

  // The first needed column of a row, both counted within the block.
  int FirstColumn(int row) const {
    return upper ? static_cast<int>(std::clamp<int64_t>(i + row - j, 0, columns)) : 0;
  }
};

template <class T>
struct Strip {
  int row, rows;  // Within the block.
  T* sums;        // Aligned and padded to whole vectors; the epilogue may overwrite them.
  int64_t stride;
  const ProductForm<T>* product;  // If set, the sums are its dot products.
};

template <class T>
class Epilogue {
 public:
  // Returning false asks for a strip of dot products again, in the direct form.
  virtual bool Take(const Strip<T>& strip) = 0;

  // Where a strip from this row on is going to be written, if that is worth a prefetch.
  virtual Matrix Target(int /*row*/) const { return {}; }

 protected:
  ~Epilogue() = default;
};

template <class T>
class TileLoop {
 public:
  TileLoop(const MetricKernels<T>& kernels, const Tiling& tiling, const Pairs& pairs, Arena& arena,
           Interrupt& interrupt);
  TileLoop(const TileLoop&) = delete;

  // `scales` has a factor for each column, or is null.
  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n, const T* scales = nullptr);

  // The integer form with a block's rows in it, if Run is going to use it.
  const IntegerForm* Encode(const Block& block);

  // After an interrupt some strips may be left out.
  void Run(const Block& block, Epilogue<T>& epilogue);

  RowPair<T> Pair(int64_t i, int64_t j) const {
    return {x_.From(i), y_.From(j), depth_, scales_, pair_scratch_};
  }

  bool IsSelf() const { return x_ == y_; }

  // The last block's sums, if the tiling keeps them.
  Matrix sums() const { return Matrix::Of(sums_, stride_); }

 private:
  static constexpr bool kHasIntegers = std::is_same_v<T, float>;
  using StripSet = std::bitset<kMostBlockRows / kStripRows>;

  struct PanelContents {
    int64_t j;
    int columns;
    bool centred;
    bool operator==(const PanelContents&) const = default;
  };

  void SumPairs(const Block& block, Epilogue<T>& epilogue);
  // These two return the strips that are left to the direct form.
  StripSet SumIntegers(const Block& block, Epilogue<T>& epilogue);
  StripSet SumPanels(const Block& block, StripSet strips, ProductForm<T>* product,
                     Epilogue<T>& epilogue);
  void PrefetchAhead(const Block& block, int row, int64_t k) const;
  void PackPanels(const Block& block, int64_t k, int depth, ProductForm<T>* product);
  Rows<T> PackStrip(const Block& block, int row, int rows, int64_t k, int depth,
                    ProductForm<T>* product);
  void Fold(int row, int begin, int end, bool first, bool last);
  T* SumsOf(int row) const { return keeps_sums_ ? sums_ + row * stride_ : sums_; }

  const MetricKernels<T>& kernels_;
  Interrupt& interrupt_;
  Route route_;
  int64_t depth_;
  int64_t stride_;
  bool shows_sums_;
  bool keeps_sums_;  // To show them, or from one chunk to the next.
  T* sums_;
  T* pair_scratch_;
  T* x_strip_ = nullptr;
  T* panels_ = nullptr;
  T* totals_ = nullptr;  // With errors_, the compensated sums of very long rows.
  T* errors_ = nullptr;
  std::optional<Centre<T>> centre_;
  std::optional<ProductForm<T>> product_;
  std::optional<IntegerForm> integers_;
  std::optional<UnitScales<T>> x_units_, y_units_;

  Matrix x_, y_;
  const T* scales_ = nullptr;
  bool centred_ = false;
  std::optional<PanelContents> packed_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

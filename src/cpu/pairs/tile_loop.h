// The loop under every operator on pairs. It sums a block, a strip at a time, and hands each strip
// on while it is in L1. Its scratch does not grow with the sets. Operators do not use it directly,
// but through ExactTiles or EstimatedTiles.
#pragma once

#include <bitset>
#include <optional>

#include "cpu/pairs/blocks.h"
#include "cpu/pairs/metric_kernels.h"
#include "cpu/pairs/product_form.h"

namespace calipers::cpu::CALIPERS_ISA {

// How a block's sums are computed. The last two refuse the strips whose points do not allow them,
// and the very last is only for EstimatedTiles.
enum class Form : uint8_t { kSinglePairs, kDirect, kProduct, kInteger };

struct Tiling {
  Form form;
  int x_rows, y_rows;  // These bound a block.
  bool keeps_sums;     // The whole block's sums outlive their strips.
};

// Some rows of a block. The values are aligned and padded to whole vectors, and may be overwritten.
template <class T>
struct Strip {
  T* operator[](int i) const { return values + i * stride; }

  int row, rows;
  T* values;
  int64_t stride;
};

using StripSet = std::bitset<kMostBlockRows / kStripRows>;

template <class T>
class SumsTaker {
 public:
  virtual void TakeSums(const Strip<T>& strip) = 0;

  // Returning false refuses the dot products, and the strip comes again later as sums.
  virtual bool TakeProducts(const Strip<T>& strip, const ProductForm<T>& form) = 0;

  // Where a strip from this row on is going to be written, if that is worth a prefetch.
  virtual Matrix Target(int /*row*/) const { return {}; }

 protected:
  ~SumsTaker() = default;
};

template <class T>
class TileLoop {
 public:
  TileLoop(const MetricKernels<T>& kernels, const Tiling& tiling, const Pairs& pairs, Arena& arena);
  TileLoop(const TileLoop&) = delete;

  // `scales` has a factor for each column, or is null.
  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n, const T* scales = nullptr);

  void Run(const Block& block, StripSet strips, SumsTaker<T>& taker);

  // Calls body(strip) with the place of each of the strips that has pairs to sum.
  template <class Body>
  void ForEachStrip(const Block& block, const StripSet& strips, const Body& body) const {
    for (int row = 0; row < block.x.rows; row += kStripRows) {
      if (block.FirstOfY(row) == block.y.rows) break;
      if (!strips[row / kStripRows]) continue;
      T* const sums = keeps_sums_ ? sums_ + row * stride_ : sums_;
      body(Strip<T>{row, std::min(block.x.rows - row, kStripRows), sums, stride_});
    }
  }

  RowPair<T> Pair(int64_t i, int64_t j) const {
    return {x_.From(i), y_.From(j), depth_, scales_, pair_scratch_};
  }

  bool IsSelf() const { return x_ == y_; }

  // The last block's sums, if the tiling keeps them.
  Matrix sums() const { return Matrix::Of(sums_, stride_); }

 private:
  struct PanelContents {
    int64_t row;
    int rows;
    bool centred;
    bool operator==(const PanelContents&) const = default;
  };

  void SumSinglePairs(const Block& block, const StripSet& strips, SumsTaker<T>& taker);
  // Takes the direct form if `product` is null. Returns the strips that were refused.
  StripSet SumPanels(const Block& block, const StripSet& strips, ProductForm<T>* product,
                     SumsTaker<T>& taker);
  void PrefetchAhead(const Block& block, int row, int64_t k) const;
  void PackPanels(const Block& block, int64_t k, int depth, ProductForm<T>* product);
  void Fold(const Strip<T>& strip, int begin, int end, bool first, bool last);

  const MetricKernels<T>& kernels_;
  const Traits& traits_;
  Form form_;
  int64_t depth_;
  int64_t stride_;
  bool keeps_sums_;  // Long rows need that too, from one chunk to the next.
  Packer<T> x_packer_, y_packer_;
  T* sums_;
  T* pair_scratch_;
  T* x_strip_ = nullptr;
  T* panels_ = nullptr;
  T* totals_ = nullptr;  // This and errors_ hold the compensated sums of very long rows.
  T* errors_ = nullptr;
  std::optional<Centre<T>> centre_;
  std::optional<ProductForm<T>> product_;

  Matrix x_, y_;
  const T* scales_ = nullptr;
  int64_t m_ = 0, n_ = 0;
  std::optional<bool> multiplies_;  // The first block decides it, as there may be none.
  std::optional<PanelContents> packed_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

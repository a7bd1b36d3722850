// The engine for consumers of exact distances, which keep the error bound whatever the form.
#pragma once

#include "cpu/pairs/repairer.h"

namespace calipers::cpu::CALIPERS_ISA {

// A strip's rows are finished as they are asked for, so that they can go straight to an output.
template <class T>
class ExactStrip {
 public:
  ExactStrip(const Strip<T>& sums, Repairer<T>& repairer) : sums_(sums), repairer_(repairer) {}

  int row() const { return sums_.row; }
  int rows() const { return sums_.rows; }

  // Writes the distances of the strip's row i, from row `begin` of the block's y on.
  void Write(int i, int begin, T* to) const {
    repairer_.Finish(row() + i, begin, sums_[i] + begin, to);
  }

  // This does the same, but they stay in the engine's scratch, where the strip's next rows follow.
  Matrix Keep(int i, int begin) const {
    Write(i, begin, sums_[i] + begin);
    return Matrix::Of(sums_[i] + begin, sums_.stride);
  }

  // These two take all rows at once, which is faster where they are short.
  void WriteAll(T* to, int64_t stride) const { repairer_.Finish(sums_, to, stride); }
  const Strip<T>& KeepAll() const {
    WriteAll(sums_.values, sums_.stride);
    return sums_;
  }

 private:
  const Strip<T>& sums_;
  Repairer<T>& repairer_;
};

// A Consumer has Take(const ExactStrip<T>&), which gets each strip once, and a Target as SumsTaker.
template <class T, class Consumer>
class ExactTiles final : SumsTaker<T> {
 public:
  ExactTiles(Consumer& consumer, const MetricKernels<T>& kernels, const Tiling& tiling,
             const Pairs& pairs, Arena& arena)
      : consumer_(consumer),
        loop_(kernels, tiling, pairs, arena),
        repairer_(kernels, loop_, pairs, tiling.y_rows, arena) {}

  void SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n,
                 const T* scales = nullptr) {
    loop_.SetPoints(x, m, y, n, scales);
  }
  RowPair<T> Pair(int64_t i, int64_t j) const { return loop_.Pair(i, j); }

  void Run(const Block& block) {
    block_ = block;
    repairer_.Start(block);
    loop_.Run(block, StripSet().set(), *this);
  }

  // Gives what the consumer kept of the last block, if the tiling keeps sums.
  Matrix kept() const { return loop_.sums(); }

 private:
  void TakeSums(const Strip<T>& strip) override { consumer_.Take(ExactStrip<T>(strip, repairer_)); }

  bool TakeProducts(const Strip<T>& strip, const ProductForm<T>& form) override {
    const int begin = block_.FirstOfY(strip.row) / kLanes<T> * kLanes<T>;
    int cancelled = 0;
    for (int i = 0; i < strip.rows; ++i) {
      const int row = strip.row + i;
      cancelled += form.Expand(row, begin, block_.y.rows, strip[i]);
      const int64_t own = loop_.IsSelf() ? block_.DiagonalOf(row) : -1;
      if (own >= 0 && own < block_.y.rows && std::isfinite(form.x_norm(row))) strip[i][own] = 0;
    }
    if (cancelled * kPairsPerRepair > strip.rows * block_.y.rows) return false;
    TakeSums(strip);
    return true;
  }

  Matrix Target(int row) const override { return consumer_.Target(row); }

  Consumer& consumer_;
  TileLoop<T> loop_;
  Repairer<T> repairer_;
  Block block_{};
};

}  // namespace calipers::cpu::CALIPERS_ISA

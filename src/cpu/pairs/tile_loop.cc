#include "cpu/pairs/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

static_assert(2 * kBlockRows <= kMostBlockRows, "a block's strips are the bits of a StripSet");

template <class T>
static int64_t PairsOf(const Block& block, const Strip<T>& strip) {
  return strip.rows * (block.y.rows - block.FirstOfY(strip.row));
}

template <class T>
TileLoop<T>::TileLoop(const MetricKernels<T>& kernels, const Tiling& tiling, const Pairs& pairs,
                      Arena& arena)
    : kernels_(kernels),
      traits_(pairs.traits),
      form_(tiling.form),
      depth_(pairs.depth),
      // The extra vector keeps the rows of a strip out of a single cache set.
      stride_(RoundUp(tiling.y_rows, kPanelWidth<T>) + kLanes<T>),
      keeps_sums_(tiling.keeps_sums || (form_ != Form::kSinglePairs && depth_ > kChunkDepth)),
      x_packer_(pairs, tiling.x_rows, arena),
      y_packer_(pairs, tiling.y_rows, arena) {
  const int64_t block_size = RoundUp(tiling.x_rows, kStripRows) * stride_;
  sums_ = arena.Take<T>(keeps_sums_ ? block_size : kStripRows * stride_);
  pair_scratch_ = arena.Take<T>(RowPair<T>::ScratchSize(depth_));
  if (form_ == Form::kSinglePairs) return;
  x_strip_ = arena.Take<T>(int64_t{kStripRows} * kChunkDepth);
  panels_ = arena.Take<T>(std::min<int64_t>(depth_, kChunkDepth) * stride_);
  if (traits_.additive && depth_ > int64_t{kChunksPerFold} * kChunkDepth) {
    totals_ = arena.Take<T>(block_size);
    errors_ = arena.Take<T>(block_size);
  }
  if (form_ == Form::kDirect) return;
  centre_.emplace(pairs, arena);
  product_.emplace(pairs, *centre_, tiling.x_rows, tiling.y_rows, arena);
}

template <class T>
void TileLoop<T>::SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n,
                            const T* scales) {
  scales_ = scales;
  x_ = x;
  y_ = y;
  packed_.reset();
  m_ = m;
  n_ = n;
  multiplies_.reset();
}

template <class T>
void TileLoop<T>::Run(const Block& block, StripSet strips, SumsTaker<T>& taker) {
  if (form_ == Form::kSinglePairs) return SumSinglePairs(block, strips, taker);
  x_packer_.Prepare(x_.From(block.x.row), block.x.rows);
  if (!multiplies_.has_value()) {
    if (centre_) centre_->Choose(x_, m_, y_, n_);
    multiplies_ = product_ && !scales_ && (traits_.sums_products || product_->Resolves());
  }
  if (*multiplies_) strips = SumPanels(block, strips, &*product_, taker);
  if (strips.none()) return;
  if (product_) {
    ForEachStrip(block, strips,
                 [&](const Strip<T>& strip) { Count(Way::kRefused, PairsOf(block, strip)); });
    // Where terms have either sign, only norms could say how far two orders of summing differ.
    if (!traits_.positive_terms) return SumSinglePairs(block, strips, taker);
  }
  SumPanels(block, strips, nullptr, taker);
}

template <class T>
void TileLoop<T>::SumSinglePairs(const Block& block, const StripSet& strips, SumsTaker<T>& taker) {
  int64_t taken = 0;
  ForEachStrip(block, strips, [&](const Strip<T>& strip) {
    const int begin = block.FirstOfY(strip.row);
    kernels_.SumPairs(Pair(block.x.row + strip.row, block.y.row + begin), strip.rows,
                      block.y.rows - begin, strip.values + begin, stride_);
    taker.TakeSums(strip);
    taken += PairsOf(block, strip);
  });
  Count(Way::kSinglePairs, taken);
  Worked(taken * (depth_ * traits_.cost + kPairWork));
}

template <class T>
StripSet TileLoop<T>::SumPanels(const Block& block, const StripSet& strips, ProductForm<T>* product,
                                SumsTaker<T>& taker) {
  StripSet refused;
  int64_t taken = 0;
  for (int64_t k = 0, chunk = 0; k < depth_; k += kChunkDepth, ++chunk) {
    const int depth = static_cast<int>(std::min<int64_t>(depth_ - k, kChunkDepth));
    const bool last = k + depth == depth_;
    const int64_t since_fold = totals_ ? chunk % kChunksPerFold : chunk;
    PackPanels(block, k, depth, product);
    ForEachStrip(block, strips, [&](const Strip<T>& strip) {
      const auto [row, rows, sums, stride] = strip;
      const int begin = block.FirstOfY(row) / kLanes<T> * kLanes<T>;
      PrefetchAhead(block, row, k);
      Rows<T> x =
          x_packer_.Fetch(x_.From(block.x.row + row, k), row, rows, depth, x_strip_, kChunkDepth);
      if (product) x = product->CentreRows(x, row, rows, k, depth, x_strip_, kChunkDepth);
      const StripTask<T> task = {x,
                                 rows,
                                 panels_,
                                 begin,
                                 block.y.rows,
                                 depth,
                                 sums,
                                 stride,
                                 since_fold > 0,
                                 scales_ ? scales_ + k : nullptr,
                                 last ? taker.Target(row) : Matrix{}};
      product ? SumStrip(MetricStep<math::InnerProduct>{}, task) : kernels_.SumStrip(task);
      if (totals_ && (last || since_fold == kChunksPerFold - 1)) {
        Fold(strip, begin, block.y.rows, chunk < kChunksPerFold, last);
      }
      if (!last) return;
      if (!product) taker.TakeSums(strip);
      if (product && !taker.TakeProducts(strip, *product)) {
        refused.set(row / kStripRows);
      } else {
        taken += PairsOf(block, strip);
      }
    });
    Worked(int64_t{block.x.rows} * block.y.rows * (depth * traits_.cost + kPairWork));
  }
  // The inner product's own step is that of the product form, with nothing to centre or to guard.
  Count(product || traits_.sums_products ? Way::kProduct : Way::kDirect, taken);
  return refused;
}

// Chunks cut long rows into parts too short for the hardware to foresee. So each strip asks for the
// next one's part of x, and for its share of the next part of y.
template <class T>
HWY_INLINE void TileLoop<T>::PrefetchAhead(const Block& block, int row, int64_t k) const {
  if (depth_ <= kChunkDepth) return;
  const auto& [x, y, upper] = block;
  const int next = std::min(row + kStripRows, x.rows);
  PrefetchBlock(x_.From(x.row + next, k), std::min(x.rows - next, kStripRows),
                std::min<int64_t>(depth_ - k, kChunkDepth));
  const int first = row * y.rows / x.rows;
  PrefetchBlock(y_.From(y.row + first, k + kChunkDepth), next * y.rows / x.rows - first,
                std::min<int64_t>(depth_ - k - kChunkDepth, kChunkDepth));
}

template <class T>
void TileLoop<T>::PackPanels(const Block& block, int64_t k, int depth, ProductForm<T>* product) {
  const PanelContents contents = {block.y.row, block.y.rows, product != nullptr};
  if (depth == depth_ && packed_ == contents) return;
  packed_ = contents;
  if (k == 0) y_packer_.Prepare(y_.From(block.y.row), block.y.rows);
  y_packer_.CopyToPanels(y_.From(block.y.row, k), block.y.rows, depth, panels_);
  if (product) product->CentrePanels(panels_, block.y.rows, k, depth);
}

template <class T>
void TileLoop<T>::Fold(const Strip<T>& strip, int begin, int end, bool first, bool last) {
  const Tag<T> d;
  for (int64_t row = strip.row; row < strip.row + strip.rows; ++row) {
    for (int64_t at = row * stride_ + begin; at < row * stride_ + end; at += kLanes<T>) {
      const Vec<T> total = FoldInto(hn::Load(d, sums_ + at), first, totals_ + at, errors_ + at);
      if (last) hn::Store(total, d, sums_ + at);
    }
  }
}

template class TileLoop<float>;
template class TileLoop<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

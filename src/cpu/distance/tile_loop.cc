#include "cpu/distance/tile_loop.h"

namespace calipers::cpu::CALIPERS_ISA {

static_assert(2 * kBlockRows <= kMostBlockRows, "a block's strips are the bits of a StripSet");

template <class T>
TileLoop<T>::TileLoop(const MetricKernels<T>& kernels, const Tiling& tiling, const Pairs& pairs,
                      Arena& arena, Interrupt& interrupt)
    : kernels_(kernels),
      interrupt_(interrupt),
      route_(tiling.route),
      depth_(pairs.d),
      // The extra vector keeps a column of sums out of a single cache set.
      stride_(RoundUp(tiling.columns, kPanelWidth<T>) + kLanes<T>),
      shows_sums_(tiling.keeps_sums),
      keeps_sums_(tiling.keeps_sums || (route_ != Route::kPairs && depth_ > kChunkDepth)) {
  const int64_t depth = depth_;
  const int64_t block_size = RoundUp(tiling.rows, kStripRows) * stride_;
  sums_ = arena.Take<T>(keeps_sums_ ? block_size : kStripRows * stride_);
  pair_scratch_ = arena.Take<T>(RowPair<T>::ScratchSize(depth));
  if (route_ == Route::kPairs) return;
  x_strip_ = arena.Take<T>(int64_t{kStripRows} * kChunkDepth);
  panels_ = arena.Take<T>(std::min<int64_t>(depth, kChunkDepth) * stride_);
  if (kernels.traits().additive && depth > int64_t{kChunksPerFold} * kChunkDepth) {
    totals_ = arena.Take<T>(block_size);
    errors_ = arena.Take<T>(block_size);
  }
  if (route_ != Route::kDirect) {
    const Centre<T>& centre = centre_.emplace(arena, pairs);
    if (route_ == Route::kProduct) {
      product_.emplace(arena, pairs, centre, tiling.rows, tiling.columns);
    } else if constexpr (kHasIntegers) {
      integers_.emplace(arena, pairs, centre, tiling.rows, tiling.columns);
    }
  }
  if (kernels.traits().normalises) {
    x_units_.emplace(arena, tiling.rows);
    y_units_.emplace(arena, tiling.columns);
  }
}

template <class T>
void TileLoop<T>::SetPoints(const Matrix& x, int64_t m, const Matrix& y, int64_t n,
                            const T* scales) {
  scales_ = scales;
  x_ = x;
  y_ = y;
  packed_.reset();
  if (integers_) integers_->Reset();
  centred_ = centre_ && !scales && std::min(m, n) >= (product_ ? kMinProductRows : 1);
  if (!centred_) return;
  centre_->Choose(x, m, y, n);
  centred_ = product_ ? product_->Resolves() : integers_ && integers_->Resolves();
}

template <class T>
const IntegerForm* TileLoop<T>::Encode(const Block& block) {
  if (!centred_ || !integers_) return nullptr;
  integers_->Encode(x_.From(block.i), block.rows, y_.From(block.j), block.columns);
  return &*integers_;
}

template <class T>
void TileLoop<T>::Run(const Block& block, Epilogue<T>& epilogue) {
  if (route_ == Route::kPairs) return SumPairs(block, epilogue);
  StripSet strips = Encode(block) ? SumIntegers(block, epilogue) : StripSet().set();
  if (strips.none()) return;
  if (x_units_) x_units_->Measure(x_.From(block.i), block.rows, depth_);
  if (centred_ && product_) strips = SumPanels(block, strips, &*product_, epilogue);
  if (strips.any()) SumPanels(block, strips, nullptr, epilogue);
}

template <class T>
typename TileLoop<T>::StripSet TileLoop<T>::SumIntegers(const Block& block, Epilogue<T>& epilogue) {
  StripSet refused;
  if constexpr (kHasIntegers) {
    for (int row = 0; integers_ && row < block.rows; row += kStripRows) {
      const int rows = std::min(block.rows - row, kStripRows);
      T* const sums = shows_sums_ ? SumsOf(row) : sums_;
      if (integers_->EstimateStrip(row, rows, sums, stride_)) {
        epilogue.Take({row, rows, sums, stride_, nullptr});
      } else {
        refused.set(row / kStripRows);
      }
    }
  }
  return refused;
}

template <class T>
void TileLoop<T>::SumPairs(const Block& block, Epilogue<T>& epilogue) {
  for (int row = 0; row < block.rows; row += kStripRows) {
    const int rows = std::min(block.rows - row, kStripRows);
    const int begin = block.FirstColumn(row);
    if (begin == block.columns) return;
    kernels_.SumPairs(Pair(block.i + row, block.j + begin), rows, block.columns - begin,
                      SumsOf(row) + begin, stride_);
    epilogue.Take({row, rows, SumsOf(row), stride_, nullptr});
  }
}

template <class T>
typename TileLoop<T>::StripSet TileLoop<T>::SumPanels(const Block& block, StripSet strips,
                                                      ProductForm<T>* product,
                                                      Epilogue<T>& epilogue) {
  StripSet refused;
  for (int64_t k = 0, chunk = 0; k < depth_; k += kChunkDepth, ++chunk) {
    if (k > 0 && interrupt_.Requested()) return {};
    const int depth = static_cast<int>(std::min<int64_t>(depth_ - k, kChunkDepth));
    const bool last = k + depth == depth_;
    const int64_t since_fold = totals_ ? chunk % kChunksPerFold : chunk;
    PackPanels(block, k, depth, product);
    for (int row = 0; row < block.rows; row += kStripRows) {
      const size_t strip = row / kStripRows;
      if (!strips[strip] || block.FirstColumn(row) == block.columns) continue;
      const int rows = std::min(block.rows - row, kStripRows);
      const int begin = block.FirstColumn(row) / kLanes<T> * kLanes<T>;
      PrefetchAhead(block, row, k);
      const StripTask<T> task = {PackStrip(block, row, rows, k, depth, product),
                                 rows,
                                 panels_,
                                 begin,
                                 block.columns,
                                 depth,
                                 SumsOf(row),
                                 stride_,
                                 since_fold > 0,
                                 scales_ ? scales_ + k : nullptr,
                                 last ? epilogue.Target(row) : Matrix{}};
      if (product) {
        product->SumStrip(task);
      } else {
        kernels_.SumStrip(task);
      }
      if (totals_ && (last || since_fold == kChunksPerFold - 1)) {
        for (int i = 0; i < rows; ++i) {
          Fold(row + i, begin, block.columns, chunk < kChunksPerFold, last);
        }
      }
      if (last && !epilogue.Take({row, rows, task.sums, stride_, product})) refused.set(strip);
    }
  }
  return refused;
}

// Chunks cut long rows into pieces too short for the hardware to foresee. So each strip asks for
// the next one's piece of x, and for its share of the next piece of y.
template <class T>
HWY_INLINE void TileLoop<T>::PrefetchAhead(const Block& block, int row, int64_t k) const {
  if (depth_ <= kChunkDepth) return;
  const int next = std::min(row + kStripRows, block.rows);
  PrefetchBlock(x_.From(block.i + next, k), std::min(block.rows - next, kStripRows),
                std::min<int64_t>(depth_ - k, kChunkDepth));
  const int first = row * block.columns / block.rows;
  PrefetchBlock(y_.From(block.j + first, k + kChunkDepth),
                next * block.columns / block.rows - first,
                std::min<int64_t>(depth_ - k - kChunkDepth, kChunkDepth));
}

template <class T>
void TileLoop<T>::PackPanels(const Block& block, int64_t k, int depth, ProductForm<T>* product) {
  const PanelContents contents = {block.j, block.columns, product != nullptr};
  if (depth == depth_ && packed_ == contents) return;
  packed_ = contents;
  if (y_units_ && k == 0) y_units_->Measure(y_.From(block.j), block.columns, depth_);
  for (int j = 0; j < block.columns; j += kPanelWidth<T>) {
    T* const panel = panels_ + int64_t{j} * depth;
    const int width = std::min(block.columns - j, kPanelWidth<T>);
    // Stale lanes could hold subnormals, which are slow.
    if (width < kPanelWidth<T>) std::fill_n(panel, kPanelWidth<T> * depth, T{0});
    CopyBlock(y_.From(block.j + j, k).Transposed(), Matrix::Of(panel, kPanelWidth<T>), depth,
              width);
  }
  if (y_units_) y_units_->NormalisePanels(panels_, block.columns, depth);
  if (product) product->CentrePanels(panels_, block.columns, k, depth);
}

template <class T>
Rows<T> TileLoop<T>::PackStrip(const Block& block, int row, int rows, int64_t k, int depth,
                               ProductForm<T>* product) {
  const Rows<T> packed = {x_strip_, kChunkDepth};
  Rows<T> x = Fetch(x_.From(block.i + row, k), rows, depth, x_strip_, kChunkDepth);
  if (x_units_) {
    for (int i = 0; i < rows; ++i)
      Normalise(x[i], depth, (*x_units_)[row + i], x_strip_ + i * kChunkDepth);
    x = packed;
  }
  if (!product) return x;
  product->CentreRows(x, row, rows, k, depth, x_strip_, kChunkDepth);
  return packed;
}

template <class T>
void TileLoop<T>::Fold(int row, int begin, int end, bool first, bool last) {
  const Tag<T> d;
  for (int64_t at = row * stride_ + begin; at < row * stride_ + end; at += kLanes<T>) {
    const Vec<T> total = FoldInto(hn::Load(d, sums_ + at), first, totals_ + at, errors_ + at);
    if (last) hn::Store(total, d, sums_ + at);
  }
}

template class TileLoop<float>;
template class TileLoop<double>;

}  // namespace calipers::cpu::CALIPERS_ISA

// The innermost dimension and one other are cut into tiles. A tile of each input is gathered and
// converted if it must be, a chain of steps makes the result, and that is scattered if it must be.
// Whatever is contiguous and of the right dtype is used where it lies.

#include <atomic>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/monitor.h"
#include "core/promotion.h"
#include "core/workers.h"
#include "cpu/elementwise/arithmetic.h"
#include "cpu/elementwise/conversions.h"
#include "cpu/elementwise/strided_copy.h"
#include "cpu/elementwise/tuning.h"
#include "cpu/operators.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {
namespace {

// This is a tile's corner in each operand, and its size.
struct Place {
  std::array<std::byte*, 3> data;
  int64_t rows;
  int64_t columns;
};

// There are two, so that a step never writes the one that it reads.
class Buffers {
 public:
  Tile Next(int64_t element_size, int64_t columns) {
    turn_ ^= 1;
    return {bytes_[turn_], element_size, element_size, columns * element_size};
  }

 private:
  alignas(kCacheLine) std::byte bytes_[2][kBufferBytes];
  int turn_ = 0;
};

// A tile of element size 0 is passed to every call as it is.
Tile Constant(const void* data) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), 0, 0, 0};
}

// Runs a loop over tiles with contiguous rows, as one row if those follow each other.
void Apply(Loop loop, const Tile& a, const Tile& b, const Tile& out, int64_t rows,
           int64_t columns) {
  const auto dense = [&](const Tile& t) { return t.row_stride == columns * t.element_size; };
  if (dense(a) && dense(b) && dense(out)) return loop(a, b, out, 1, rows * columns);
  loop(a, b, out, rows, columns);
}

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(const Context& context, const ElementwiseJob& job)
      : context_(context), job_(job) {
    const bool transposed = ChooseRows();
    packed_ = job_.shape[0] < kShortRow && job_.shape[row_dimension_] > 1;
    ChooseSteps();
    ChooseTiles(transposed);
  }

  int64_t WorkspaceSize() const override { return 0; }
  double Work() const override { return static_cast<double>(tiles_); }

  void Run(const Pointers& pointers, std::byte* /*workspace*/, void* /*stream*/) const override {
    Place origin = {{}, 1, 1};
    for (int i = 0; i <= job_.input_count; ++i) {
      const ElementwiseOperand& operand = job_.operands[i];
      const bool by_value = operand.place == ElementwiseOperand::kByValue;
      origin.data[i] = Constant(by_value ? operand.value.data() : pointers[operand.place]).data;
    }
    if (job_.input_count == 2 && IsInteger(job_.result)) CheckIntegers(origin);
    ForEachTile(origin, [&](const Place& place) { Compute(place); });
  }

 private:
  // Picks the dimension that a tile's rows run over. Returns whether an input is transposed.
  bool ChooseRows() {
    bool transposed = false;
    for (int d = 1; d < job_.shape.rank(); ++d) {
      const bool small = job_.shape[0] * job_.shape[row_dimension_] < kSmallPlane;
      if (small && !transposed && job_.shape[d] > job_.shape[row_dimension_]) row_dimension_ = d;
      for (int i = 0; i < job_.input_count; ++i) {
        const Dims& strides = job_.operands[i].strides;
        if (std::abs(strides[d]) == 1 && std::abs(strides[0]) > 1 && job_.shape[d] >= kShortRow) {
          row_dimension_ = d;
          transposed = true;
        }
      }
    }
    return transposed;
  }

  void ChooseSteps() {
    const DType first = job_.operands[0].dtype;
    const DType result = job_.result;
    if (job_.operation == Operation::kSaturatingCast) {
      return AppendSaturatingCast(first, result, steps_, bounds_);
    }
    if (job_.operation == Operation::kCast) {
      return first == result ? AppendCopy(first, steps_) : AppendCast(first, result, steps_);
    }
    const ElementwiseOperand& last = job_.operands[job_.input_count - 1];
    one_divisor_ = job_.input_count == 2 && job_.operation != Operation::kAcosBackward &&
                   last.strides[0] == 0 && (!packed_ || last.strides[row_dimension_] == 0);
    // The loops on 16-bit floats widen and round by themselves, but take no other dtype.
    const DType computed =
        IsArithmeticFloat(result) && SizeOf(result) == 2 ? DType::kFloat32 : result;
    const DType loaded =
        first == result && (one_divisor_ || last.dtype == result) ? result : computed;
    AppendCast(first, loaded, casts_[0]);
    if (job_.input_count == 2) AppendCast(last.dtype, one_divisor_ ? computed : loaded, casts_[1]);
    steps_.Append(ArithmeticLoop(job_.operation, loaded, one_divisor_), SizeOf(loaded));
    AppendCast(loaded, result, steps_);
    AppendCast(result, job_.output().dtype, steps_);
  }

  void ChooseTiles(bool transposed) {
    int64_t widest = 1;
    int64_t work = WorkOf(job_.operation) * std::max<int64_t>(SizeOf(job_.result), 4);
    for (const Chain* chain : {&casts_[0], &casts_[1], &steps_}) {
      for (int i = 0; i < chain->size(); ++i)
        widest = std::max<int64_t>(widest, (*chain)[i].out_size);
    }
    // One divisor for all takes a single place in its buffer.
    const bool scalar = one_divisor_ && job_.operands[1].strides[row_dimension_] == 0;
    bool buffered = packed_ || steps_.size() > 1;
    for (int i = 0; i <= job_.input_count; ++i) {
      if (i == 1 && scalar) continue;
      const ElementwiseOperand& operand = job_.operands[i];
      const bool strided = operand.strides[0] != 1 && !(i == 1 && one_divisor_);
      buffered = buffered || strided || (i < job_.input_count && casts_[i].size() > 0);
      widest = std::max(widest, SizeOf(operand.dtype));
      work +=
          strided || packed_ ? kWorkOfStridedElement : std::max<int64_t>(SizeOf(operand.dtype), 2);
    }
    const int64_t capacity =
        buffered ? kBufferBytes >> std::countr_zero<uint64_t>(widest) : kDirectTile;
    const int64_t elements = ElementCount(job_.shape);
    tile_columns_ = job_.shape[0];
    tile_rows_ = job_.shape[row_dimension_];
    // This spares tiny calls the divisions.
    if (elements <= capacity && elements * work < kWorkPerThread && job_.shape.rank() == 2) return;
    tile_columns_ = std::min(tile_columns_, transposed ? kTransposedColumns : capacity);
    tile_rows_ = std::min(tile_rows_, capacity / tile_columns_);
    const int64_t workers =
        std::clamp<int64_t>(elements / (kWorkPerThread / work), 1, context_.threads);
    // Tiles are equal, and each worker has as many. Columns stay whole cache lines.
    const auto evened = [&](int64_t size, int64_t tile) {
      return CeilDiv(size, RoundUp(CeilDiv(size, tile), workers));
    };
    if (job_.shape[row_dimension_] == 1) {
      tile_columns_ = RoundUp(evened(job_.shape[0], tile_columns_), kCacheLine);
    } else if (job_.shape.rank() == 2) {
      tile_rows_ = evened(job_.shape[1], tile_rows_);
    }
    for (int d = 0; d < job_.shape.rank(); ++d) tiles_ *= CeilDiv(job_.shape[d], TileSize(d));
    workers_ = static_cast<int>(std::min(workers, tiles_));
  }

  int64_t TileSize(int d) const {
    return d == 0 ? tile_columns_ : d == row_dimension_ ? tile_rows_ : 1;
  }

  // Each worker takes one stretch, so that it meets the same memory in call after call.
  template <class Body>
  void ForEachTile(const Place& origin, const Body& body) const {
    if (tiles_ == 1) return body({origin.data, job_.shape[row_dimension_], job_.shape[0]});
    // An input that is half overwritten could not be had back, so such a run is never interrupted.
    const bool in_place = std::ranges::count(origin.data, origin.data[job_.input_count]) > 1;
    const bool lasts = !in_place && tiles_ * tile_rows_ * tile_columns_ > kLastingElements;
    const int64_t share = CeilDiv(tiles_, workers_);
    std::atomic<int64_t> done = 0;  // The first worker's tiles stand for those of all.
    const Stage stage(Work(), share, done, 0);
    RunWorkers(context_, workers_, lasts, [&](int64_t worker) {
      const int rank = job_.shape.rank();
      std::array<int64_t, kMaxRank> index;
      int64_t rest = worker * share;
      for (int d = 0; d < rank; ++d)
        index[d] = DivideOff(rest, CeilDiv(job_.shape[d], TileSize(d))) * TileSize(d);
      for (int64_t left = std::min(share, tiles_ - worker * share); left > 0; --left) {
        Place place = {origin.data,
                       std::min(tile_rows_, job_.shape[row_dimension_] - index[row_dimension_]),
                       std::min(tile_columns_, job_.shape[0] - index[0])};
        for (int i = 0; i <= job_.input_count; ++i) {
          int64_t offset = 0;
          for (int d = 0; d < rank; ++d) offset += index[d] * job_.operands[i].strides[d];
          place.data[i] += offset * SizeOf(job_.operands[i].dtype);
        }
        body(place);
        if (lasts && worker == 0) done.store(share - left + 1, std::memory_order_relaxed);
        if (lasts) Worked(kWorkOfStridedElement * place.rows * place.columns);
        for (int d = 0; d < rank; ++d) {
          index[d] = index[d] + TileSize(d) < job_.shape[d] ? index[d] + TileSize(d) : 0;
          if (index[d] > 0) break;
        }
      }
    });
  }

  Tile TileOf(int i, const Place& place) const {
    const ElementwiseOperand& operand = job_.operands[i];
    const int64_t size = SizeOf(operand.dtype);
    return {place.data[i], size, operand.strides[0] * size, operand.strides[row_dimension_] * size};
  }

  bool NeedsCopy(const Tile& tile, int64_t rows, int64_t columns) const {
    return columns > 1 && (tile.column_stride != tile.element_size ||
                           (packed_ && rows > 1 && tile.row_stride != columns * tile.element_size));
  }

  // Gives an input's tile, with contiguous rows of the dtype that the first step takes.
  Tile Fetch(int i, const Place& place, Buffers& buffers) const {
    Tile tile = TileOf(i, place);
    const bool single = i == 1 && one_divisor_;
    const bool repeats = tile.row_stride == 0 && (single || !packed_);
    const int64_t rows = repeats ? 1 : place.rows;
    const int64_t columns = single ? 1 : place.columns;
    if (NeedsCopy(tile, rows, columns)) {
      const Tile gathered = buffers.Next(tile.element_size, columns);
      CopyTile(tile, gathered, rows, columns);
      tile = gathered;
    }
    for (int k = 0; k < casts_[i].size(); ++k) {
      const Tile converted = buffers.Next(casts_[i][k].out_size, columns);
      Apply(casts_[i][k].loop, tile, Constant(nullptr), converted, rows, columns);
      tile = converted;
    }
    if (repeats) tile.row_stride = 0;
    if (single) tile.element_size = 0;
    return tile;
  }

  void Compute(const Place& place) const {
    Buffers first;
    Buffers second;
    Tile a = Fetch(0, place, first);
    const Tile b = job_.input_count == 2 ? Fetch(1, place, second) : Constant(&bounds_);
    const Tile out = TileOf(job_.input_count, place);
    const bool scatters = NeedsCopy(out, place.rows, place.columns);
    for (int k = 0; k < steps_.size(); ++k) {
      const bool direct = k + 1 == steps_.size() && !scatters;
      const Tile result = direct ? out : first.Next(steps_[k].out_size, place.columns);
      Apply(steps_[k].loop, a, k == 0 ? b : Constant(&bounds_), result, place.rows, place.columns);
      a = result;
    }
    if (scatters) CopyTile(a, out, place.rows, place.columns);
  }

  // This is a pass of its own, so that a failed run has written nothing.
  void CheckIntegers(const Place& origin) const {
    for (int i = 0; i < 2; ++i) {
      // Only an input of rank 0 can have a wider dtype than the result.
      const ElementwiseOperand& input = job_.operands[i];
      if (input.IsScalar()) RequireInRange(origin.data[i], input.dtype, job_.result);
    }
    const Loop search = ZeroSearchLoop(job_.result);
    std::atomic<bool> any = false;
    const auto check = [&](const Place& place) {
      Buffers buffers;
      bool found = false;
      Tile b = Fetch(1, place, buffers);
      b.element_size = SizeOf(job_.result);
      Apply(search, b, Constant(nullptr), Constant(&found), b.row_stride == 0 ? 1 : place.rows,
            one_divisor_ ? 1 : place.columns);
      if (found) any = true;
    };
    if (job_.operands[1].IsScalar()) {
      check(origin);
    } else {
      ForEachTile(origin, check);
    }
    Require(!any, Status::kDivisionByZero, "integer division by zero");
  }

  Context context_;
  ElementwiseJob job_;
  std::array<Chain, 2> casts_;  // Each input has one.
  Chain steps_;
  Bounds bounds_;
  bool packed_ = false;       // Whether the rows of a tile are made one run.
  bool one_divisor_ = false;  // Whether a row has only one.
  int row_dimension_ = 1;
  int64_t tile_columns_ = 0;
  int64_t tile_rows_ = 0;
  int64_t tiles_ = 1;
  int workers_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> MakeKernel(const Context& context, const ElementwiseJob& job) {
  return std::make_unique<ElementwiseKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

#include "cpu/distance/forward.h"

#include "cpu/distance/batch_lanes.h"
#include "cpu/distance/crew.h"
#include "cpu/distance/finisher.h"
#include "cpu/distance/staging.h"
#include "cpu/distance/tiling.h"

namespace calipers::cpu::CALIPERS_ISA {
namespace {

// Lanes run along y, so it should be the set that fills them. Strides have no say: they must not
// change a rounding.
template <class T>
DistanceJob Oriented(DistanceJob job) {
  Pairs& pairs = job.pairs;
  if (IsTall<T>(pairs)) {
    std::swap(pairs.x, pairs.y);
    std::swap(pairs.m, pairs.n);
    std::swap(job.out.row_stride, job.out.column_stride);
  }
  return job;
}

template <class T>
class MatrixWriter final : Epilogue<T> {
 public:
  MatrixWriter(const DistanceJob& job, const MetricKernels<T>& kernels, const Tiling& tiling,
               Arena& arena, Interrupt& interrupt)
      : job_(job),
        pairs_(job.pairs),
        may_mirror_(tiling.keeps_sums),
        prefetches_(job.out.column_stride == 1 && !FitsCache(pairs_)),
        loop_(kernels, tiling, pairs_, arena, interrupt),
        finisher_(kernels, loop_, pairs_.p, tiling.columns, arena) {}

  void Write(const Pointers& data, int64_t batch, const Block& block) {
    if (batch != batch_) StartBatch(data, batch);
    block_ = block;
    block_.upper = mirrors_ || condensed();
    if (block_.FirstColumn(0) == block_.columns) return;
    finisher_.Start(block_);
    loop_.Run(block_, *this);
    if (mirrors_) Mirror();
  }

 private:
  bool condensed() const { return pairs_.pairing == Pairing::kCondensed; }

  void StartBatch(const Pointers& data, int64_t batch) {
    batch_ = batch;
    const Matrix x = Matrix::Of(data, pairs_, pairs_.x, batch);
    const Matrix y = Matrix::Of(data, pairs_, pairs_.y, batch);
    out_ = Matrix::Of(data, pairs_, job_.out, batch);
    // A copy of x counts too: autocast and dtype conversions make one for each argument.
    mirrors_ = may_mirror_ && SameBlock(x, y, pairs_.m, pairs_.d);
    loop_.SetPoints(mirrors_ ? y : x, pairs_.m, y, pairs_.n,
                    job_.scales ? static_cast<const T*>(data[*job_.scales]) : nullptr);
  }

  bool Take(const Strip<T>& strip) override {
    if (!finisher_.Expand(strip)) return false;
    const bool in_place = out_.Holds<T>() && !mirrors_;
    for (int i = 0; i < strip.rows; ++i) {
      const int row = strip.row + i;
      const int begin = block_.FirstColumn(condensed() ? row + 1 : row);
      if (begin == block_.columns) break;
      T* const sums = strip.sums + i * strip.stride + begin;
      const Matrix out = OutputAt(row, begin);
      finisher_.Finish(row, begin, sums, in_place ? out.As<T>() : sums);
      if (!in_place && block_.upper) CopyBlock(Matrix::Of(sums, 0), out, 1, block_.columns - begin);
    }
    if (!in_place && !block_.upper) {
      CopyBlock(Matrix::Of(strip.sums, strip.stride), OutputAt(strip.row, 0), strip.rows,
                block_.columns);
    }
    return true;
  }

  Matrix Target(int row) const override {
    if (!prefetches_) return {};
    Matrix target = OutputAt(row, 0);
    if (condensed()) target.row_stride = pairs_.n - block_.i - row;  // Near enough.
    return target;
  }

  Matrix OutputAt(int row, int column) const {
    return out_.Shifted(pairs_.PairOffset(job_.out, block_.i + row, block_.j + column));
  }

  // Copies the block's pairs above the diagonal to their places below it.
  void Mirror() {
    const Matrix distances = loop_.sums();
    const Matrix mirror = out_.Transposed().From(block_.i, block_.j);
    // The rows before `clear` lie wholly above the diagonal.
    const int clear = static_cast<int>(std::clamp<int64_t>(block_.j - block_.i, 0, block_.rows));
    if (clear > 0) CopyBlock(distances, mirror, clear, block_.columns);
    for (int row = clear; row < block_.rows; row += kLanes<T>) {
      const int rows = std::min(block_.rows - row, kLanes<T>);
      const int split = block_.FirstColumn(row + rows);
      if (split < block_.columns) {
        CopyBlock(distances.From(row, split), mirror.From(row, split), rows,
                  block_.columns - split);
      }
      for (int i = row; i < row + rows; ++i) {
        const int begin = block_.FirstColumn(i + 1);
        if (begin < split)
          CopyBlock(distances.From(i, begin), mirror.From(i, begin), 1, split - begin);
      }
    }
  }

  const DistanceJob& job_;
  const Pairs& pairs_;
  bool may_mirror_;
  bool prefetches_;
  TileLoop<T> loop_;
  Finisher<T> finisher_;

  int64_t batch_ = -1;
  Matrix out_;
  bool mirrors_ = false;
  Block block_{};
};

template <class T>
class DistanceKernel final : public Kernel {
  auto WorkerMaker() const {
    return [this](Arena& arena, Interrupt& interrupt) {
      return MatrixWriter<T>(job_, *kernels_, tiling_, arena, interrupt);
    };
  }

 public:
  DistanceKernel(const Context& context, const DistanceJob& job)
      : job_(Oriented<T>(job)),
        kernels_(MetricKernels<T>::Make(job.pairs.formula, job.pairs.p, job.pairs.d)) {
    const Pairs& pairs = job_.pairs;
    const int cost = kernels_->traits().cost;
    // Without mirroring the matrix is symmetric all the same, because the direct form is. Nearly
    // parallel rows under cosine are the exception.
    const bool worth_mirroring =
        pairs.m > 2 * kLanes<T> && pairs.d >= CeilDiv(kMinMirrorWork, cost);
    const bool may_mirror = pairs.pairing != Pairing::kCondensed && pairs.m == pairs.n &&
                            (worth_mirroring || kernels_->traits().normalises);
    const Route route = ChooseRoute<T>(pairs, cost);
    // Which strips leave the product form depends on the blocks, so these must not follow the
    // threads.
    tiling_ = ChooseTiling<T>(pairs, route, cost, may_mirror,
                              route == Route::kProduct ? kProductBlocks : BlocksFor(context));
    row_blocks_ = CeilDiv(pairs.m, tiling_.rows);
    column_blocks_ = CeilDiv(pairs.n, tiling_.columns);
    crew_ = Crew(context, WorkOf(pairs, cost), pairs.batches() * row_blocks_ * column_blocks_,
                 WorkerMaker());
  }

  int64_t WorkspaceSize() const override { return crew_.WorkspaceSize(); }
  const char* RouteName() const override { return NameOf(tiling_.route); }

  void Run(const Pointers& data, std::byte* workspace, void* /*stream*/) const override {
    crew_.Run(workspace, WorkerMaker(),
              [&](MatrixWriter<T>& writer, int64_t task) { RunTask(data, task, writer); });
  }

 private:
  // Successive tasks share their rows of y, which a worker then need not pack again.
  void RunTask(const Pointers& data, int64_t task, MatrixWriter<T>& writer) const {
    const int64_t i = task % row_blocks_ * tiling_.rows;
    const int64_t j = task / row_blocks_ % column_blocks_ * tiling_.columns;
    writer.Write(data, task / row_blocks_ / column_blocks_,
                 {i, j, static_cast<int>(std::min<int64_t>(job_.pairs.m - i, tiling_.rows)),
                  static_cast<int>(std::min<int64_t>(job_.pairs.n - j, tiling_.columns))});
  }

  DistanceJob job_;
  std::unique_ptr<const MetricKernels<T>> kernels_;
  Tiling tiling_;
  int64_t row_blocks_, column_blocks_;
  Crew crew_;
};

}  // namespace

std::unique_ptr<Kernel> MakeDistance(const Context& context, const DistanceJob& job) {
  if (auto kernel = MakeInBatchLanes(context, job)) return kernel;
  if (HasScatteredY(job.pairs) && ProductForm<float>::Suits(job.pairs)) {
    return std::make_unique<StagedKernel>(context, job, MakeDistance);
  }
  return MakeInAccumulator<DistanceKernel>(context, job);
}

}  // namespace calipers::cpu::CALIPERS_ISA

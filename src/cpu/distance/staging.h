// Tiles pack their rows at any strides, but a single pair reads its two in place. A kernel that may
// measure many pairs singly therefore gets a plain copy of a y whose columns are scattered.
#pragma once

#include <memory>

#include "core/backend.h"
#include "cpu/distance/blocks.h"
#include "cpu/distance/crew.h"

namespace calipers::cpu::CALIPERS_ISA {

inline bool HasScatteredY(const Pairs& pairs) {
  return std::abs(pairs.y.column_stride) > 1 && pairs.d > kShallowDepth;
}

class StagedKernel final : public Kernel {
 public:
  template <class Job>
  StagedKernel(const Context& context, Job job, KernelMaker<Job> make)
      : given_(job.pairs), plain_{given_.y.operand, given_.y.batch_strides, given_.d, 1} {
    Pairs& pairs = job.pairs;
    int64_t elements = pairs.n * pairs.d;
    for (int axis = pairs.batch_shape.rank() - 1; axis >= 0; --axis) {
      const bool broadcast = pairs.y.batch_strides[axis] == 0;
      plain_.batch_strides[axis] = broadcast ? 0 : elements;
      if (broadcast) given_.batch_shape[axis] = 1;
      elements *= given_.batch_shape[axis];
    }
    copy_size_ = RoundUp(CheckedProduct(elements, SizeOf(pairs.dtype)), kWorkspaceAlignment);
    copiers_ = Crew(context, kWorkPerCopiedValue * static_cast<double>(elements),
                    elements / (pairs.n * pairs.d) * CeilDiv(pairs.n, kRows), kStateless);
    if (pairs.x.operand == pairs.y.operand) pairs.x = plain_;
    pairs.y = plain_;
    kernel_ = make(context, job);
  }

  int64_t WorkspaceSize() const override { return copy_size_ + kernel_->WorkspaceSize(); }
  const char* RouteName() const override { return kernel_->RouteName(); }

  void Run(const Pointers& data, std::byte* workspace, void* stream) const override {
    Pointers staged = data;
    staged[plain_.operand] = workspace;
    copiers_.Run(nullptr, kStateless, [&](int /*worker*/, int64_t task) {
      const int64_t batch = task / CeilDiv(given_.n, kRows);
      const int64_t row = task % CeilDiv(given_.n, kRows) * kRows;
      Copy(Matrix::Of(data, given_, given_.y, batch).From(row),
           Matrix::Of(staged, given_, plain_, batch).From(row), std::min(given_.n - row, kRows));
    });
    kernel_->Run(staged, workspace + copy_size_, stream);
  }

 private:
  static constexpr int64_t kRows = 64;

  void Copy(const Matrix& from, const Matrix& to, int64_t rows) const {
    if (from.dtype == AccumulatorOf(from.dtype)) return CopyBlock(from, to, rows, given_.d);
    float widened[kRows * kChunkDepth];
    for (int64_t k = 0; k < given_.d; k += kChunkDepth) {
      const int64_t depth = std::min<int64_t>(given_.d - k, kChunkDepth);
      CopyBlock(from.From(0, k), Matrix::Of(widened, kChunkDepth), rows, depth);
      CopyBlock(Matrix::Of(widened, kChunkDepth), to.From(0, k), rows, depth);
    }
  }

  Pairs given_;  // With only the batches that y has.
  MatrixLayout plain_;
  int64_t copy_size_;
  Crew copiers_;
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace calipers::cpu::CALIPERS_ISA

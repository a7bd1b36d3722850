// Takes the place of the CPU kernels, as the one instruction set "cuda": host tensors are copied to
// the device as they lie, the CUDA kernels run, and the outputs are copied back. With the library
// that this makes loaded instead, every test of the CPU is a test of those kernels.

#include <algorithm>
#include <vector>

#include "cpu/instruction_sets.h"
#include "cuda/backend.h"
#include "device_buffer.h"

namespace calipers::cpu {
namespace {

// The bytes of a tensor, from its first element.
struct Extent {
  void Widen(int64_t count, int64_t stride) {
    empty |= count == 0;
    (stride < 0 ? begin : end) += (count - 1) * stride * size;
  }

  int operand;
  int64_t size;
  bool written;
  int64_t begin = 0;
  int64_t end = size;
  bool empty = false;
};

using Extents = std::vector<Extent>;

// Lists the tensors of a job on pairs.
struct PairExtents {
  explicit PairExtents(const Pairs& given) : pairs(given) {
    Add(pairs.x.points, pairs.x.rows, pairs.depth, false);
    Add(pairs.y.points, pairs.y.rows, pairs.depth, false);
  }

  void Add(const std::optional<MatrixLayout>& layout, int64_t rows, int64_t columns, bool written,
           std::optional<DType> dtype = {}) {
    if (!layout) return;
    Extent extent = {layout->operand, SizeOf(dtype.value_or(pairs.dtype)), written};
    extent.Widen(rows, layout->row_stride);
    extent.Widen(columns, layout->column_stride);
    for (int i = 0; i < pairs.batch_shape.rank(); ++i) {
      extent.Widen(pairs.batch_shape[i], layout->batch_strides[i]);
    }
    all.push_back(extent);
  }

  void AddFlat(int operand, int64_t count, bool written, DType dtype) {
    all.push_back({operand, SizeOf(dtype), written});
    all.back().Widen(count, 1);
  }

  void AddOffsets(const FlatLists& lists, bool written) {
    AddFlat(lists.offsets.operand, pairs.batches() * pairs.x.rows + 1, written, DType::kInt64);
  }

  void AddMatrix(const MatrixLayout& layout, bool written) {
    if (pairs.pairing != Pairing::kCondensed)
      return Add(layout, pairs.x.rows, pairs.y.rows, written);
    Add(layout, 1, pairs.y.rows * (pairs.y.rows - 1) / 2, written);
  }

  const Pairs& pairs;
  Extents all;
};

Extents ExtentsOf(const ElementwiseJob& job) {
  Extents all;
  for (int i = 0; i <= job.input_count; ++i) {
    const ElementwiseOperand& operand = job.operands[i];
    if (operand.place == ElementwiseOperand::kByValue) continue;
    all.push_back({operand.place, SizeOf(operand.dtype), i == job.input_count});
    for (int d = 0; d < job.shape.rank(); ++d) all.back().Widen(job.shape[d], operand.strides[d]);
  }
  return all;
}

Extents ExtentsOf(const DistanceJob& job) {
  const Pairs& pairs = job.pairs;
  PairExtents extents(pairs);
  extents.AddMatrix(job.out, true);
  if (job.scales) extents.AddFlat(*job.scales, pairs.depth, false, AccumulatorOf(pairs.dtype));
  return extents.all;
}

Extents ExtentsOf(const DistanceBackwardJob& job) {
  const Pairs& pairs = job.pairs;
  PairExtents extents(pairs);
  extents.AddMatrix(job.grad, false);
  extents.AddMatrix(job.dist, false);
  extents.Add(job.grad_x, pairs.x.rows, pairs.depth, true);
  extents.Add(job.grad_y, pairs.y.rows, pairs.depth, true);
  return extents.all;
}

Extents ExtentsOf(const TangentJob& job) {
  const Pairs& pairs = job.pairs;
  PairExtents extents(pairs);
  extents.Add(job.dx, pairs.x.rows, pairs.depth, false);
  extents.Add(job.dy, pairs.y.rows, pairs.depth, false);
  extents.AddMatrix(job.dist, false);
  extents.AddMatrix(job.tangent, true);
  if (!job.rates) return extents.all;
  extents.AddMatrix(job.rates->grad, false);
  extents.Add(job.rates->of_x, pairs.x.rows, pairs.depth, true);
  extents.Add(job.rates->of_y, pairs.y.rows, pairs.depth, true);
  return extents.all;
}

Extents ExtentsOf(const NeighbourJob& job) {
  PairExtents extents(job.pairs);
  const auto add = [&](const NeighbourLayout& layout, int64_t rows) {
    extents.Add(layout.distances, rows, job.k, true);
    extents.Add(layout.indices, rows, job.k, true, DType::kInt64);
  };
  extents.Add(job.x_lengths, 1, 1, false, DType::kInt64);
  extents.Add(job.y_lengths, 1, 1, false, DType::kInt64);
  extents.Add(job.mask, 1, job.pairs.y.rows, false, DType::kBool);
  if (job.of_x) add(*job.of_x, job.pairs.x.rows);
  if (job.of_y) add(*job.of_y, job.pairs.y.rows);
  return extents.all;
}

Extents ExtentsOf(const NeighbourBackwardJob& job) {
  const Pairs& pairs = job.pairs;
  PairExtents extents(pairs);
  const int64_t rows = job.lists ? 1 : pairs.x.rows;
  extents.Add(job.grad, rows, job.k, false);
  extents.Add(job.indices, rows, job.k, false, DType::kInt64);
  if (job.lists) extents.AddOffsets(*job.lists, false);
  extents.Add(job.grad_x, pairs.x.rows, pairs.depth, true);
  extents.Add(job.grad_y, pairs.y.rows, pairs.depth, true);
  return extents.all;
}

Extents ExtentsOf(const RadiusJob& job) {
  PairExtents extents(job.pairs);
  extents.all = ExtentsOf(static_cast<const NeighbourJob&>(job));
  extents.AddOffsets(job.lists, job.counts);
  extents.AddFlat(job.distances, job.lists.capacity, true, job.pairs.dtype);
  extents.AddFlat(job.indices, job.lists.capacity, true, DType::kInt64);
  return extents.all;
}

Extents ExtentsOf(const FarthestJob& job) {
  PairExtents extents(job.pairs);
  extents.Add(job.lengths, 1, 1, false, DType::kInt64);
  extents.Add(job.indices, 1, job.k, true, DType::kInt64);
  return extents.all;
}

Extents ExtentsOf(const ReductionJob& job) {
  const Pairs& pairs = job.pairs;
  PairExtents extents(pairs);
  extents.Add(job.scale, 1, job.scale_count, false, AccumulatorOf(pairs.dtype));
  extents.Add(job.values, pairs.y.rows, job.width, false);
  extents.Add(job.x_lengths, 1, 1, false, DType::kInt64);
  extents.Add(job.y_lengths, 1, 1, false, DType::kInt64);
  extents.Add(job.result, pairs.x.rows, job.width, !job.gradients);
  if (!job.gradients) return extents.all;
  extents.Add(job.gradients->of_result, pairs.x.rows, job.width, false);
  extents.Add(job.gradients->of_x, pairs.x.rows, pairs.depth, true);
  extents.Add(job.gradients->of_y, pairs.y.rows, pairs.depth, true);
  extents.Add(job.gradients->of_values, pairs.y.rows, job.width, true);
  extents.Add(job.gradients->of_scale, 1, job.scale_count, true, AccumulatorOf(pairs.dtype));
  return extents.all;
}

class Copying final : public Kernel {
 public:
  Copying(std::unique_ptr<Kernel> kernel, Extents extents)
      : kernel_(std::move(kernel)), extents_(std::move(extents)) {
    std::erase_if(extents_, [](const Extent& extent) { return extent.empty; });
  }

  // The workspace is asked for and not used, so that tests see the kernel's own need.
  int64_t WorkspaceSize() const override { return kernel_->WorkspaceSize(); }

  void Run(const Pointers& host, std::byte* /*workspace*/, void* /*stream*/) const override {
    const auto at = [](const Pointers& data, const Extent& extent, int64_t offset) {
      return static_cast<std::byte*>(data[extent.operand]) + offset;
    };
    Extents extents = extents_;
    std::ranges::sort(extents, {},
                      [&](const Extent& extent) { return at(host, extent, extent.begin); });

    // Tensors that overlap share a buffer, and all keep their alignment.
    Pointers device = {};
    std::vector<test::DeviceBuffer> buffers;
    for (size_t first = 0, last = 0; first < extents.size(); first = last) {
      std::byte* const begin = at(host, extents[first], extents[first].begin);
      std::byte* end = begin + 1;
      for (; last < extents.size() && at(host, extents[last], extents[last].begin) < end; ++last) {
        end = std::max(end, at(host, extents[last], extents[last].end));
      }
      const auto skew = reinterpret_cast<uintptr_t>(begin) % 16;
      std::byte* const copy = buffers.emplace_back(skew + (end - begin)).data() + skew;
      test::Copy(copy, begin, end - begin);
      for (size_t i = first; i < last; ++i) {
        device[extents[i].operand] = copy + (at(host, extents[i], 0) - begin);
      }
    }

    const test::DeviceBuffer workspace(WorkspaceSize());
    kernel_->Run(device, workspace.data(), nullptr);
    for (const Extent& extent : extents) {
      if (!extent.written) continue;
      test::Copy(at(host, extent, extent.begin), at(device, extent, extent.begin),
                 extent.end - extent.begin);
    }
  }

 private:
  std::unique_ptr<Kernel> kernel_;
  Extents extents_;
};

template <auto kMaker, class Job>
std::unique_ptr<Kernel> MakeCopying(const Context& context, const Job& job) {
  return std::make_unique<Copying>((cuda::BuiltBackend()->*kMaker)(context, job), ExtentsOf(job));
}

constexpr Backend kCopying = {
    .name = "cuda",
    .elementwise = MakeCopying<&Backend::elementwise>,
    .distance = MakeCopying<&Backend::distance>,
    .distance_backward = MakeCopying<&Backend::distance_backward>,
    .tangent = MakeCopying<&Backend::tangent>,
    .neighbours = MakeCopying<&Backend::neighbours>,
    .neighbours_backward = MakeCopying<&Backend::neighbours_backward>,
    .radius = MakeCopying<&Backend::radius>,
    .farthest_points = MakeCopying<&Backend::farthest_points>,
    .reduction = MakeCopying<&Backend::reduction>,
};

}  // namespace

std::span<const Backend* const> SupportedBackends() {
  static constexpr std::array kAll = {&kCopying};
  return kAll;
}

const Backend& ActiveBackend() { return kCopying; }

void ActivateBackend(std::string_view name) {
  Require(name == kCopying.name, Status::kUnsupported, "this library runs cuda, but not '", name,
          "'");
}

}  // namespace calipers::cpu

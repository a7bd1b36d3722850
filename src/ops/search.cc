#include "ops/search.h"

#include <cstring>

#include "ops/backends.h"
#include "ops/index.h"

namespace calipers {
namespace {

MatrixLayout LayOutMask(const PairsBuilder& builder, const Tensor& mask, int64_t n,
                        const Dims& batch) {
  Require(mask.dtype == DType::kBool, Status::kBadDType, "mask is ", mask.dtype,
          ", but must be bool");
  Require(mask.rank() > 0 && mask.shape.FromBack(0) == n, Status::kBadShape, "mask has shape ",
          mask.shape, ", but needs one entry for each of the ", n, " points");
  RequireBroadcast(mask, 1, batch, "; for a mask for each query, make each query a batch");
  return builder.LayoutOf(mask, 1);
}

}  // namespace

void RequireBroadcast(const Tensor& tensor, int kept, const Dims& batch, const char* advice) {
  bool fits = tensor.rank() - kept <= batch.rank();
  for (int i = 0; fits && i < tensor.rank() - kept; ++i) {
    const int64_t size = tensor.shape.FromBack(i + kept);
    fits = size == 1 || size == batch.FromBack(i);
  }
  Require(fits, Status::kBadShape, tensor.name, " has shape ", tensor.shape,
          ", which does not broadcast to the batch shape ", batch, advice);
}

void RequireInt64(const Tensor& tensor) {
  Require(tensor.dtype == DType::kInt64, Status::kBadDType, tensor.name, " is ", tensor.dtype,
          ", but must be int64");
}

void RequireFlat(const Tensor& tensor) {
  Require(tensor.rank() == 1, Status::kBadShape, tensor.name, " has shape ", tensor.shape,
          ", but must be flat");
  Require(tensor.shape[0] < 2 || tensor.strides[0] == 1, Status::kUnsupported, tensor.name,
          " has the stride ", tensor.strides[0], ", but must be contiguous");
}

std::optional<MatrixLayout> LayOutLengths(const PairsBuilder& builder, const Tensor* lengths,
                                          const Dims& batch) {
  if (lengths == nullptr) return std::nullopt;
  RequireInt64(*lengths);
  RequireBroadcast(*lengths, 0, batch);
  return builder.LayoutOf(*lengths, 0);
}

NeighbourJob LayOutSearch(const Plan& plan, const PairsBuilder& builder, const Search& search,
                          int64_t k) {
  const Dims batch = BroadcastShapes(search.x, search.y, 2);
  const int64_t m = search.x.shape.FromBack(1), n = search.y.shape.FromBack(1);
  Require(!search.exclude_self || (search.self_offset >= 0 && search.self_offset <= n - m),
          Status::kBadShape, "exclude_self takes the ", m, " rows of x for those of y from ",
          search.self_offset, " on, but y has ", n);
  NeighbourJob job = {builder.pairs(),
                      k,
                      search.exclude_self,
                      LayOutLengths(builder, search.x_lengths, batch),
                      LayOutLengths(builder, search.y_lengths, batch),
                      {},
                      {},
                      search.exclude_self ? search.self_offset : 0};
  if (search.mask) job.mask = LayOutMask(builder, *search.mask, n, batch);
  if (search.index) {
    Require(!search.y_lengths, Status::kUnsupported, "an index takes a mask, but no y_lengths");
    CheckIndex(search.y, search.metric, *search.index);
    if (!search.index->empty()) job.index = plan.PlaceOf(*search.index);
  }
  return job;
}

void AddFill(Plan& plan, const Context& context, const Tensor& out, float value) {
  if (out.empty()) return;
  const Tensor number{};
  ElementwiseJob job;
  job.operation = Operation::kCast;
  job.result = out.dtype;
  job.device = out.device;
  job.input_count = 1;
  job.operands[0].dtype = DType::kFloat32;
  job.operands[0].place = ElementwiseOperand::kByValue;
  std::memcpy(job.operands[0].value.data(), &value, sizeof value);
  job.operands[1].dtype = out.dtype;
  job.operands[1].place = plan.PlaceOf(out);
  ArrangeDimensions(std::array{&number, &out}.data(), job);
  SetKernel(plan, out.device, &Backend::elementwise, context, job);
}

}  // namespace calipers

#include "core/tensor.h"

#include "core/arithmetic.h"
#include "core/error.h"

namespace calipers {

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '(';
  for (int i = 0; i < dims.rank(); ++i) stream << (i == 0 ? "" : ", ") << dims[i];
  return stream << (dims.rank() == 1 ? ",)" : ")");
}

std::ostream& operator<<(std::ostream& stream, const Device& device) {
  return device.type == Device::Type::kCpu ? stream << "cpu" : stream << "cuda:" << device.index;
}

int64_t ElementCount(const Dims& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = CheckedProduct(count, size);
  return count;
}

Tensor Contiguous(const Dims& shape, DType dtype, Device device) {
  Tensor tensor;
  tensor.dtype = dtype;
  tensor.device = device;
  tensor.shape = shape;
  tensor.strides = shape;
  int64_t stride = 1;
  for (int i = shape.rank() - 1; i >= 0; --i) {
    tensor.strides[i] = stride;
    stride = CheckedProduct(stride, std::max<int64_t>(shape[i], 1));
  }
  return tensor;
}

Dims BroadcastShapes(const Tensor& a, const Tensor& b, int kept) {
  Dims shape;
  for (int i = std::max(a.rank(), b.rank()) - 1; i >= kept; --i) {
    const int64_t a_size = a.BroadcastSize(i);
    const int64_t b_size = b.BroadcastSize(i);
    Require(a_size == b_size || a_size == 1 || b_size == 1, Status::kBadShape, "the shapes of ",
            a.name, ' ', a.shape, " and ", b.name, ' ', b.shape, " do not broadcast");
    shape.Append(a_size == 1 ? b_size : a_size);
  }
  return shape;
}

void RequireArithmeticFloat(const Tensor& tensor) {
  Require(IsArithmeticFloat(tensor.dtype), Status::kBadDType, tensor.name, " is ", tensor.dtype,
          ", but must be float16, bfloat16, float32 or float64");
}

void RequireSameDType(const Tensor& a, const Tensor& b) {
  Require(a.dtype == b.dtype, Status::kDTypeMismatch, a.name, " is ", a.dtype, ", but ", b.name,
          " is ", b.dtype);
}

void RequireShape(const Tensor& tensor, const Dims& shape) {
  Require(tensor.shape == shape, Status::kBadShape, tensor.name, " has shape ", tensor.shape,
          ", but must have ", shape);
}

}  // namespace calipers

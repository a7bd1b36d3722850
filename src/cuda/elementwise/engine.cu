// Chooses what an elementwise job computes in, and which of its elements can move in packs.

#include "cuda/elementwise/map.cuh"
#include "cuda/operators.h"

namespace calipers::cuda {
namespace {

bool IsCast(const ElementwiseJob& job) {
  return job.operation == Operation::kCast || job.operation == Operation::kSaturatingCast;
}

bool ByValue(const ElementwiseOperand& operand) {
  return operand.place == ElementwiseOperand::kByValue;
}

// An exact hub as wide as the output opens the packed form to a cast.
DType CastHub(const ElementwiseJob& job) {
  const DType from = job.operands[0].dtype;
  const DType hub =
      job.operation == Operation::kCast ? HubOf(RealOf(from)) : SaturationHubOf(from, job.result);
  if (IsComplex(from)) return hub == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  if (SizeOf(job.result) < 8 || SizeOf(hub) == 8) return hub;
  return hub == DType::kFloat32 ? DType::kFloat64 : DType::kInt64;
}

// An input of rank 0 may be wider than the result. One that was passed by value is known to fit it,
// but one on the GPU cannot be checked, and is divided in a type that holds it.
DType IntegerHub(const ElementwiseJob& job) {
  DType hub = HubOf(job.result);
  for (int i = 0; i < job.input_count; ++i) {
    const DType dtype = job.operands[i].dtype;
    if (ByValue(job.operands[i])) continue;
    Require(hub == DType::kUInt64 ? !IsSigned(dtype) : dtype != DType::kUInt64,
            Status::kUnsupported, "a scalar of ", dtype, " on a GPU may not fit the ", job.result,
            " result; cast it first");
    if (hub == DType::kInt32) hub = HubOf(dtype);
  }
  return hub;
}

DType ComputedIn(const ElementwiseJob& job) {
  if (IsCast(job)) return CastHub(job);
  if (IsInteger(job.result)) return IntegerHub(job);
  return IsComplex(job.result) ? job.result : AccumulatorOf(job.result);
}

// A cast to the same dtype keeps every bit, as a cast between integers does.
void CopyAsIntegers(ElementwiseJob& job) {
  constexpr DType kOfSize[] = {DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64};
  DType& dtype = job.operands[0].dtype;
  if (job.operation != Operation::kCast || dtype != job.result || IsComplex(dtype)) return;
  dtype = job.result = job.operands[1].dtype = kOfSize[std::countr_zero<uint64_t>(SizeOf(dtype))];
}

template <class C>
MapArguments<C> ArgumentsOf(const ElementwiseJob& job, const Pointers& data) {
  const auto describe = [&](const ElementwiseOperand& operand) {
    return MapOperand{ByValue(operand) ? nullptr : data[operand.place], operand.dtype,
                      operand.strides};
  };
  const auto value_of = [](const ElementwiseOperand& operand) {
    if (!ByValue(operand)) return C{};
    return math::WithElement(operand.dtype, [&]<class Element>(Element) {
      return LoadElement<C, Element>(operand.value.data(), IsComplex(operand.dtype), 0);
    });
  };
  const ElementwiseOperand& last = job.operands[job.input_count - 1];
  MapArguments<C> arguments = {job.operation,
                               job.result,
                               job.shape,
                               0,
                               ElementCount(job.shape),
                               describe(job.operands[0]),
                               describe(last),
                               describe(job.output()),
                               value_of(job.operands[0]),
                               value_of(last)};
  if (job.input_count == 1) arguments.b.data = nullptr;
  if (job.operation == Operation::kSaturatingCast) {
    const math::FiniteRange<RealPartOf<C>> range(job.result);
    arguments.low = range.low;
    arguments.high = range.high;
  }
  if constexpr (std::is_integral_v<C>) {
    Require(!ByValue(last) || arguments.b_value != 0, Status::kDivisionByZero,
            "integer division by zero");
  }
  return arguments;
}

bool MovesInPacks(const MapOperand& operand, int width) {
  if (operand.data == nullptr) return true;
  if (IsComplex(operand.dtype) || SizeOf(operand.dtype) * width > kAccessBytes) return false;
  const Dims& strides = operand.strides;
  if (strides[0] == 0) return true;
  return strides[0] == 1 && IsAligned(operand.data, SizeOf(operand.dtype) * width) &&
         std::all_of(strides.begin() + 1, strides.end(), [&](int64_t s) { return s % width == 0; });
}

// Launches the elements that packs of this width can take, and drops them from `arguments`.
template <int kWidth, class C>
void EnqueueMap(const Queue& queue, MapArguments<C>& arguments) {
  Map<C, kWidth> kernel = {arguments};
  if constexpr (kWidth > 1) {
    const bool one_row = arguments.shape[1] == 1;
    const int64_t rest = arguments.shape[0] % kWidth;
    if (arguments.begin != 0 || (rest != 0 && (!one_row || arguments.end < kWorthTwoLaunches)) ||
        SizeOf(arguments.result) * kWidth > kAccessBytes || !MovesInPacks(arguments.a, kWidth) ||
        !MovesInPacks(arguments.b, kWidth) || !MovesInPacks(arguments.out, kWidth)) {
      return;
    }
    kernel.job.end -= rest;
  }
  Launch(queue, CeilDiv(kernel.job.end - kernel.job.begin, kernel.kElementsPerBlock), kernel);
  arguments.begin = kernel.job.end;
}

template <class C>
void EnqueueIn(const Queue& queue, const ElementwiseJob& job, const Pointers& data) {
  MapArguments<C> arguments = ArgumentsOf<C>(job, data);
  if constexpr (sizeof(C) == 4) EnqueueMap<8>(queue, arguments);
  if constexpr (!kIsComplex<C>) EnqueueMap<kPackSize<C>>(queue, arguments);
  EnqueueMap<1>(queue, arguments);
}

void EnqueueElementwise(const Queue& queue, ElementwiseJob job, const Pointers& data) {
  CopyAsIntegers(job);
  const DType computed = ComputedIn(job);
  math::WithElement(computed, [&]<class Hub>(Hub) {
    if constexpr (std::is_floating_point_v<Hub>) {
      if (IsComplex(computed)) return EnqueueIn<math::Complex<Hub>>(queue, job, data);
    }
    if constexpr (math::kIsHub<Hub>) EnqueueIn<Hub>(queue, job, data);
  });
}

}  // namespace

Launches PlanElementwise(const ElementwiseJob& job) {
  return [job](Queue queue, const Pointers& data) { EnqueueElementwise(queue, job, data); };
}

}  // namespace calipers::cuda

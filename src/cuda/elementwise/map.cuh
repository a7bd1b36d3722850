// The elementwise kernel. A thread loads a few packs of each input, converts them to C, applies the
// operation and stores them. It branches on dtypes and operation once for all of its values, so
// there is a kernel for each C and width of pack, and none for each pair of dtypes.
#pragma once

#include "core/elementwise_job.h"
#include "cuda/elementwise/values.cuh"
#include "cuda/launch.cuh"
#include "math/operations.h"

namespace calipers::cuda {

struct MapOperand {
  void* data = nullptr;  // This is null for an input that is passed by value, or absent.
  DType dtype = DType::kBool;
  Dims strides;
};

template <class C>
struct MapArguments {
  Operation operation;
  DType result;
  Dims shape;
  int64_t begin, end;  // These count elements, with the first dimension fastest.
  MapOperand a, b, out;
  C a_value = {}, b_value = {};
  RealPartOf<C> low = {}, high = {};  // A saturating cast keeps to this range.
};

// With a kWidth of 1 it takes any strides and dtypes. Otherwise the widest dtype fills 16 bytes
// with kWidth elements, rows are whole aligned packs, and an input is contiguous or constant along
// them.
template <class C, int kWidth>
struct Map {
  static constexpr int kThreads = 256;
  static constexpr int kResidentBlocks = 4;
  struct Shared {};

  // Loads in flight hide the memory's latency.
  static constexpr int kPacks = kWidth == 8 ? 1 : kWidth == 1 && sizeof(C) == 4 ? 4 : 2;
  static constexpr int kValues = kPacks * kWidth;
  static constexpr int kElementsPerBlock = kThreads * kValues;

  using Values = C[kValues];
  using Offsets = int64_t[kPacks];

  template <class Element>
  static constexpr bool kFits = kWidth * sizeof(math::StoredAs<Element>) <= kAccessBytes;

  MapArguments<C> job;

  __device__ void operator()(int64_t block, Shared& /*shared*/) const {
    // A warp's packs are neighbours.
    const int64_t first = job.begin + block * kElementsPerBlock + Thread() * kWidth;
    if (first >= job.end) return;
    const int64_t left = job.end - first;
    Offsets a = {}, b = {}, out = {};
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      // A pack past the end repeats the first, which spares the loads a branch.
      Locate(first + (IsLive(p, left) ? p * kThreads * kWidth : 0), a[p], b[p], out[p]);
    }
    Values x;
    Values y;
    Load(job.a, job.a_value, a, x);
    Load(job.b, job.b_value, b, y);
    Apply(x, y);
    if (job.result != job.out.dtype) Round(x);
    Store(x, out, left);
  }

 private:
  __device__ static bool IsLive(int pack, int64_t left) { return pack * kThreads * kWidth < left; }

  template <class Body>
  __device__ __forceinline__ static void ForEachValue(const Body& body) {
#pragma unroll
    for (int n = 0; n < kValues; ++n) body(n);
  }

  __device__ __forceinline__ void Locate(int64_t index, int64_t& a, int64_t& b,
                                         int64_t& out) const {
    const auto advance = [&](int dimension, int64_t steps) {
      a += steps * job.a.strides[dimension];
      b += steps * job.b.strides[dimension];
      out += steps * job.out.strides[dimension];
    };
    if (job.shape[1] == 1) return advance(0, index);
    const int last = job.shape.rank() - 1;
#pragma unroll 1
    for (int dimension = 0; dimension < last; ++dimension) {
      advance(dimension, DivideOff(index, job.shape[dimension]));
    }
    advance(last, index);
  }

  __device__ __forceinline__ static void Load(const MapOperand& input, C value,
                                              const Offsets& offsets, Values& to) {
    ForEachValue([&](int n) { to[n] = value; });
    if (input.data == nullptr) return;
    math::WithElement(input.dtype, [&]<class Element>(Element) {
      if constexpr (kWidth == 1) {
        ForEachValue([&](int n) {
          to[n] = LoadElement<C, Element>(input.data, IsComplex(input.dtype), offsets[n]);
        });
      } else if constexpr (kFits<Element> && !(std::is_integral_v<C> && kIsFloat<Element>)) {
        using Stored = math::StoredAs<Element>;
        Pack<Stored, kWidth> packs[kPacks];
        const auto* const stored = static_cast<const Stored*>(input.data);
        if (input.strides[0] == 0) {
          ForEachValue([&](int n) { packs[n / kWidth][n % kWidth] = stored[offsets[n / kWidth]]; });
        } else {
#pragma unroll
          for (int p = 0; p < kPacks; ++p) packs[p] = Pack<Stored, kWidth>::At(stored + offsets[p]);
        }
        ForEachValue([&](int n) { to[n] = Convert<C, Element>(packs[n / kWidth][n % kWidth]); });
      }
    });
  }

  __device__ __forceinline__ void Store(const Values& values, const Offsets& offsets,
                                        int64_t left) const {
    const MapOperand& out = job.out;
    math::WithElement(out.dtype, [&]<class Element>(Element) {
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        if (!IsLive(p, left)) return;
        if constexpr (kWidth == 1) {
          StoreElement<Element>(values[p], out.data, IsComplex(out.dtype), offsets[p]);
        } else if constexpr (kFits<Element>) {
          using Stored = math::StoredAs<Element>;
          Pack<Stored, kWidth> pack;
#pragma unroll
          for (int v = 0; v < kWidth; ++v) pack[v] = math::Narrow<Element>(values[p * kWidth + v]);
          Pack<Stored, kWidth>::At(static_cast<Stored*>(out.data) + offsets[p]) = pack;
        }
      }
    });
  }

  // Rounds to the result's dtype, on the way to an output of another.
  __device__ __forceinline__ void Round(Values& x) const {
    math::WithElement(job.result, [&]<class Element>(Element) {
      constexpr size_t kSize = sizeof(math::StoredAs<Element>);
      if constexpr (std::is_integral_v<C>
                        ? std::is_integral_v<Element>
                        : std::is_same_v<C, float> && math::NarrowFloat<Element> && kSize == 2) {
        ForEachValue([&](int n) { x[n] = Convert<C, Element>(math::Narrow<Element>(x[n])); });
      }
    });
  }

  __device__ __forceinline__ void Apply(Values& x, const Values& y) const {
    const auto saturate = [&](auto v) { return math::Saturate(v, job.low, job.high); };
    if (job.operation == Operation::kCast) return;
    if (job.operation == Operation::kSaturatingCast) {
      ForEachValue([&](int n) {
        if constexpr (kIsComplex<C>) {
          x[n] = {saturate(x[n].real), saturate(x[n].imag)};
        } else {
          x[n] = saturate(x[n]);
        }
      });
    } else if constexpr (kIsComplex<C>) {
      ForEachValue([&](int n) { x[n] = math::ComplexQuotient(x[n], y[n]); });
    } else if constexpr (std::is_integral_v<C>) {
      if (std::is_signed_v<C> && job.operation == Operation::kDivideFloor) {
        return DivideIntegers<std::is_signed_v<C>>(x, y);
      }
      DivideIntegers<false>(x, y);
    } else {
      switch (job.operation) {
          // clang-format off
        case Operation::kDivideTrunc: return Evaluate<Operation::kDivideTrunc>(x, y);
        case Operation::kDivideFloor: return Evaluate<Operation::kDivideFloor>(x, y);
        case Operation::kAcos: return Evaluate<Operation::kAcos>(x, y);
        case Operation::kAcosBackward: return Evaluate<Operation::kAcosBackward>(x, y);
        default: return Evaluate<Operation::kDivide>(x, y);
          // clang-format on
      }
    }
  }

  template <Operation kOperation>
  __device__ __forceinline__ static void Evaluate(Values& x, const Values& y) {
    ForEachValue([&](int n) { x[n] = math::Evaluate<kOperation>(x[n], y[n]); });
  }

  // A zero divisor gives 0. Packs of 8 hold nothing wider than 16 bits, which float can divide.
  template <bool kFloor>
  __device__ __forceinline__ static void DivideIntegers(Values& x, const Values& y) {
    using Divisor =
        math::IntegerDivisor<std::conditional_t<kWidth == 8, int16_t, C>, kFloor, false, C>;
    ForEachValue(
        [&](int n) { x[n] = math::IfThenZeroElse<C>(y[n] == 0, Divisor(y[n]).Divide(x[n])); });
  }
};

}  // namespace calipers::cuda

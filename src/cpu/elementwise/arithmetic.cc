#include "cpu/elementwise/arithmetic.h"

#include "math/operations.h"

namespace calipers::cpu::CALIPERS_ISA::elementwise {
namespace {

template <Operation kOperation, class Element, bool kOneDivisor>
void OnFloats(const void* a, const void* b, void* out, int64_t size) {
  using T = std::conditional_t<math::NarrowFloat<Element>, float, Element>;
  const T divisor = kOneDivisor ? *static_cast<const T*>(b) : 0;
  ForEachVector<T>(size, [=](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    Vec<T> second = hn::Set(Tag<T>(), divisor);
    if constexpr (!kOneDivisor && kOperation != Operation::kAcos) {
      second = LoadElements<Element, T>(b, i, count);
    }
    const Vec<T> result = math::Evaluate<kOperation>(LoadElements<Element, T>(a, i, count), second);
    StoreElements<Element>(result, out, i, count);
  });
}

template <class T, bool kFloor, bool kOneDivisor>
void OnIntegers(const void* a, const void* b, void* out, int64_t size) {
  using Widest = std::conditional_t<sizeof(T) < 4, float, double>;
  using V = decltype(LoadElements<T, Widest>(a, 0, 0));
  using Divisor = math::IntegerDivisor<T, kFloor, kOneDivisor, V>;
  const Divisor shared(math::Splat<V>(*static_cast<const T*>(b)));
  ForEachVector<Widest>(size, [&](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    const Divisor divisor = kOneDivisor ? shared : Divisor(LoadElements<T, Widest>(b, i, count));
    StoreElements<T>(divisor.Divide(LoadElements<T, Widest>(a, i, count)), out, i, count);
  });
}

// Both lanes of a number compute its whole quotient, which spares the shuffles that would part
// them.
template <class T, bool kOneDivisor>
void OnComplex(const void* a, const void* b, void* out, int64_t size) {
  using Complex = math::Complex<Vec<T>>;
  const T* const first = static_cast<const T*>(b);
  const Complex shared = {hn::Set(Tag<T>(), first[0]), hn::Set(Tag<T>(), first[1])};
  ForEachVector<T>(2 * size, [&](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    const auto load = [&](const void* from) {
      const Vec<T> parts = LoadElements<T, T>(from, i, count);
      return Complex{hn::DupEven(parts), hn::DupOdd(parts)};
    };
    const Complex q = math::ComplexQuotient(load(a), kOneDivisor ? shared : load(b));
    StoreElements<T>(hn::OddEven(q.imag, q.real), out, i, count);
  });
}

template <class T>
void FindZero(const void* a, const void* /*unused*/, void* found, int64_t size) {
  T zeros = 0;
  for (int64_t i = 0; i < size; ++i) zeros |= static_cast<const T*>(a)[i] == 0;
  if (zeros != 0) *static_cast<bool*>(found) = true;
}

template <class Element, bool kOneDivisor>
Loop LoopFor(Operation operation, bool complex) {
  if constexpr (std::is_integral_v<Element>) {
    return operation == Operation::kDivideFloor
               ? OnRows<OnIntegers<Element, std::is_signed_v<Element>, kOneDivisor>>
               : OnRows<OnIntegers<Element, false, kOneDivisor>>;
  } else if constexpr (sizeof(math::StoredAs<Element>) > 1) {
    if constexpr (std::is_floating_point_v<Element>) {
      if (complex) return OnRows<OnComplex<Element, kOneDivisor>>;
    }
    switch (operation) {
        // clang-format off
      case Operation::kDivide: return OnRows<OnFloats<Operation::kDivide, Element, kOneDivisor>>;
      case Operation::kDivideTrunc: return OnRows<OnFloats<Operation::kDivideTrunc, Element, kOneDivisor>>;
      case Operation::kDivideFloor: return OnRows<OnFloats<Operation::kDivideFloor, Element, kOneDivisor>>;
      case Operation::kAcos: return OnRows<OnFloats<Operation::kAcos, Element, false>>;
      case Operation::kAcosBackward: return OnRows<OnFloats<Operation::kAcosBackward, Element, false>>;
      default: break;
        // clang-format on
    }
  }
  return nullptr;
}

}  // namespace

Loop ArithmeticLoop(Operation operation, DType dtype, bool one_divisor) {
  return math::WithElement(dtype, [&]<class Element>(Element) {
    return one_divisor ? LoopFor<Element, true>(operation, IsComplex(dtype))
                       : LoopFor<Element, false>(operation, IsComplex(dtype));
  });
}

Loop ZeroSearchLoop(DType dtype) {
  constexpr Loop kLoops[] = {OnRows<FindZero<uint8_t>>, OnRows<FindZero<uint16_t>>,
                             OnRows<FindZero<uint32_t>>, OnRows<FindZero<uint64_t>>};
  return kLoops[std::countr_zero<uint64_t>(SizeOf(dtype))];
}

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

// Every dtype widens exactly to one of five hubs. There are loops from and to the hubs, and between
// the widths of integers, so their number grows with the dtypes; other pairs take two steps.

#include "cpu/elementwise/conversions.h"

#include <cstring>

namespace calipers::cpu::CALIPERS_ISA::elementwise {
namespace {

using math::kIsHub;

template <class From, class To>
void Convert(const void* from, const void* /*unused*/, void* to, int64_t size) {
  using Widest = WidestOf<From, To>;
  ForEachVector<Widest>(size, [=](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    StoreElements<To>(LoadElements<From, Widest>(from, i, count), to, i, count);
  });
}

template <class T>
void Saturate(const void* from, const void* bounds, void* to, int64_t size) {
  std::array<T, 2> ends;
  std::memcpy(ends.data(), bounds, sizeof ends);
  ForEachVector<T>(size, [=](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    const Vec<T> v = LoadElements<T, T>(from, i, count);
    StoreElements<T>(math::Saturate(v, hn::Set(Tag<T>(), ends[0]), hn::Set(Tag<T>(), ends[1])), to,
                     i, count);
  });
}

template <int kSize>
void Copy(const void* from, const void* /*unused*/, void* to, int64_t size) {
  std::memmove(to, from, size * kSize);
}

// Converts between bool and the 8-bit integers, in either direction.
void NonZero(const void* from, const void* /*unused*/, void* to, int64_t size) {
  ForEachVector<uint8_t>(size, [=](int64_t i, auto count) CALIPERS_INLINE_LAMBDA {
    const Tag<uint8_t> d;
    const auto bytes = LoadUpTo(d, static_cast<const uint8_t*>(from) + i, count);
    StoreElements<uint8_t>(hn::Min(bytes, hn::Set(d, 1)), to, i, count);
  });
}

template <RowLoop kLoop>
void OnBothParts(const void* from, const void* constants, void* to, int64_t size) {
  kLoop(from, constants, to, 2 * size);
}

// With kEither, this gives a number that is zero only if both parts are.
template <class T, bool kEither>
void ToReal(const void* from, const void* /*unused*/, void* to, int64_t size) {
  const T* const parts = static_cast<const T*>(from);
  for (int64_t i = 0; i < size; ++i) {
    static_cast<T*>(to)[i] =
        kEither ? std::abs(parts[2 * i]) + std::abs(parts[2 * i + 1]) : parts[2 * i];
  }
}

template <class T>
void ToComplex(const void* from, const void* /*unused*/, void* to, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    static_cast<T*>(to)[2 * i] = static_cast<const T*>(from)[i];
    static_cast<T*>(to)[2 * i + 1] = 0;
  }
}

// Returns null if the pair needs two steps.
template <class From, class To>
Loop LoopBetween() {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    // Integers wrap, so a sign matters only to the source, and only if that is extended.
    using Source = std::conditional_t<sizeof(From) < sizeof(To), From, std::make_signed_t<From>>;
    if constexpr (sizeof(From) == sizeof(To)) {
      return OnRows<Copy<sizeof(To)>>;
    } else {
      return OnRows<Convert<Source, std::make_signed_t<To>>>;
    }
  } else if constexpr (!std::is_same_v<From, To> && (kIsHub<From> || kIsHub<To>)) {
    return OnRows<Convert<From, To>>;
  } else {
    return nullptr;
  }
}

Loop DirectLoop(DType from, DType to) {
  const auto [lower, higher] = std::minmax(from, to);
  if (lower == DType::kBool && IsInteger(higher) && SizeOf(higher) == 1) return OnRows<NonZero>;
  return math::WithElement(from, [&]<class From>(From) {
    return math::WithElement(to, []<class To>(To) { return LoopBetween<From, To>(); });
  });
}

void AppendRealCast(DType from, DType to, Chain& chain) {
  if (from == to) return;
  if (const Loop loop = DirectLoop(from, to)) return chain.Append(loop, SizeOf(to));
  // Small integers are exact in float32, which is nearer to a narrow float.
  const bool via_float = SizeOf(from) < 4 && !IsInteger(to) && to != DType::kBool;
  const DType hub = via_float ? DType::kFloat32 : HubOf(from);
  chain.Append(DirectLoop(from, hub), SizeOf(hub));
  chain.Append(DirectLoop(hub, to), SizeOf(to));
}

// Returns the dtype that the chain now ends in, which is complex only if both are.
DType AppendDropImaginary(DType from, DType to, Chain& chain) {
  if (!IsComplex(from) || IsComplex(to)) return from;
  const bool single = from == DType::kComplex64;
  const Loop loop = to == DType::kBool
                        ? (single ? OnRows<ToReal<float, true>> : OnRows<ToReal<double, true>>)
                        : (single ? OnRows<ToReal<float, false>> : OnRows<ToReal<double, false>>);
  chain.Append(loop, SizeOf(from) / 2);
  return RealOf(from);
}

}  // namespace

void AppendCast(DType from, DType to, Chain& chain) {
  if (from == to) return;
  from = AppendDropImaginary(from, to, chain);
  const bool single = to == DType::kComplex64;
  if (IsComplex(from)) {
    return chain.Append(single ? OnRows<OnBothParts<Convert<double, float>>>
                               : OnRows<OnBothParts<Convert<float, double>>>,
                        SizeOf(to));
  }
  AppendRealCast(from, RealOf(to), chain);
  if (IsComplex(to))
    chain.Append(single ? OnRows<ToComplex<float>> : OnRows<ToComplex<double>>, SizeOf(to));
}

void AppendSaturatingCast(DType from, DType to, Chain& chain, Bounds& bounds) {
  from = AppendDropImaginary(from, to, chain);
  DType hub = SaturationHubOf(from, to);
  if (IsComplex(from)) hub = hub == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  AppendCast(from, hub, chain);
  math::WithElement(hub, [&]<class T>(T) {
    if constexpr (kIsHub<T>) {
      const math::FiniteRange<T> range(to);
      const std::array ends = {range.low, range.high};
      std::memcpy(bounds.data(), ends.data(), sizeof ends);
      chain.Append(IsComplex(hub) ? OnRows<OnBothParts<Saturate<T>>> : OnRows<Saturate<T>>,
                   SizeOf(hub));
    }
  });
  AppendCast(hub, to, chain);
}

void AppendCopy(DType dtype, Chain& chain) {
  constexpr Loop kCopies[] = {OnRows<Copy<1>>, OnRows<Copy<2>>, OnRows<Copy<4>>, OnRows<Copy<8>>,
                              OnRows<Copy<16>>};
  chain.Append(kCopies[std::countr_zero<uint64_t>(SizeOf(dtype))], SizeOf(dtype));
}

}  // namespace calipers::cpu::CALIPERS_ISA::elementwise

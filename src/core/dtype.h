// Element types and their properties.
#pragma once

#include <cstdint>
#include <iterator>
#include <ostream>

namespace calipers {

// In the order of calipers_dtype.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E4M3FN,
  kFloat8E5M2,
  kFloat8E4M3FNUZ,
  kFloat8E5M2FNUZ,
};

struct DTypeInfo {
  const char* name;
  int size;
  int alignment;
};

inline constexpr DTypeInfo kDTypes[] = {
    {"bool", 1, 1},
    {"int8", 1, 1},
    {"int16", 2, 2},
    {"int32", 4, 4},
    {"int64", 8, 8},
    {"uint8", 1, 1},
    {"uint16", 2, 2},
    {"uint32", 4, 4},
    {"uint64", 8, 8},
    {"float16", 2, 2},
    {"bfloat16", 2, 2},
    {"float32", 4, 4},
    {"float64", 8, 8},
    {"complex64", 8, 4},
    {"complex128", 16, 8},
    {"float8_e4m3fn", 1, 1},
    {"float8_e5m2", 1, 1},
    {"float8_e4m3fnuz", 1, 1},
    {"float8_e5m2fnuz", 1, 1},
};
inline constexpr int kDTypeCount = static_cast<int>(std::size(kDTypes));

constexpr const DTypeInfo& InfoOf(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
constexpr int64_t SizeOf(DType dtype) { return InfoOf(dtype).size; }

constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool IsSigned(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }
constexpr bool IsFloat8(DType dtype) { return dtype >= DType::kFloat8E4M3FN; }
constexpr bool IsComplex(DType dtype) {
  return dtype == DType::kComplex64 || dtype == DType::kComplex128;
}

// The dtype of a complex number's halves; any other dtype itself.
constexpr DType RealOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// The floats that have arithmetic: float8 is for storage only.
constexpr bool IsArithmeticFloat(DType dtype) {
  return dtype >= DType::kFloat16 && dtype <= DType::kFloat64;
}

// What distances of an arithmetic float are summed in.
constexpr DType AccumulatorOf(DType dtype) {
  return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
}

// Every real dtype widens exactly to one of five hubs.
constexpr DType HubOf(DType dtype) {
  if (SizeOf(dtype) == 8) return dtype;
  if (dtype == DType::kUInt32) return DType::kInt64;
  return IsInteger(dtype) || dtype == DType::kBool ? DType::kInt32 : DType::kFloat32;
}

// This hub also holds the target's ends, or an infinity would stop at the hub's.
constexpr DType SaturationHubOf(DType from, DType to) {
  const DType hub = HubOf(RealOf(from));
  return hub == DType::kFloat32 && RealOf(to) == DType::kFloat64 ? DType::kFloat64 : hub;
}

inline std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << InfoOf(dtype).name;
}

}  // namespace calipers

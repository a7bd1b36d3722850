#include "core/promotion.h"

#include <bit>
#include <cstring>

#include "core/error.h"

namespace calipers {
namespace {

enum class Category : uint8_t { kBool, kInteger, kFloat, kComplex };

Category CategoryOf(DType dtype) {
  if (dtype == DType::kBool) return Category::kBool;
  if (IsInteger(dtype)) return Category::kInteger;
  return IsComplex(dtype) ? Category::kComplex : Category::kFloat;
}

// There is none of 16-bit halves.
DType ComplexOf(DType real) {
  return real == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

bool IsWideUnsigned(DType dtype) { return dtype >= DType::kUInt16 && dtype <= DType::kUInt64; }

DType PromoteEquals(DType a, DType b) {
  if (a == b) return a;
  if (CategoryOf(a) > CategoryOf(b)) std::swap(a, b);
  const bool wide_unsigned = IsWideUnsigned(a) || IsWideUnsigned(b);
  Require(!IsFloat8(a) && !IsFloat8(b) && (!wide_unsigned || IsArithmeticFloat(b)),
          Status::kDTypeMismatch, a, " and ", b, " have no common dtype; cast one of them");
  if (IsComplex(b)) return RealOf(a) == DType::kFloat64 ? DType::kComplex128 : b;
  if (CategoryOf(a) != CategoryOf(b)) return b;
  if (SizeOf(a) != SizeOf(b)) return SizeOf(a) > SizeOf(b) ? a : b;
  return IsInteger(a) ? DType::kInt16
                      : DType::kFloat32;  // Of int8 and uint8, or the 16-bit floats.
}

int PriorityOf(const Operand& operand) {
  return operand.kind == Operand::Kind::kNumber ? 0 : operand.tensor.rank() == 0 ? 1 : 2;
}

DType DTypeOf(const Operand& operand, DType default_float) {
  const DType dtype = operand.tensor.dtype;
  if (operand.kind != Operand::Kind::kNumber || CategoryOf(dtype) < Category::kFloat) return dtype;
  return IsComplex(dtype) ? ComplexOf(default_float) : default_float;
}

}  // namespace

DType Promote(const Operand& a, const Operand& b, DType default_float) {
  DType strong = DTypeOf(a, default_float);
  DType weak = DTypeOf(b, default_float);
  if (PriorityOf(a) == PriorityOf(b)) return PromoteEquals(strong, weak);
  if (PriorityOf(a) < PriorityOf(b)) std::swap(strong, weak);
  if (CategoryOf(strong) >= CategoryOf(weak)) return strong;
  if (!IsComplex(weak)) return PromoteEquals(strong, weak);
  if (IsFloat8(strong)) return strong;
  return IsArithmeticFloat(strong) ? ComplexOf(strong) : weak;
}

DType AtLeastFloat(DType dtype, DType default_float) {
  Require(IsArithmeticFloat(default_float), Status::kBadDType, "the default float is ",
          default_float, ", but must be float16, bfloat16, float32 or float64");
  return CategoryOf(dtype) < Category::kFloat ? default_float : dtype;
}

void RequireCastable(DType result, const Tensor& out) {
  Require(CategoryOf(out.dtype) >= CategoryOf(result), Status::kDTypeMismatch, "the result is ",
          result, ", which cannot be cast to the ", out.dtype, " of ", out.name);
}

void RequireInRange(const void* value, DType dtype, DType to) {
  static_assert(std::endian::native == std::endian::little);
  if (dtype == to) return;
  const auto unused_bits = [](DType integer) { return 64 - 8 * SizeOf(integer); };
  uint64_t bits = 0;
  std::memcpy(&bits, value, SizeOf(dtype));
  const int64_t extended = static_cast<int64_t>(bits << unused_bits(dtype)) >> unused_bits(dtype);
  const uint64_t highest = UINT64_MAX >> (unused_bits(to) + IsSigned(to));
  if (IsSigned(dtype) && extended < 0) {
    Require(IsSigned(to) && static_cast<uint64_t>(~extended) <= highest, Status::kOverflow,
            "the scalar ", extended, " overflows ", to);
  } else {
    Require(bits <= highest, Status::kOverflow, "the scalar ", bits, " overflows ", to);
  }
}

}  // namespace calipers

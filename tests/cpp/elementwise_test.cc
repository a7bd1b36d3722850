// The elementwise C API: statuses, values passed by value, and the ends of buffers. The Python
// tests check the formulas.

#include <algorithm>

#include "support.h"

namespace calipers::test {
namespace {

calipers_operand InMemory(const calipers_tensor* tensor) { return {tensor, CALIPERS_TENSOR}; }

// Contiguous, and ending where its guarded memory does.
class Ones {
 public:
  Ones(int64_t count, calipers_dtype dtype) : buffer_(count * SizeOf(dtype)) {
    tensor_ = {buffer_.data(), dtype, {CALIPERS_CPU, 0}, 1, {count}, {1}};
    const Array<float> ones({count});
    std::ranges::fill(ones.values(), 1.0F);
    Compute(calipers_plan_cast, ones.get(), 0, get());
  }

  const calipers_tensor* get() const { return &tensor_; }

  bool AllAre(float value) const {
    const Array<float> floats({tensor_.shape[0]});
    Compute(calipers_plan_cast, get(), 0, floats.get());
    return std::ranges::count(floats.values(), value) == tensor_.shape[0];
  }

 private:
  static int SizeOf(calipers_dtype dtype) {
    constexpr int kSizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 1, 1, 1, 1};
    return kSizes[dtype];
  }

  GuardedBuffer buffer_;
  calipers_tensor tensor_;
};

class Elementwise : public OnEachInstructionSet {};
ON_EACH_INSTRUCTION_SET(Elementwise);

TEST_P(Elementwise, StaysWithinItsBuffers) {
  for (const int64_t count : {1, 3, 15, 17, 2049}) {
    for (int code = 0; code <= CALIPERS_FLOAT8_E5M2FNUZ; ++code) {
      const auto dtype = static_cast<calipers_dtype>(code);
      const Ones x(count, dtype);
      for (int target = 0; target <= CALIPERS_FLOAT8_E5M2FNUZ; ++target) {
        const Ones out(count, static_cast<calipers_dtype>(target));
        Compute(calipers_plan_cast, x.get(), static_cast<int>(count % 3), out.get());
        EXPECT_TRUE(out.AllAre(1));
      }
      if (dtype == CALIPERS_BOOL || dtype > CALIPERS_COMPLEX128) continue;
      const auto rounding = dtype < CALIPERS_COMPLEX64 ? CALIPERS_ROUND_FLOOR : CALIPERS_ROUND_NONE;
      Compute(calipers_plan_div, InMemory(x.get()), InMemory(x.get()), rounding, CALIPERS_FLOAT32,
              x.get());
      EXPECT_TRUE(x.AllAre(1));
      if (dtype < CALIPERS_FLOAT16 || dtype > CALIPERS_FLOAT64) continue;
      Compute(calipers_plan_acos, x.get(), CALIPERS_FLOAT32, x.get());
      EXPECT_TRUE(x.AllAre(0));
    }
  }
}

TEST(Div, CopiesANumberAndRebindsTheRest) {
  double divisor = 4;
  const calipers_tensor number = {&divisor, CALIPERS_FLOAT64, {CALIPERS_CPU, 0}, 0, {}, {}};
  const Ones first(5, CALIPERS_FLOAT16);
  const Ones second(5, CALIPERS_FLOAT16);
  calipers_tensor result;
  Check(calipers_infer_div(InMemory(first.get()), {&number, CALIPERS_NUMBER}, CALIPERS_ROUND_NONE,
                           CALIPERS_FLOAT32, &result));
  EXPECT_EQ(result.dtype, CALIPERS_FLOAT16);

  calipers_plan* plan = nullptr;
  Check(calipers_plan_div(nullptr, InMemory(first.get()), {&number, CALIPERS_NUMBER},
                          CALIPERS_ROUND_NONE, CALIPERS_FLOAT32, first.get(), &plan));
  divisor = 0;
  void* const data[] = {second.get()->data, nullptr, second.get()->data};
  EXPECT_EQ(calipers_plan_bind(plan, data, 3), CALIPERS_OK);
  EXPECT_EQ(calipers_run(plan, nullptr, 0, nullptr), CALIPERS_OK);
  calipers_plan_destroy(plan);
  EXPECT_TRUE(first.AllAre(1));
  EXPECT_TRUE(second.AllAre(0.25F));
}

TEST(Div, RefusesBadArguments) {
  const Ones x(5, CALIPERS_INT32);
  const auto status = [&](calipers_operand b, int rounding) {
    calipers_plan* plan = nullptr;
    return calipers_plan_div(nullptr, InMemory(x.get()), b,
                             static_cast<calipers_rounding>(rounding), CALIPERS_FLOAT32, x.get(),
                             &plan);
  };
  EXPECT_EQ(status(InMemory(x.get()), 3), CALIPERS_BAD_VALUE);
  EXPECT_STREQ(calipers_last_error(), "div: unknown rounding mode 3");
  EXPECT_EQ(status(InMemory(x.get()), CALIPERS_ROUND_NONE), CALIPERS_DTYPE_MISMATCH);
  EXPECT_EQ(status(InMemory(nullptr), CALIPERS_ROUND_FLOOR), CALIPERS_NULL_POINTER);
  EXPECT_EQ(status({x.get(), CALIPERS_VALUE}, CALIPERS_ROUND_FLOOR), CALIPERS_BAD_VALUE);
}

TEST(AcosBackward, HasAStatusForEachFault) {
  const Ones x(4, CALIPERS_FLOAT32);
  const Ones integers(4, CALIPERS_INT32);
  calipers_tensor too_deep = *x.get();
  too_deep.rank = CALIPERS_MAX_RANK + 1;
  const auto status = [](const calipers_tensor* grad, const calipers_tensor* input,
                         const calipers_tensor* out) {
    calipers_plan* plan = nullptr;
    return calipers_plan_acos_backward(nullptr, grad, input, out, &plan);
  };
  EXPECT_EQ(status(nullptr, x.get(), x.get()), CALIPERS_NULL_POINTER);
  EXPECT_EQ(status(integers.get(), x.get(), x.get()), CALIPERS_DTYPE_MISMATCH);
  EXPECT_EQ(status(x.get(), x.get(), Ones(4, CALIPERS_FLOAT64).get()), CALIPERS_DTYPE_MISMATCH);
  EXPECT_EQ(status(integers.get(), integers.get(), integers.get()), CALIPERS_BAD_DTYPE);
  EXPECT_EQ(status(Ones(1, CALIPERS_FLOAT32).get(), x.get(), x.get()), CALIPERS_BAD_SHAPE);
  EXPECT_EQ(status(x.get(), &too_deep, x.get()), CALIPERS_BAD_RANK);
  EXPECT_TRUE(x.AllAre(1));
}

}  // namespace
}  // namespace calipers::test

// The C API's elementwise operators.

#include "capi/translate.h"
#include "ops/acos.h"
#include "ops/cast.h"
#include "ops/div.h"

using namespace calipers;
using namespace calipers::capi;

namespace {

class ImportedOperand {
 public:
  ImportedOperand(const calipers_operand& operand, const char* name)
      : tensor_(Import(operand.tensor, name)),
        kind_(ImportEnum<Operand::Kind>(operand.kind, CALIPERS_NUMBER + 1, "operand kind")) {}

  Operand get() const { return {tensor_, kind_}; }

 private:
  Tensor tensor_;
  Operand::Kind kind_;
};

Rounding ImportRounding(calipers_rounding rounding) {
  return ImportEnum<Rounding>(rounding, kRoundingCount, "rounding mode");
}

DType ImportDefault(calipers_dtype dtype) {
  return ImportEnum<DType>(dtype, kDTypeCount, "default float");
}

}  // namespace

calipers_status calipers_infer_div(calipers_operand a, calipers_operand b,
                                   calipers_rounding rounding, calipers_dtype default_float,
                                   calipers_tensor* out) {
  return Guard("div", [&] {
    Export(InferDiv(ImportedOperand(a, "a").get(), ImportedOperand(b, "b").get(),
                    ImportRounding(rounding), ImportDefault(default_float)),
           out);
  });
}

calipers_status calipers_plan_div(const calipers_context* context, calipers_operand a,
                                  calipers_operand b, calipers_rounding rounding,
                                  calipers_dtype default_float, const calipers_tensor* out,
                                  calipers_plan** plan) {
  return GuardPlan("div", plan, [&] {
    return PlanDiv(Import(context), ImportedOperand(a, "a").get(), ImportedOperand(b, "b").get(),
                   ImportRounding(rounding), ImportDefault(default_float), Import(out, "out"));
  });
}

calipers_status calipers_plan_cast(const calipers_context* context, const calipers_tensor* x,
                                   int saturate, const calipers_tensor* out, calipers_plan** plan) {
  return GuardPlan("cast", plan, [&] {
    return PlanCast(Import(context), Import(x, "x"), saturate != 0, Import(out, "out"));
  });
}

calipers_status calipers_infer_acos(const calipers_tensor* x, calipers_dtype default_float,
                                    calipers_tensor* out) {
  return Guard("acos",
               [&] { Export(InferAcos(Import(x, "x"), ImportDefault(default_float)), out); });
}

calipers_status calipers_plan_acos(const calipers_context* context, const calipers_tensor* x,
                                   calipers_dtype default_float, const calipers_tensor* out,
                                   calipers_plan** plan) {
  return GuardPlan("acos", plan, [&] {
    return PlanAcos(Import(context), Import(x, "x"), ImportDefault(default_float),
                    Import(out, "out"));
  });
}

calipers_status calipers_infer_acos_backward(const calipers_tensor* grad, const calipers_tensor* x,
                                             calipers_tensor* out) {
  return Guard("acos_backward",
               [&] { Export(InferAcosBackward(Import(grad, "grad"), Import(x, "x")), out); });
}

calipers_status calipers_plan_acos_backward(const calipers_context* context,
                                            const calipers_tensor* grad, const calipers_tensor* x,
                                            const calipers_tensor* out, calipers_plan** plan) {
  return GuardPlan("acos_backward", plan, [&] {
    return PlanAcosBackward(Import(context), Import(grad, "grad"), Import(x, "x"),
                            Import(out, "out"));
  });
}

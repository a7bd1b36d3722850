// The formula of each elementwise operation on real floats.
#pragma once

#include "core/elementwise_job.h"
#include "math/acos.h"
#include "math/quotients.h"

namespace calipers::math {

template <Operation kOperation, class V>
CALIPERS_INLINE V Evaluate(V a, V b) {
  if constexpr (kOperation == Operation::kDivide) return a / b;
  if constexpr (kOperation == Operation::kDivideTrunc) return TruncQuotient(a, b);
  if constexpr (kOperation == Operation::kDivideFloor) return FloorQuotient(a, b);
  if constexpr (kOperation == Operation::kAcos) return Acos(a);
  if constexpr (kOperation == Operation::kAcosBackward) return AcosGradient(a, b);
}

}  // namespace calipers::math

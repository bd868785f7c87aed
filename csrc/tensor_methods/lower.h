// Produces a method's result with one of our lowerings.
#pragma once

#include "dispatch/call.h"
#include "dispatch/host.h"
#include "tensor_methods/window.h"

namespace txs {

// The values have the dtype of the first operand; a second result is the indices.
template <typename Result = at::Tensor>
StatusOr<Result> Lower(const Call& call, std::string_view lowering, const PoolGeometry& geometry,
                       at::TensorList operands) {
  TXS_ASSIGN_OR_RETURN(auto results, host::EmitLowering(lowering, geometry, operands));
  call.Count();
  // torch_xla reads the dtype off the XLA type, which loses unsigned and downcast ones.
  return Catching([&]() -> Result {
    const auto as = [](at::Tensor& result, at::ScalarType dtype) {
      return result.scalar_type() == dtype ? std::move(result) : result.to(dtype);
    };
    if constexpr (std::is_same_v<Result, TensorPair>) {
      return {as(results[0], operands[0].scalar_type()), as(results[1], at::kLong)};
    } else {
      return as(results[0], operands[0].scalar_type());
    }
  });
}

// Whether stock's sums in this dtype are as exact as CPU's, which widens the narrow ones.
inline bool SumsExactly(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kDouble || c10::isComplexType(dtype);
}

}  // namespace txs

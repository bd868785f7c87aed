// Stock's einsum sits on the autograd key, lowers the equation itself, and promotes no dtypes.
#include "dispatch/functions.h"

namespace txs {
namespace {

StatusOr<at::Tensor> einsum(const Call& call, std::string equation,
                            std::vector<at::Tensor> operands) {
  at::ScalarType promoted = operands.front().scalar_type();
  for (const at::Tensor& operand : operands) {
    promoted = c10::promoteTypes(promoted, operand.scalar_type());
  }
  // Stock returns the first operand's dtype.
  if (promoted == operands.front().scalar_type()) TXS_RETURN(call.Stock());
  TXS_RETURN(Catching([&] {
    for (at::Tensor& operand : operands) operand = operand.to(promoted);
    return call.RunStockOrThrow({equation, operands, call.args()[2]})[0].toTensor();
  }));
}

const Export kFunctions = {Method<einsum>("einsum")};

}  // namespace
}  // namespace txs

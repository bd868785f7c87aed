#include "checks/tensors.h"
#include "dispatch/registry.h"

namespace txs {
namespace {

Status CheckMatrices(const at::Tensor& matrices) {
  TXS_REQUIRE(matrices.dim() >= 2, "expected `input` to have at least 2 dimensions, got ",
              Describe(matrices), ".");
  TXS_RETURN(CheckFloating(Builtin::kRuntimeError, "input", matrices));
}

Status CheckSquareMatrices(const at::Tensor& matrices) {
  TXS_RETURN_IF_ERROR(CheckMatrices(matrices));
  const auto sizes = UpperBounds(matrices);
  TXS_REQUIRE(sizes.end()[-2] == sizes.back(), "expected `input` to hold square matrices, got ",
              Describe(matrices), ".");
  return OkStatus();
}

const Register kOps = {
    Check<CheckSquareMatrices>("aten::inverse"),
    Check<CheckSquareMatrices>("aten::linalg_inv_ex"),
    Check<CheckSquareMatrices>("aten::_linalg_slogdet"),
    Check<CheckSquareMatrices>("aten::logdet"),
    Check<CheckMatrices>("aten::_linalg_svd"),
    Check<CheckMatrices>("aten::svd"),
};

}  // namespace
}  // namespace txs

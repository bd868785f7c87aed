#include "base/functions.h"
#include "base/tensors.h"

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

// CPU's kernel, which stock falls back to, would read and write outside its tensors.
Status lu_unpack(const at::Tensor& factors, const at::Tensor& pivots, bool /*unpack_data*/,
                 bool unpack_pivots) {
  if (!unpack_pivots || factors.dim() < 2 || IsEmpty(factors) || IsEmpty(pivots)) return OkStatus();
  bool fits = pivots.dim() > 0;
  for (int64_t back = 2; fits && back < factors.dim() && back <= pivots.dim(); ++back) {
    fits = pivots.size(-back) <= factors.size(-back - 1) || factors.size(-back - 1) == 1;
  }
  TXS_REQUIRE(fits, "expected `LU_pivots` to hold the pivots of each matrix of `LU_data` ",
              Describe(factors), ", got ", Describe(pivots), ".");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(lu_unpack), Check<CheckSquareMatrices>("square_matrices"),
                           Check<CheckMatrices>("matrices")};

}  // namespace
}  // namespace txs

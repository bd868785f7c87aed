// Ops along dimensions, whose meta kernels miss a bad one or object to a good call.
#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status dims(const at::Tensor& input, const c10::IValue& dims) {
  if (!dims.isList()) return OkStatus();
  const int64_t rank = std::max<int64_t>(input.dim(), 1);
  std::vector<bool> is_named(rank);
  for (const c10::IValue& dim : dims.toListRef()) {
    TXS_RETURN_IF_ERROR(CheckDimInRange("dim", dim.toInt(), input));
    auto named = is_named[(dim.toInt() + rank) % rank];
    TXS_REQUIRE(!named, "expected `dim` to name no dimension of ", Describe(input), " twice, got ",
                at::IntArrayRef(dims.toIntVector()), ".");
    named = true;
  }
  return OkStatus();
}

Status kthvalue(const at::Tensor& input, int64_t /*k*/, int64_t dim) {
  TXS_RETURN_IF_ERROR(CheckDimInRange("dim", dim, input));
  TXS_REQUIRE_AS(kIndexError, input.dim() == 0 || input.size(dim) > 0, "expected dimension ", dim,
                 " of `input` to be non-empty, got ", Describe(input), ".");
  return OkStatus();
}

// CPU counts floats, and checks them itself.
Status histc(const at::Tensor& input, int64_t bins, at::Scalar min, at::Scalar max) {
  TXS_REQUIRE(bins > 0, "expected `bins` to be positive, got ", bins, ".");
  TXS_RETURN_IF_ERROR(CheckAllocatable("the result", input.scalar_type(), bins));
  if (!c10::isIntegralType(input.scalar_type(), /*includeBool=*/false)) return OkStatus();
  const double low = min.toDouble(), high = max.toDouble();
  TXS_REQUIRE(std::isfinite(low) && std::isfinite(high) && low <= high,
              "expected `min` and `max` to be finite and in order, got ", low, " and ", high, ".");
  return OkStatus();
}

const Export kFunctions = {TXS_CHECK(dims), TXS_CHECK(kthvalue), TXS_CHECK(histc)};

}  // namespace
}  // namespace txs

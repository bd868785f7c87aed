#include "base/functions.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status CheckRollShiftsRequired(at::IntArrayRef shifts) {
  TXS_REQUIRE(!shifts.empty(), "expected `shifts` to have at least 1 element.");
  return OkStatus();
}

Status CheckRollDimsAndShiftsAreCompatible(at::IntArrayRef dims, at::IntArrayRef shifts) {
  if (dims.empty()) {
    TXS_REQUIRE(shifts.size() == 1, "expected `shifts` ", shifts, " (size=", shifts.size(),
                ") to have exactly 1 element when `dims` is empty.");
  } else {
    TXS_REQUIRE(dims.size() == shifts.size(), "expected `dims` ", dims, " (size=", dims.size(),
                ") to match the size of `shifts` ", shifts, " (size=", shifts.size(), ").");
  }
  return OkStatus();
}

// PyTorch cannot pass a lower number to a kernel, on any device.
Status CheckRollShiftsInRange(at::IntArrayRef shifts) {
  for (const int64_t shift : shifts) {
    TXS_REQUIRE(c10::SymInt::check_range(shift), "expected `shifts` to be at least -2^62, got ",
                shifts, ".");
  }
  return OkStatus();
}

Status CheckRollDimsInRange(at::IntArrayRef dims, const at::Tensor& input) {
  TXS_REQUIRE_AS(kIndexError, dims.empty() || input.dim() > 0, "expected no `dims` for ",
                 Describe(input), ", which has no dimensions, got ", dims, ".");
  for (const int64_t dim : dims) TXS_RETURN_IF_ERROR(CheckDimInRange("dims", dim, input));
  return OkStatus();
}

StatusOr<at::Tensor> roll(const Call& call, const at::Tensor& input, at::IntArrayRef shifts,
                          at::IntArrayRef dims) {
  TXS_RETURN_IF_ERROR(CheckRollShiftsRequired(shifts));
  TXS_RETURN_IF_ERROR(CheckRollDimsAndShiftsAreCompatible(dims, shifts));
  TXS_RETURN_IF_ERROR(CheckRollShiftsInRange(shifts));
  // Stock divides by the empty dimension. CPU returns a copy without looking at `dims`.
  if (IsEmpty(input)) TXS_RETURN(Catching([&] { return input.clone(); }));
  TXS_RETURN_IF_ERROR(CheckRollDimsInRange(dims, input));
  TXS_RETURN(call.Stock());
}

const Export kFunctions = {TXS_METHOD(roll)};

}  // namespace
}  // namespace txs

#include "base/functions.h"
#include "base/numbers.h"
#include "base/python.h"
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

// Stock builds the shifts into its graph. Once they have changed, we pass them as an operand. See
// Note [What changes from turn to turn].
StatusOr<at::Tensor> BuildRoll(const Call& call, const at::Tensor& input, at::IntArrayRef shifts,
                               at::IntArrayRef dims) {
  if (!TakesNumbers(call, input) || (dims.empty() && input.numel() >= 1 << 30)) return call.Stock();
  at::DimVector starts;  // The element that comes first along each dimension.
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int64_t size = dims.empty() ? input.numel() : input.size(dims[i]);
    starts.push_back((size - shifts[i] % size) % size);
  }
  TXS_ASSIGN_OR_RETURN(const bool has_changed, HasChanged(input, dims, starts));
  if (!has_changed) return call.Stock();
  TXS_RETURN(python::EmitWithNumbers(call, "roll", {input}, Offsets(starts), dims));
}

StatusOr<at::Tensor> roll(const Call& call, const at::Tensor& input, at::IntArrayRef shifts,
                          at::IntArrayRef dims) {
  TXS_RETURN_IF_ERROR(CheckRollShiftsRequired(shifts));
  TXS_RETURN_IF_ERROR(CheckRollDimsAndShiftsAreCompatible(dims, shifts));
  TXS_RETURN_IF_ERROR(CheckRollShiftsInRange(shifts));
  // Stock divides by the empty dimension. CPU returns a copy without looking at `dims`.
  if (IsEmpty(input)) TXS_RETURN(Catching([&] { return input.clone(); }));
  TXS_RETURN_IF_ERROR(CheckRollDimsInRange(dims, input));
  TXS_RETURN(BuildRoll(call, input, shifts, dims));
}

const Export kFunctions = {TXS_METHOD(roll)};

}  // namespace
}  // namespace txs

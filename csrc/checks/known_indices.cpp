// Indices whose values the host knows. A negative one passes: programs pad with those on stock.
#include "base/functions.h"
#include "base/host_values.h"
#include "base/python.h"
#include "base/tensors.h"

namespace txs {
namespace {

Status CheckBelow(const Call& call, std::string_view name, const at::Tensor& indices, int64_t size,
                  std::optional<int64_t> ignored) {
  if (IsExport(call.target())) return OkStatus();  // Its values are made up.
  const std::optional<int64_t> bad = FirstPast(indices, size, ignored);
  TXS_REQUIRE_AS(kIndexError, !bad || python::ChecksValues(), "expected ", name,
                 " to be in range [0, ", size - 1, "]",
                 ignored ? StrCat(" or `ignore_index` (", *ignored, ")") : "", ", got ", *bad, ".");
  return OkStatus();
}

Status known_rows(const Call& call, const at::Tensor& weight, const at::Tensor& indices) {
  if (weight.dim() != 2) return OkStatus();
  TXS_RETURN(CheckBelow(call, "every index", indices, weight.size(0), std::nullopt));
}

// With `include_last_offset`, the indices past that offset are never read.
Status known_bags(const Call& call, const at::Tensor& weight, const at::Tensor& indices) {
  const int last_offset = *call.schema().argumentIndexWithName("include_last_offset");
  if (call.args()[last_offset].toBool()) return OkStatus();
  TXS_RETURN(known_rows(call, weight, indices));
}

Status known_labels(const Call& call, const at::Tensor& input, const at::Tensor& target,
                    const c10::IValue& /*weight*/, int64_t /*reduction*/, int64_t ignore_index) {
  TXS_RETURN(CheckBelow(call, "`target`", target, input.size(input.dim() > 1), ignore_index));
}

const Export kFunctions = {TXS_CHECK(known_rows), TXS_CHECK(known_bags), TXS_CHECK(known_labels)};

}  // namespace
}  // namespace txs

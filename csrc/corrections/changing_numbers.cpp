// Ops whose offset or exponent becomes an operand once it has changed, so that a new value compiles
// nothing. Each returns no results for a call that it leaves to the pipeline, as it does a bad one.
// See Note [What changes from turn to turn].
#include <ATen/ops/full.h>
#include <c10/util/bit_cast.h>

#include "base/functions.h"
#include "base/guards.h"
#include "base/numbers.h"
#include "base/python.h"

namespace txs {
namespace {

using torch::jit::Stack;
using Bound = std::optional<int64_t>;

// The elements that a slice or an index selects along one dimension.
struct Selection {
  int64_t dim, start, count, step;
  bool keeps_dim;
};

std::optional<int64_t> Wrapped(int64_t position, int64_t size) {
  if (position < -size || position >= size) return std::nullopt;
  return position < 0 ? position + size : position;
}

std::optional<Selection> OfSlice(const Call& call, const at::Tensor& input, int64_t dim,
                                 Bound start, Bound end, int64_t step) {
  const std::optional<int64_t> axis = Wrapped(dim, input.dim());
  if (!axis || step <= 0 || !TakesNumbers(call, input)) return std::nullopt;
  const int64_t size = input.size(*axis);
  const auto clamped = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  const int64_t first = clamped(start.value_or(0)), length = clamped(end.value_or(size)) - first;
  if (length <= 0 || length == size) return std::nullopt;
  return Selection{*axis, first, (length - 1) / step + 1, std::min(step, size), true};
}

std::optional<Selection> OfIndex(const Call& call, const at::Tensor& input, int64_t dim,
                                 int64_t index) {
  const std::optional<int64_t> axis = Wrapped(dim, input.dim());
  if (!axis || !TakesNumbers(call, input)) return std::nullopt;
  const std::optional<int64_t> start = Wrapped(index, input.size(*axis));
  return start ? std::optional(Selection{*axis, *start, 1, 1, false}) : std::nullopt;
}

bool Fits(const Call& call, const at::Tensor& src, const at::Tensor& input, Selection selection) {
  at::DimVector shape(input.sizes());
  shape[selection.dim] = selection.count;
  if (!selection.keeps_dim) shape.erase(shape.begin() + selection.dim);
  return TakesNumbers(call, src) && src.options().type_equal(input.options()) &&
         src.device() == input.device() && src.sizes().equals(shape);
}

// Reads the selection from the first operand, or writes a second one to it.
StatusOr<Stack> AtOffset(const Call& call, const std::vector<at::Tensor>& operands,
                         std::optional<Selection> selection) {
  const bool writes = operands.size() == 2;
  if (!selection || (writes && !Fits(call, operands[1], operands[0], *selection))) return Stack();
  const auto [dim, start, count, step, keeps_dim] = *selection;
  const std::array<int64_t, 4> options = {dim, count, step, keeps_dim};
  TXS_ASSIGN_OR_RETURN(const bool has_changed, HasChanged(operands[0], options, start));
  if (!has_changed) return Stack();
  TXS_ASSIGN_OR_RETURN(at::Tensor result,
                       python::EmitWithNumbers(call, writes ? "write_at" : "read_at", operands,
                                               Offsets(start), options));
  return Stack{std::move(result)};
}

StatusOr<Stack> slice_at(const Call& call, const at::Tensor& input, int64_t dim, Bound start,
                         Bound end, int64_t step) {
  TXS_RETURN(AtOffset(call, {input}, OfSlice(call, input, dim, start, end, step)));
}

StatusOr<Stack> select_at(const Call& call, const at::Tensor& input, int64_t dim, int64_t index) {
  TXS_RETURN(AtOffset(call, {input}, OfIndex(call, input, dim, index)));
}

StatusOr<Stack> slice_scatter_at(const Call& call, const at::Tensor& input, const at::Tensor& src,
                                 int64_t dim, Bound start, Bound end, int64_t step) {
  TXS_RETURN(AtOffset(call, {input, src}, OfSlice(call, input, dim, start, end, step)));
}

StatusOr<Stack> select_scatter_at(const Call& call, const at::Tensor& input, const at::Tensor& src,
                                  int64_t dim, int64_t index) {
  TXS_RETURN(AtOffset(call, {input, src}, OfIndex(call, input, dim, index)));
}

// Positions in a text are made so: `arange(past, past + new)`.
StatusOr<Stack> arange_from(const Call& call, const c10::IValue& start, const c10::IValue& end,
                            const c10::IValue& step, const at::Tensor& out) {
  const auto is_small = [](const c10::IValue& number) {
    return number.isInt() && number.toInt() > -(1 << 29) && number.toInt() < 1 << 29;
  };
  const bool is_plain = is_small(start) && is_small(end) && is_small(step) && step.toInt() > 0 &&
                        start.toInt() < end.toInt() && out.scalar_type() == at::kLong;
  if (!is_plain || !out.is_xla() || IsExport(call.target())) return Stack();
  const std::array<int64_t, 2> options = {(end.toInt() - start.toInt() - 1) / step.toInt() + 1,
                                          step.toInt()};
  TXS_ASSIGN_OR_RETURN(const bool has_changed, HasChanged(out, options, start.toInt()));
  if (!has_changed) return Stack();
  TXS_ASSIGN_OR_RETURN(
      const at::Tensor result,
      python::EmitWithNumbers(call, "count_from", {out}, Offsets(start.toInt()), options));
  TXS_RETURN_IF_ERROR(call.RunOther("aten::_copy_from_and_resize", {result, out}).status());
  return Stack{out};
}

// Like stock and CPU, it rounds the number to the tensor's dtype.
StatusOr<Stack> Power(const Call& call, const char* builder, const at::Tensor& tensor,
                      const c10::IValue& number) {
  const bool is_real = number.isInt() || number.isDouble();
  if (!is_real || !tensor.is_floating_point() || !TakesNumbers(call, tensor)) return Stack();
  const double value = number.toScalar().toDouble();
  // A square root differs from a power at -inf, and f16 must be able to hold the number.
  if (std::abs(value) == 0.5 || !(std::abs(value) < 65504)) return Stack();
  TXS_ASSIGN_OR_RETURN(const bool has_changed,
                       HasChanged(tensor, {}, c10::bit_cast<int64_t>(value)));
  if (!has_changed) return Stack();
  const at::Tensor numbers = [&] {
    const NoDispatchModesGuard no_modes;
    return at::full({1}, value, tensor.scalar_type());
  }();
  TXS_ASSIGN_OR_RETURN(at::Tensor result,
                       python::EmitWithNumbers(call, builder, {tensor}, numbers, {}));
  return Stack{std::move(result)};
}

StatusOr<Stack> to_a_power(const Call& call, const at::Tensor& input, const c10::IValue& exponent) {
  // XLA multiplies for these few, which is several times as fast as a power.
  const double value = exponent.isInt() || exponent.isDouble() ? exponent.toScalar().toDouble() : 0;
  if (value == -1 || value == 0 || value == 1 || value == 2 || value == 3) return Stack();
  TXS_RETURN(Power(call, "to_a_power", input, exponent));
}

StatusOr<Stack> power_of(const Call& call, const c10::IValue& base, const at::Tensor& exponent) {
  TXS_RETURN(Power(call, "power_of", exponent, base));
}

const Export kFunctions = {TXS_METHOD(slice_at),         TXS_METHOD(select_at),
                           TXS_METHOD(slice_scatter_at), TXS_METHOD(select_scatter_at),
                           TXS_METHOD(arange_from),      TXS_METHOD(to_a_power),
                           TXS_METHOD(power_of)};

}  // namespace
}  // namespace txs

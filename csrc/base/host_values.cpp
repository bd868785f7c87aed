#include "base/host_values.h"

#include <ATen/ExpandUtils.h>
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <atomic>
#include <cmath>

#include "base/arguments.h"
#include "base/guards.h"
#include "base/python.h"
#include "base/tensors.h"

namespace txs {
namespace {

// Elements of an upload, and of what an op makes of one. The host pays for the latter at each call.
constexpr int64_t kMostIntegers = 1 << 22, kMostFloats = 1 << 16, kMostMoved = 1 << 18;

double ElementsOf(const at::Tensor& tensor) {
  return IsDynamic(tensor) ? HUGE_VAL : tensor.numel();
}

// Floats may yet be cast to labels. A look at the first few rules out weights and features.
bool MayHoldIndices(const at::Tensor& source) {
  if (c10::isIntegralType(source.scalar_type(), /*includeBool=*/false)) {
    return source.numel() <= kMostIntegers;
  }
  const bool is_float = source.scalar_type() == at::kFloat;
  if (!is_float && source.scalar_type() != at::kDouble) return false;
  if (source.numel() > kMostFloats || !source.is_contiguous()) return false;
  for (int64_t i = 0; i < std::min<int64_t>(source.numel(), 16); ++i) {
    const double value =
        is_float ? source.const_data_ptr<float>()[i] : source.const_data_ptr<double>()[i];
    if (value != std::trunc(value)) return false;
  }
  return true;
}

}  // namespace

at::Tensor WithinBudget(const at::Tensor& copy) {
  static std::atomic<int64_t> room = 128 << 20;
  const int64_t bytes = copy.nbytes();
  if (bytes == 0 || 2 * bytes > room) return {};
  room -= bytes;
  const auto release = [copy, bytes](void*) { room += bytes; };
  return at::from_blob(copy.data_ptr(), copy.sizes(), copy.strides(), release, copy.options());
}

at::Tensor ValuesOf(const at::Tensor& tensor) {
  const TensorFacts* const facts = FindFacts(tensor);
  return facts == nullptr ? at::Tensor() : facts->values;
}

at::Tensor Uploaded(const at::Tensor& source) {
  const bool is_plain = source.is_cpu() && source.layout() == at::kStrided &&
                        !source.key_set().has_any(at::kTensorSubclassLike) &&
                        !source.key_set().has(c10::DispatchKey::Functionalize) &&
                        !source._is_zerotensor();
  // Without functionalization, a write through a view changes its base unseen.
  if (!is_plain || !Functionalizes() || !MayHoldIndices(source)) return {};
  const NoDispatchModesGuard no_modes;
  return WithinBudget(source.clone(at::MemoryFormat::Contiguous));
}

at::Tensor Copied(const at::Tensor& values, const at::Tensor& result) {
  if (!values.defined() || IsDynamic(result)) return {};
  if (values.dtype() == result.dtype() && values.sizes() == result.sizes()) return values;
  if (result.is_floating_point() || result.numel() > kMostMoved ||
      !at::is_expandable_to(values.sizes(), result.sizes()))
    return {};
  const NoDispatchModesGuard no_modes;
  return WithinBudget(values.to(result.scalar_type()).expand(result.sizes()));
}

void NoteRearrangement(const c10::OperatorHandle& op, torch::jit::Stack args,
                       c10::ArrayRef<c10::IValue> results) {
  double elements = 0;
  ForEachTensor(results, [&](const at::Tensor& result) { elements += ElementsOf(result); });
  // A view of the host's copy costs nothing, whatever its size. CPU may refuse view() itself.
  const auto& [name, overload] = op.operator_name();
  const bool is_view = op.hasTag(at::Tag::view_copy) && name != "aten::view_copy";
  if (elements > (is_view ? kMostIntegers : kMostMoved)) return;
  const NoDispatchModesGuard no_modes;
  // Zeros stand for unknown values, since 0 is never too large.
  const auto on_host = [](const at::Tensor& operand) {
    const at::Tensor values = ValuesOf(operand);
    return values.defined() ? values : at::zeros(operand.sizes(), operand.scalar_type());
  };
  const Status moved = Attempt([&] {
    for (c10::IValue& arg : args) arg = MapTensors(arg, on_host);
    const std::string view = name.substr(0, name.rfind("_copy"));
    (is_view ? c10::Dispatcher::singleton().findSchemaOrThrow(view.c_str(), overload.c_str()) : op)
        .callBoxed(args);
  });
  if (!moved.ok()) return;  // CPU may lack a move for a rare dtype, or refuse one that stock takes.
  const auto values = args[0].isList() ? args[0].toListRef() : c10::ArrayRef(args);
  size_t position = 0;
  ForEachTensor(results, [&](const at::Tensor& result) {
    const at::Tensor& moved = values.at(position++).toTensor();
    if (const auto facts = MakeFacts(result)) facts->values = is_view ? moved : WithinBudget(moved);
  });
}

std::optional<int64_t> FirstPast(const at::Tensor& tensor, int64_t size,
                                 std::optional<int64_t> ignored) {
  at::functionalization::impl::sync(tensor);  // Its base may have been written to.
  const at::Tensor known = ValuesOf(tensor);
  if (!known.defined() || size == 0) return std::nullopt;
  const NoDispatchModesGuard no_modes;
  const at::Tensor values = known.to(at::kLong).contiguous();
  for (const int64_t value : c10::ArrayRef(values.const_data_ptr<int64_t>(), values.numel())) {
    if (value >= size && value != ignored) return value;
  }
  return std::nullopt;
}

}  // namespace txs

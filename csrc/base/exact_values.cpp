#include "base/exact_values.h"

#include <ATen/ops/empty.h>
#include <c10/util/hash.h>

#include <unordered_set>

#include "base/arguments.h"
#include "base/guards.h"
#include "base/history.h"
#include "base/host_values.h"
#include "base/python.h"
#include "base/tensors.h"

namespace txs {
namespace {

constexpr int64_t kMostExactElements = 1 << 15;

// Without functionalization, a write through a view changes its base unseen. Narrowed longs wrap.
bool MayBeExact(const at::Tensor& tensor) {
  const at::ScalarType dtype = tensor.scalar_type();
  return (dtype == at::kBool || dtype == at::kInt || dtype == at::kLong) && !IsDynamic(tensor) &&
         tensor.numel() <= kMostExactElements && Functionalizes() && !NarrowsLongs();
}

bool IsFill(const c10::OperatorHandle& op) { return op.schema().name() == "aten::fill_"; }

size_t WithShape(size_t hash, const at::Tensor& tensor) {
  return c10::hash_combine(hash, c10::hash<at::IntArrayRef>()(tensor.sizes()));
}

}  // namespace

bool IsRepeatedOnHost(const c10::OperatorHandle& op) {
  static const std::unordered_set<std::string> others = {
      "aten::all",       "aten::any",         "aten::isin",           "aten::sum",
      "aten::_to_copy",  "aten::clone",       "aten::select_copy",    "aten::slice_copy",
      "aten::view_copy", "aten::expand_copy", "aten::unsqueeze_copy", "aten::_unsafe_view"};
  if (IsFill(op)) return op.schema().overload_name() == "Scalar";
  const bool is_pure = !op.schema().hasAnyAliasInfo() && op.schema().returns().size() == 1 &&
                       !op.hasTag(at::Tag::nondeterministic_seeded);
  return is_pure && (op.hasTag(at::Tag::pointwise) || others.count(op.schema().name()) > 0);
}

bool AreExact(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> args) {
  if (!args[0].isTensor() || args[0].toTensor().is_floating_point()) return false;
  if (!args[0].toTensor().is_xla()) return false;
  // The device may round a comparison with a float otherwise.
  bool are_exact = std::none_of(args.begin(), args.end(), [](const c10::IValue& arg) {
    return arg.isDouble() ||
           (arg.isTensor() && arg.toTensor().defined() && arg.toTensor().is_floating_point());
  });
  ForEachTensor(args, [&](const at::Tensor& operand) {
    const TensorFacts* const facts = FindFacts(operand);
    are_exact = are_exact && (facts != nullptr ? facts->exact.values.defined() : IsNumber(operand));
  });
  return are_exact || IsFill(op);
}

ExactValues ExactUpload(const at::Tensor& values, const at::Tensor& result) {
  if (!values.defined() || !MayBeExact(result)) return {};
  return {values, WithShape(0, result)};
}

ExactValues ExactResult(const c10::OperatorHandle& op, torch::jit::Stack args,
                        const at::Tensor& result) {
  if (!result.is_xla() || !MayBeExact(result)) return {};
  const NoDispatchModesGuard no_modes;
  size_t shapes = WithShape(0, result);
  const auto on_host = [&](const at::Tensor& operand) {
    if (!operand.is_xla()) return operand;
    if (IsFill(op)) return at::empty(operand.sizes(), operand.scalar_type());
    const ExactValues& exact = FindFacts(operand)->exact;
    shapes = c10::hash_combine(shapes, exact.shapes);
    return exact.values;
  };
  const Status repeated = Attempt([&] {
    for (c10::IValue& arg : args) {
      arg = arg.isDevice() ? c10::IValue(at::Device(at::kCPU)) : MapTensors(arg, on_host);
    }
    op.callBoxed(args);
  });
  if (!repeated.ok()) return {};  // CPU may refuse what stock takes, such as a division by 0.
  const at::Tensor& values = args[0].toTensor();
  if (values.dtype() != result.dtype() || values.sizes() != result.sizes()) return {};
  return {WithinBudget(values), shapes, result.dim() == 0 && op.schema().name() == "aten::add"};
}

at::Tensor AnswerOnHost(const at::Tensor& tensor) {
  const TensorFacts* const facts = FindFacts(tensor);
  if (facts == nullptr || !facts->exact.values.defined()) return {};
  const ExactValues exact = facts->exact;
  const bool is_answered =
      exact.is_a_count || prefers_the_host ||
      history::HasChanged(CacheKey().Add("item"), CacheKey().Add(exact.shapes));
  if (!is_answered) return {};
  history::NoteRun();  // The calls that follow keep the positions that they have after a read.
  return exact.values;
}

}  // namespace txs

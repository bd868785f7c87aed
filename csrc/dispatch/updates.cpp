#include "dispatch/updates.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>

#include "base/arguments.h"
#include "base/tensors.h"

namespace txs {
namespace {

namespace functional = at::functionalization::impl;

bool IsPlain(const at::Tensor& tensor) {
  return tensor.is_xla() && functional::isFunctionalTensor(tensor) &&
         !tensor.key_set().has(c10::DispatchKey::Python) && !IsDynamic(tensor);
}

}  // namespace

bool IsPlainUpdate(c10::ArrayRef<c10::IValue> args) {
  const at::Tensor& target = args[0].toTensor();
  if (!IsPlain(target) || !target.is_floating_point()) return false;
  return std::all_of(args.begin() + 1, args.end(), [&](const c10::IValue& arg) {
    if (!arg.isTensor()) return arg.isDouble() || arg.isInt();
    const at::Tensor& other = arg.toTensor();
    if (IsNumber(other)) return other.is_floating_point() || other.scalar_type() == at::kLong;
    return IsPlain(other) && other.dtype() == target.dtype() &&
           other.sym_sizes() == target.sym_sizes();
  });
}

void Update(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const auto first = stack.end() - op.schema().arguments().size();
  const at::Tensor target = first->toTensor();
  for (auto arg = first; arg != stack.end(); ++arg) {
    if (!arg->isTensor() || IsNumber(arg->toTensor())) continue;
    functional::sync(arg->toTensor());
    *arg = functional::from_functional_tensor(arg->toTensor());
  }
  {
    const at::AutoDispatchSkipFunctionalize below;
    op.callBoxed(stack);
  }
  const at::Tensor old = functional::from_functional_tensor(target);
  functional::replace_(target, stack.back().toTensor());
  functional::commit_update(target);
  functional::sync(target);
  // The new value inherits the old one's sharding, and may take its memory.
  functional::propagate_xla_data_direct(old, functional::from_functional_tensor(target));
  stack.back() = target;
}

}  // namespace txs

#include "dispatch/meta.h"

#include <ATen/EmptyTensor.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <c10/util/ScopeExit.h>

#include "base/guards.h"
#include "dispatch/python.h"

namespace txs {
namespace {

using c10::DispatchKey;
using torch::jit::Stack;

// A structured op validates its arguments, allocates its results, and then calls its `out=`
// overload to fill them. This is the op whose validation is running, so that we can skip that last
// call.
thread_local const c10::OperatorHandle* validating = nullptr;

bool IsFillingResults(const c10::OperatorHandle& op, const Stack& stack) {
  const auto& parameters = op.schema().arguments();
  if (validating == nullptr || parameters.empty() || !parameters.back().is_out()) return false;
  std::string_view name = validating->schema().name();
  if (name.back() == '_') name.remove_suffix(1);
  return op.schema().name() == name && stack.back().isTensor() && stack.back().toTensor().is_meta();
}

// index_add validates by selecting slice 0 of its tensors, which fails on an empty dimension.
void GiveEmptyDimOneSlice(const c10::OperatorHandle& op, Stack& stack) {
  if (validating == nullptr || op.schema().name() != "aten::select") return;
  const auto args = stack.end() - op.schema().arguments().size();
  const at::Tensor& tensor = args[0].toTensor();
  at::DimVector sizes(tensor.sizes());
  int64_t& size = sizes[c10::maybe_wrap_dim(args[1].toInt(), tensor.dim(), /*wrap_scalar=*/false)];
  if (std::exchange(size, 1) == 0)
    args[0] = at::Tensor(at::detail::empty_meta(sizes, tensor.scalar_type()));
}

}  // namespace

void RouteMeta(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  if (IsFillingResults(op, *stack)) {
    const auto results = stack->end() - op.schema().returns().size();
    stack->erase(stack->end() - op.schema().arguments().size(), results);
    return;
  }
  GiveEmptyDimOneSlice(op, *stack);
  const auto restore = c10::make_scope_exit([outer = validating] { validating = outer; });
  validating = nullptr;
  if (op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional)) {
    validating = &op;
    op.callBoxedForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional, *stack);
  } else if (op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd) &&
             !op.hasKernelForDispatchKey(DispatchKey::CPU)) {
    op.callBoxedForDispatchKey(DispatchKey::CompositeExplicitAutograd, *stack);
  } else {
    // A Python kernel may call the very composite op that is made of it.
    const c10::impl::ExcludeDispatchKeyGuard unrouted(kMetaRouterKey);
    op.redispatchBoxed(keys.remove(kMetaRouterKey), stack);
  }
}

void RunMeta(const c10::OperatorHandle& op, Stack& stack) {
  const c10::impl::ForceDispatchKeyGuard plain(
      c10::DispatchKeySet({DispatchKey::BackendSelect, kMetaRouterKey}),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set |
          c10::python_ks);
  using FunctionModes = at::impl::PythonTorchFunctionTLS;
  const auto restore = c10::make_scope_exit(
      [state = FunctionModes::get_disabled_state()] { FunctionModes::set_disabled_state(state); });
  FunctionModes::set_disabled_state(at::impl::ALL_DISABLED);
  const at::DisableRecordFunctionGuard no_profiler;
  const NoWarningsGuard no_warnings;
  python::RunWithoutWarnings([&] { op.callBoxed(stack); });
}

}  // namespace txs

#include "dispatch/observation.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/lazy/core/ir_metadata.h>

#include "base/arguments.h"
#include "dispatch/slot_call.h"

namespace txs {
namespace {

thread_local int observed_depth = 0;
thread_local const Slot* outermost = nullptr;
thread_local int64_t outermost_calls = 0;

// A tracer's tensors have no values, and an export's have made-up ones. torch.func's wrappers
// have none of their own: the ops below them are seen, on the tensors that they wrap.
bool HasRealValues(const Call& call) {
  constexpr c10::DispatchKeySet wrappers({DispatchKey::Python, DispatchKey::FuncTorchGradWrapper});
  bool is_traced = IsExport(call.target());
  ForEachTensor(call.args(), [&](const at::Tensor& tensor) {
    is_traced = is_traced || tensor.key_set().has_any(wrappers);
  });
  return !is_traced;
}

}  // namespace

StatusOr<Stack> RunObserved(const Slot& slot, const Call& call,
                            c10::function_ref<StatusOr<Stack>()> run) {
  const auto restore = c10::make_scope_exit([outer = observed_depth] { observed_depth = outer; });
  if (observed_depth > 0) {
    ++observed_depth;
    return run();
  }
  const bool at_entry = slot.key != DispatchKey::XLA;
  const bool is_composite =
      slot.purpose == Slot::Purpose::kRecord && slot.record.layer == Layer::kEntry;
  if (!HasRealValues(call) || (at_entry && !is_composite)) return run();

  if (at_entry || slot.changes_state) TXS_RETURN_IF_ERROR(python::Announce(call));
  TXS_ASSIGN_OR_RETURN(const std::string label, python::Label(call));
  std::optional<torch::lazy::ScopePusher> scope;
  if (!label.empty()) scope.emplace(label);
  outermost = &slot;
  const int64_t number = ++outermost_calls;
  observed_depth += !at_entry;
  StatusOr<Stack> results = run();
  // A composite is shown through its parts. But some of stock's autograd kernels, such as einsum's,
  // add to the graph with no op below.
  const bool was_seen_below = outermost_calls != number;
  if (results.ok() && !results->empty() && !was_seen_below) {
    TXS_RETURN_IF_ERROR(python::Observe(call, *results));
  }
  return results;
}

int ObservedDepth() { return observed_depth; }

std::pair<std::string, int64_t> ObservedCall() {
  return {observed_depth > 0 ? outermost->record.name : "", outermost_calls};
}

}  // namespace txs

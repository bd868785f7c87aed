// The way of a call: record, checks, verdict, execution, observation.
#include "dispatch/kernel.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/lazy/core/ir_metadata.h>

#include "base/arguments.h"
#include "base/lru_cache.h"
#include "base/strides.h"
#include "base/tensors.h"
#include "dispatch/autocast.h"
#include "dispatch/cuts.h"
#include "dispatch/execute.h"
#include "dispatch/inference_views.h"
#include "dispatch/python.h"
#include "dispatch/signature.h"
#include "dispatch/updates.h"
#include "dispatch/verdict.h"

namespace txs {
namespace {

using c10::DispatchKey;
using torch::jit::Stack;

// Refusals are not kept: their messages show values that a signature leaves out.
constexpr size_t kRememberedSignatures = 8192, kBytesOfSignatures = 8 << 20;
auto& verdicts = *new LruCache<Verdict>(kRememberedSignatures, kBytesOfSignatures);

thread_local int nesting = 0;  // How many XLA kernels this thread is inside.
thread_local int depth = 0;    // The same, of those that are observed.
thread_local const Slot* outermost = nullptr;
thread_local int64_t outermost_calls = 0;

// Adds one to `counter` for as long as the result lives, if the slot is an XLA kernel.
auto CountKernel(const Slot& slot, int& counter) {
  const int outer = counter;
  if (slot.key == DispatchKey::XLA) ++counter;
  return c10::make_scope_exit([&counter, outer] { counter = outer; });
}

class SlotCall final : public Call {
 public:
  // Takes the arguments off `stack`, and its memory with them if they were all that it held.
  SlotCall(Slot& slot, c10::DispatchKeySet keys, Stack& stack) : slot_(slot), keys_(keys) {
    const auto first = stack.end() - slot.schema.arguments().size();
    args_.append(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
    stack.erase(first, stack.end());
    if (stack.empty()) spare_.swap(stack);
  }

  OpTraits traits() const override { return slot_.traits; }
  Target target() const override { return target_; }
  const c10::OperatorHandle& op() const override { return slot_.op; }
  const c10::FunctionSchema& schema() const override { return slot_.schema; }
  c10::ArrayRef<c10::IValue> args() const override { return args_; }
  void Count() const override { slot_.Count(); }

  void NoteTransfer() const override {
    const bool is_top_level = nesting <= 1;
    if (is_top_level) history::NoteTransfer();
  }

  StatusOr<Stack> LowerOrCut(c10::function_ref<StatusOr<Stack>()> lower) const override {
    const auto never_declines = [&]() -> StatusOr<std::optional<Stack>> {
      TXS_ASSIGN_OR_RETURN(Stack results, lower());
      return std::optional(std::move(results));
    };
    TXS_ASSIGN_OR_RETURN(Lowered lowered, LowerUnlessCut(*this, never_declines));
    return lowered.is_cut ? RunOnCpu() : *std::move(lowered.results);
  }

  StatusOr<Stack> RunStock() const override {
    return Catching([&] { return RunStockOrThrow(args_); });
  }

  Stack RunStockOrThrow(c10::ArrayRef<c10::IValue> args) const override {
    Stack stack = std::exchange(spare_, {});
    stack.assign(args.begin(), args.end());
    slot_.RunStock(keys_, stack);
    return stack;
  }

  StatusOr<Stack> RunOnCpu() const override {
    return Catching([&] {
      Stack stack = args().vec();
      Fallback().callBoxed(slot_.op, keys_, &stack);
      return stack;
    });
  }

  StatusOr<Stack> RunOther(const std::string& op, c10::ArrayRef<c10::IValue> args) const override {
    return Catching([&] {
      Stack stack = args.vec();
      c10::Dispatcher::singleton().findSchemaOrThrow(op.c_str(), "").callBoxed(stack);
      return stack;
    });
  }

 private:
  // The kernel of an op that has none for XLA is the fallback, which serves any op.
  static const c10::SafeKernelFunction& Fallback() {
    static const auto& fallback =
        *new c10::SafeKernelFunction(c10::Dispatcher::singleton()
                                         .findSchemaOrThrow("aten::_nnz", "")
                                         .getComputedKernelForDispatchKey(DispatchKey::XLA));
    return fallback;
  }

  Slot& slot_;
  c10::DispatchKeySet keys_;
  const Target target_ = python::CurrentTarget();
  c10::SmallVector<c10::IValue, 8> args_;
  mutable Stack spare_;
};

// TensorFacts whether `value` is on xla. Returns false if it is symbolic, as only a tracer makes
// it.
bool InspectArgument(const c10::IValue& value, bool& on_xla) {
  if (value.isTensor()) {
    const c10::DispatchKeySet keys = value.toTensor().key_set();
    on_xla = on_xla || keys.has_backend(c10::BackendComponent::XLABit);
    return !keys.has(DispatchKey::Python) || !IsDynamic(value.toTensor());
  }
  if (!value.isList()) return !value.isSymInt();
  const auto list = value.toListRef();
  return std::all_of(list.begin(), list.end(),
                     [&](const auto& e) { return InspectArgument(e, on_xla); });
}

bool ShouldHandle(const Slot& slot, c10::ArrayRef<c10::IValue> args) {
  if (slot.purpose == Slot::Purpose::kTrack || (slot.only_observes && !python::IsObserving()))
    return false;
  if (slot.purpose == Slot::Purpose::kView && !c10::InferenceMode::is_enabled()) return false;
  bool on_xla = slot.key != DispatchKey::Functionalize;  // That key serves every device.
  for (const c10::IValue& arg : args) {
    if (!InspectArgument(arg, on_xla)) return false;
  }
  return on_xla && python::IsAlive();
}

Status RunChecks(const Record& record, const Call& call) {
  // A bound says nothing of whether two sizes agree.
  if (record.checks.empty() || HasDynamicTensor(call)) return OkStatus();
  for (const Function& check : record.checks) {
    if (Status status = check.check(call); !status.ok()) return status;
  }
  return OkStatus();
}

StatusOr<Stack> ValidateAndRun(const Record& record, const Call& call) {
  const bool is_judged = record.guard != Guard::kOff;
  if (!is_judged && record.method) return record.method->method(call);
  if (!is_judged && !record.has_corrections && !record.has_lowering) {
    TXS_RETURN(FixUpStockResult(call, {Verdict::kValid}, record.guard, call.RunStock()));
  }
  const std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/false);
  if (!signature) return call.RunStock();

  history::NoteOp(signature->device, record.has_lowering ? "" : signature->key.bytes());

  std::optional<StatusOr<Stack>> attempt;
  if (record.guard == Guard::kAfterStock) attempt.emplace(call.RunStock());

  const bool has_routes = record.has_corrections || record.has_lowering;
  const std::optional<Verdict> routed =
      has_routes ? verdicts.Find(signature->route_key) : std::nullopt;
  const std::optional<Verdict> known = routed ? routed : verdicts.Find(signature->key);
  StatusOr<Verdict> judged = known       ? *known
                             : is_judged ? InferVerdict(call)
                                         : Verdict{Verdict::kValid};
  if (!judged.ok()) TXS_RETURN(ChooseError(std::move(judged).status(), std::move(attempt)));
  Verdict verdict = *std::move(judged);
  if (!known) verdicts.Insert(signature->key, verdict);

  if (signature->broadcast_shape) verdict.shape = *signature->broadcast_shape;
  if (call.target() == Target::kDynamicExport) verdict.route = Verdict::kStock;
  TXS_ASSIGN_OR_RETURN(std::optional<Stack> ours, RunCorrectionOrLowering(record, call, verdict));
  if (has_routes && !routed) verdicts.Insert(signature->route_key, verdict);

  if (ours) return *std::move(ours);
  if (record.method) return record.method->method(call);
  if (!attempt) attempt.emplace(call.RunStock());
  TXS_RETURN(FixUpStockResult(call, verdict, record.guard, *std::move(attempt)));
}

// An `out=` call is judged on its `out` alone; the functional op that it becomes is judged next.
StatusOr<Stack> ValidateOutAndRun(const Call& call) {
  if (std::optional<Signature> signature = SignatureOf(call, /*exact_sizes=*/true)) {
    signature->key.Add("out");
    if (!verdicts.Find(signature->key)) {
      TXS_RETURN_IF_ERROR(CheckOutDtype(call));
      verdicts.Insert(signature->key, Verdict());
    }
  }
  return call.RunStock();
}

StatusOr<Stack> CheckAndRun(const Slot& slot, const Call& call) {
  const Record& record = slot.record;
  if (slot.purpose == Slot::Purpose::kView || slot.only_observes) return call.RunStock();
  if (Status status = RunChecks(record, call); !status.ok()) return status;
  if (slot.purpose == Slot::Purpose::kOut) return ValidateOutAndRun(call);
  const bool is_served = record.layer == Layer::kBackend || record.method || record.has_corrections;
  return is_served ? ValidateAndRun(record, call) : call.RunStock();
}

// A tracer's tensors have no values, and an export's have made-up ones.
bool HasRealValues(const Call& call) {
  bool is_traced = IsExport(call.target());
  ForEachTensor(call.args(), [&](const at::Tensor& tensor) {
    is_traced = is_traced || tensor.key_set().has(DispatchKey::Python);
  });
  return !is_traced;
}

StatusOr<Stack> ServeAndObserve(const Slot& slot, const Call& call) {
  const bool at_entry = slot.key != DispatchKey::XLA;
  if (at_entry && (slot.purpose != Slot::Purpose::kRecord || slot.record.layer != Layer::kEntry)) {
    return CheckAndRun(slot, call);
  }
  if (at_entry || slot.changes_state) TXS_RETURN_IF_ERROR(python::Announce(call));
  TXS_ASSIGN_OR_RETURN(const std::string label, python::Label(call));
  std::optional<torch::lazy::ScopePusher> scope;
  if (!label.empty()) scope.emplace(label);
  outermost = &slot;
  const int64_t number = ++outermost_calls;
  const auto inside = CountKernel(slot, depth);
  StatusOr<Stack> results = CheckAndRun(slot, call);
  // Some of stock's autograd kernels, such as einsum's, add to the graph with no op below.
  const bool was_seen_below = outermost_calls != number;
  if (results.ok() && !results->empty() && !was_seen_below) {
    TXS_RETURN_IF_ERROR(python::Observe(call, *results));
  }
  return results;
}

StatusOr<Stack> Run(const Slot& slot, const Call& call) {
  if (!python::IsObserving()) return CheckAndRun(slot, call);
  if (depth == 0)
    return HasRealValues(call) ? ServeAndObserve(slot, call) : CheckAndRun(slot, call);
  ++depth;
  const auto leave = c10::make_scope_exit([] { --depth; });
  return CheckAndRun(slot, call);
}

void Dispatch(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const auto args = torch::jit::last(stack, slot.schema.arguments().size());
  if (slot.purpose == Slot::Purpose::kUpdate) {
    return IsPlainUpdate(args) ? Update(*slot.updates_with, stack) : slot.RunStock(keys, stack);
  }
  if (slot.purpose == Slot::Purpose::kAutocast) {
    return slot.record.autocasts ? Autocast(slot.op, keys, stack)
                                 : AutocastBatchNorm(slot, keys, stack);
  }
  if (!ShouldHandle(slot, args)) return slot.RunStock(keys, stack);

  const NormalViewScope scope(slot.makes_view ? &args[0].toTensor() : nullptr);
  const SlotCall call(slot, keys, stack);
  const auto inside = CountKernel(slot, nesting);
  StatusOr<Stack> results = Run(slot, call);
  if (!results.ok()) python::Raise(slot.record.name, std::move(results).status());
  if (stack.empty()) {
    stack = *std::move(results);
  } else {
    stack.insert(stack.end(), results->begin(), results->end());
  }
}

void PrepareForEagerMode(const Slot& slot, Stack& stack) {
  const size_t count = slot.schema.arguments().size();
  StatusOr<std::vector<at::Tensor>> prepared =
      python::EagerOperands(XlaTensorsAmong(torch::jit::last(stack, count)));
  if (!prepared.ok()) python::Raise(slot.record.name, std::move(prepared).status());
  if (slot.schema.is_mutable()) return;
  auto next = prepared->begin();
  for (auto arg = stack.end() - count; arg != stack.end(); ++arg) {
    *arg = MapTensors(*arg, [&](const at::Tensor& each) { return each.is_xla() ? *next++ : each; });
  }
}

}  // namespace

int ObservedDepth() { return depth; }

std::pair<std::string, int64_t> ObservedCall() {
  return {depth > 0 ? outermost->record.name : "", outermost_calls};
}

void RunKernel(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const auto args = [&] { return torch::jit::last(stack, slot.schema.arguments().size()); };
  if (slot.purpose == Slot::Purpose::kViewInPlace) {
    return NoteStridesInPlace(slot.op, args().vec(), [&] { slot.RunStock(keys, stack); });
  }
  if (slot.key == DispatchKey::Functionalize && slot.makes_view &&
      IsTracked(args()[0].toTensor())) {
    const Stack view_args = args().vec();
    *(stack.end() - view_args.size()) = UpToDate(view_args[0].toTensor());
    Dispatch(slot, keys, stack);
    return NoteStrides(slot.op, view_args, stack.back());
  }
  if (slot.key != DispatchKey::XLA) return Dispatch(slot, keys, stack);
  if (nesting == 0) python::BeforeOp(args());
  if (python::MayBeEager()) PrepareForEagerMode(slot, stack);
  const Tracking tracking(slot.op, slot.provenance, slot.order, args(), slot.changes_state,
                          nesting == 0);
  Dispatch(slot, keys, stack);
  tracking.NoteResults(torch::jit::last(stack, slot.schema.returns().size()));
}

}  // namespace txs

// The first stop of every call that reaches one of our slots. It sends the call to stock or to the
// pipeline in kernel.cpp, and does the bookkeeping around either: strides, eager mode and tracking.
#include "base/arguments.h"
#include "base/history.h"
#include "base/strides.h"
#include "base/tensors.h"
#include "dispatch/autocast.h"
#include "dispatch/devices.h"
#include "dispatch/inference_views.h"
#include "dispatch/kernel.h"
#include "dispatch/slot_call.h"
#include "dispatch/updates.h"

namespace txs {
namespace {

c10::ArrayRef<c10::IValue> ArgumentsOf(const Slot& slot, const Stack& stack) {
  return torch::jit::last(stack, slot.schema.arguments().size());
}

// Sets `on_xla` if `value` holds an xla tensor. Returns false if it is a tracer's symbolic value.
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
  if (slot.purpose == Slot::Purpose::kViewInPlace) return false;
  if (slot.purpose == Slot::Purpose::kView && !c10::InferenceMode::is_enabled()) return false;
  bool on_xla = slot.key != DispatchKey::Functionalize;  // That key serves every device.
  for (const c10::IValue& arg : args) {
    if (!InspectArgument(arg, on_xla)) return false;
  }
  return on_xla && python::IsAlive();
}

void RunOursOrStock(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const auto args = ArgumentsOf(slot, stack);
  if (!ShouldHandle(slot, args)) return slot.RunStock(keys, stack);
  const NormalViewScope scope(slot.makes_view ? &args[0].toTensor() : nullptr);
  RunKernel(slot, keys, stack);
}

// Runs a view op above functionalization. See Note [CPU's strides].
void RunView(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const Stack args = ArgumentsOf(slot, stack).vec();
  *(stack.end() - args.size()) = UpToDate(args[0].toTensor());
  RunOursOrStock(slot, keys, stack);
  NoteStrides(slot.op, args, stack.back());
}

// Replaces the op's operands with ones whose graph cannot collide. See Note [Hash collisions].
void PrepareForEagerMode(const Slot& slot, Stack& stack) {
  const size_t count = slot.schema.arguments().size();
  StatusOr<std::vector<at::Tensor>> prepared =
      python::EagerOperands(XlaTensorsAmong(ArgumentsOf(slot, stack)));
  if (!prepared.ok()) python::Raise(slot.record.name, std::move(prepared).status());
  if (slot.schema.is_mutable()) return;
  auto next = prepared->begin();
  for (auto arg = stack.end() - count; arg != stack.end(); ++arg) {
    *arg = MapTensors(*arg, [&](const at::Tensor& each) { return each.is_xla() ? *next++ : each; });
  }
}

void RaiseIfDevicesDiffer(const Slot& slot, c10::ArrayRef<c10::IValue> args) {
  // These go through the host. So do a list of tensors that is read, and the value of a fill.
  const bool may_mix =
      slot.provenance == Provenance::kCopy || slot.provenance == Provenance::kCopyIn ||
      slot.record.name == "aten::_to_cpu" || slot.record.name == "aten::fill_.Tensor" ||
      (slot.traits.falls_back && !slot.record.has_lowering);
  if (Status status = CheckDevicesOfArguments(args, may_mix); !status.ok()) {
    python::Raise(slot.record.name, std::move(status));
  }
}

// Runs an op at the XLA key, where stock makes its tensors. See Note [Live tensors].
void RunAndTrack(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const bool is_top_level = kernel_depth == 0;
  if (is_top_level) {
    RaiseIfDevicesDiffer(slot, ArgumentsOf(slot, stack));
    python::BeforeOp(ArgumentsOf(slot, stack));
  }
  history::NoteOp(&slot);
  if (python::may_be_eager) PrepareForEagerMode(slot, stack);
  const Tracking tracking(slot.op, slot.provenance, slot.order, ArgumentsOf(slot, stack),
                          slot.changes_state, is_top_level, slot.is_repeated_on_host);
  RunOursOrStock(slot, keys, stack);
  tracking.NoteResults(torch::jit::last(stack, slot.schema.returns().size()));
}

}  // namespace

void Intercept(Slot& slot, c10::DispatchKeySet keys, Stack& stack) {
  const auto args = ArgumentsOf(slot, stack);
  switch (slot.purpose) {
    case Slot::Purpose::kUpdate:
      return IsPlainUpdate(args) ? Update(*slot.updates_with, stack) : slot.RunStock(keys, stack);
    case Slot::Purpose::kAutocast:
      return slot.record.autocasts ? Autocast(slot.op, keys, stack)
                                   : AutocastBatchNorm(slot, keys, stack);
    default:
      if (slot.key == DispatchKey::XLA) return RunAndTrack(slot, keys, stack);
      if (slot.is_view_in_place) {
        return NoteStridesInPlace(slot.op, args.vec(), [&] { RunOursOrStock(slot, keys, stack); });
      }
      const bool is_view = slot.key == DispatchKey::Functionalize && slot.makes_view;
      (is_view && IsTracked(args[0].toTensor()) ? RunView : RunOursOrStock)(slot, keys, stack);
  }
}

}  // namespace txs

// The Call that checks and methods are handed: an op's arguments, and the slot that they came to.
#pragma once

#include "dispatch/cuts.h"
#include "dispatch/python.h"
#include "dispatch/slots.h"

namespace txs {

using c10::DispatchKey;
using torch::jit::Stack;

// How many of our kernels at the XLA key this thread is inside. It is 0 in the program's own code.
inline thread_local int kernel_depth = 0;

class SlotCall final : public Call {
 public:
  // Pops the op's arguments. If that empties `stack`, its memory is reused for stock's call.
  SlotCall(Slot& slot, c10::DispatchKeySet keys, Stack& stack) : slot_(slot), keys_(keys) {
    const auto first = stack.end() - slot.schema.arguments().size();
    args_.append(std::make_move_iterator(first), std::make_move_iterator(stack.end()));
    stack.erase(first, stack.end());
    if (stack.empty()) spare_.swap(stack);
    kernel_depth += slot.key == DispatchKey::XLA;
  }
  ~SlotCall() { kernel_depth -= slot_.key == DispatchKey::XLA; }

  OpTraits traits() const override { return slot_.traits; }
  Target target() const override { return target_; }
  const c10::OperatorHandle& op() const override { return slot_.op; }
  const c10::FunctionSchema& schema() const override { return slot_.schema; }
  c10::ArrayRef<c10::IValue> args() const override { return args_; }
  void Count() const override { slot_.Count(); }

  bool IsTopLevel() const override { return kernel_depth <= 1; }

  StatusOr<Stack> LowerOrCut(at::IntArrayRef shape,
                             c10::function_ref<StatusOr<Stack>()> lower) const override {
    const auto never_declines = [&]() -> StatusOr<std::optional<Stack>> {
      TXS_ASSIGN_OR_RETURN(Stack results, lower());
      return std::optional(std::move(results));
    };
    TXS_ASSIGN_OR_RETURN(Lowered lowered, LowerUnlessCut(*this, shape, never_declines));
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
  // torch_xla's CPU fallback serves any op. We find it as the kernel of an op that has no other.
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

}  // namespace txs
